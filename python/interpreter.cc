#include "python/interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

#include "support/interrupt.h"

namespace shapejit::python {
namespace {

// Bounds the wait for a thread that cannot be cancelled, such as one that waits for a GPU.
constexpr auto kExitTimeout = std::chrono::seconds(5);

constinit std::atomic<pthread_t> main_thread{};
constinit std::atomic<bool> is_finalized = false;
// The threads that are in shapejit's code without the GIL.
constinit std::atomic<int> native_thread_count = 0;
// Null unless this is one of them.
constinit thread_local PyThreadState* released_thread_state = nullptr;

PyThreadState* ReleaseGil() {
  ++native_thread_count;
  return released_thread_state = PyEval_SaveThread();
}

void AcquireGil(PyThreadState* thread_state) {
  released_thread_state = nullptr;
  --native_thread_count;
  CallCApi([&] { PyEval_RestoreThread(thread_state); });
}

// Python runs signal handlers on its main thread only. One that returns lets the work continue.
void HandleInterrupt() {
  if (is_finalized) throw std::runtime_error("the Python interpreter has exited");
  if (pthread_equal(pthread_self(), main_thread) == 0) return;
  const ScopedGilAcquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// exit() is about to destroy static objects, ours and those of libraries such as NVRTC, which a daemon thread may be
// using. Such a thread throws at its next poll, and then blocks in AcquireGil.
void CancelNativeThreads() {
  is_finalized = true;
  const auto deadline = std::chrono::steady_clock::now() + kExitTimeout;
  while (native_thread_count > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// The forking thread is the child's only thread, and Python makes it the main one.
void ResetThreadsInChild() {
  main_thread = pthread_self();
  native_thread_count = 0;
}

}  // namespace

void InstallInterpreterHooks() {
  main_thread = nb::cast<pthread_t>(CallPython(ImportModule("threading").attr("main_thread")).attr("ident"));
  pthread_atfork(nullptr, nullptr, ResetThreadsInChild);
  Py_AtExit(CancelNativeThreads);
  interrupt_handler = HandleInterrupt;
}

void BlockThreadForever() {
  while (true) pause();
}

ScopedGilRelease::ScopedGilRelease() : thread_state_(ReleaseGil()) {}

ScopedGilRelease::~ScopedGilRelease() { AcquireGil(thread_state_); }

ScopedGilAcquire::ScopedGilAcquire() : thread_state_(released_thread_state) {
  if (thread_state_ != nullptr) AcquireGil(thread_state_);
}

ScopedGilAcquire::~ScopedGilAcquire() {
  if (thread_state_ != nullptr) ReleaseGil();
}

}  // namespace shapejit::python
