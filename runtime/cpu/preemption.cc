#include "runtime/cpu/preemption.h"

#include <csetjmp>
#include <csignal>
#include <future>

#include "support/interrupt.h"

namespace shapejit {
namespace {

// Ignored by default, so a delivery after the previous action is restored has no effect.
constexpr int kPreemptionSignal = SIGURG;

struct KernelExit {
  const std::atomic<bool>* is_cancelled;
  sigjmp_buf jump_buffer;
};

// Null unless this thread is in a kernel of a PreemptibleRun.
constinit thread_local std::atomic<KernelExit*> current_kernel_exit = nullptr;

void ExitCancelledKernel(int /*signal*/) {
  KernelExit* kernel_exit = current_kernel_exit;
  if (kernel_exit == nullptr || !*kernel_exit->is_cancelled) return;
  current_kernel_exit = nullptr;
  siglongjmp(kernel_exit->jump_buffer, 1);
}

// Not inlined, so that the jump cannot clobber its caller's variables.
[[gnu::noinline]] void CallUnlessCancelled(const std::function<void()>& kernel, const std::atomic<bool>& is_cancelled) {
  KernelExit kernel_exit{&is_cancelled, {}};
  if (sigsetjmp(kernel_exit.jump_buffer, /*savemask=*/0) != 0) return;
  current_kernel_exit = &kernel_exit;
  // Read after that store, because a signal that arrived before it had no effect.
  if (!is_cancelled) kernel();
  current_kernel_exit = nullptr;
}

// The process's own action for kPreemptionSignal is replaced only while a run is being cancelled.
class ScopedPreemptionHandler {
 public:
  ScopedPreemptionHandler() {
    struct sigaction action{};
    action.sa_handler = ExitCancelledKernel;
    action.sa_flags = SA_NODEFER | SA_RESTART;  // SA_NODEFER, because the jump does not restore the signal mask.
    sigaction(kPreemptionSignal, &action, &previous_action_);
  }
  ScopedPreemptionHandler(const ScopedPreemptionHandler&) = delete;
  ScopedPreemptionHandler& operator=(const ScopedPreemptionHandler&) = delete;
  ~ScopedPreemptionHandler() { sigaction(kPreemptionSignal, &previous_action_, nullptr); }

 private:
  static inline constinit std::mutex mutex;
  std::lock_guard<std::mutex> lock_{mutex};
  struct sigaction previous_action_{};
};

}  // namespace

void PreemptibleRun::Execute(const std::function<void(PreemptibleRun&)>& body) {
  PreemptibleRun run;
  std::future<void> completion = std::async(std::launch::async, [&] { body(run); });
  try {
    // Half the interval, so that no poll is skipped for being slightly early.
    while (completion.wait_for(kInterruptPollInterval / 2) != std::future_status::ready) PollInterrupt();
  } catch (...) {
    const ScopedPreemptionHandler handler;
    run.is_cancelled_ = true;
    run.SignalActiveThreads();
    completion.wait();
    throw;
  }
  completion.get();
}

void PreemptibleRun::CallKernel(const std::function<void()>& kernel) {
  std::unique_lock lock(mutex_);
  active_threads_.push_back(pthread_self());
  lock.unlock();
  CallUnlessCancelled(kernel, is_cancelled_);
  lock.lock();
  std::erase(active_threads_, pthread_self());
}

void PreemptibleRun::SignalActiveThreads() {
  const std::lock_guard lock(mutex_);
  for (const pthread_t thread : active_threads_) pthread_kill(thread, kPreemptionSignal);
}

}  // namespace shapejit
