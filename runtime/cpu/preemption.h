#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

namespace shapejit {

// A run that the interrupt handler (support/interrupt.h) can cancel in the middle of a kernel.
//
// One tile may take minutes, and generated code polls nothing. So the run moves to a new thread while the caller polls.
// If the handler throws, each thread that is in a kernel gets a signal whose handler jumps out of it. That is safe
// because kernels take no lock and own no memory. Kernels and tile ranges are unchanged, and so are the result's bits.
class PreemptibleRun {
 public:
  // Returns when `body` has returned. If the interrupt handler throws, the exception propagates after every thread has
  // left the run's buffers.
  static void Execute(const std::function<void(PreemptibleRun&)>& body);

  // Calls `kernel` on this thread, and returns early if the run is cancelled. Its frames must have no destructors.
  void CallKernel(const std::function<void()>& kernel);

 private:
  void SignalActiveThreads();

  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::vector<pthread_t> active_threads_;  // Those inside CallKernel. Guarded by mutex_.
};

}  // namespace shapejit
