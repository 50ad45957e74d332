#include "support/signal_cleanup.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <map>

namespace shapejit {
namespace {

// Directory descriptors by file name. It needs no lock: only the main thread accesses it, and with signals blocked
// while it is modified. Never destroyed, because a signal may arrive during exit.
constinit std::map<std::string, int>* temporary_files = nullptr;
constinit thread_local bool is_cleanup_thread = false;

class ScopedSignalBlock {
 public:
  ScopedSignalBlock() {
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_BLOCK, &all_signals, &previous_mask_);
  }
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock() { pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr); }

 private:
  sigset_t previous_mask_{};
};

void HandleTerminatingSignal(int signal_number) {
  if (gettid() != getpid()) {
    tgkill(getpid(), getpid(), signal_number);
    return;
  }
  for (const auto& [name, directory_fd] : *temporary_files) unlinkat(directory_fd, name.c_str(), 0);
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
  _exit(128 + signal_number);  // Process 1 of a container survives the default action. 128 is the shells' convention.
}

}  // namespace

void InstallSignalCleanup() {
  temporary_files = new std::map<std::string, int>;
  is_cleanup_thread = true;
  struct sigaction action{};
  action.sa_handler = HandleTerminatingSignal;
  action.sa_flags = SA_NODEFER | SA_RESTART;
  for (const int signal_number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ}) {
    struct sigaction inherited{};
    sigaction(signal_number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal_number, &action, nullptr);
  }
}

void RegisterTemporaryFile(int directory_fd, const std::string& name) {
  if (!is_cleanup_thread) return;
  const ScopedSignalBlock block;
  temporary_files->emplace(name, directory_fd);
}

void UnregisterTemporaryFile(const std::string& name) {
  if (!is_cleanup_thread) return;
  const ScopedSignalBlock block;
  temporary_files->erase(name);
}

}  // namespace shapejit
