#include "runtime/cuda/release_queue.h"

#include <pthread.h>

#include <chrono>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "runtime/cuda/capture.h"
#include "support/log.h"

namespace shapejit::cuda {
namespace {

// A program often resets the device or exits right after dropping its last object, and neither may overlap another
// thread's driver call. With this delay they start first, and the release then finds nothing to do.
constexpr auto kReleaseDelay = std::chrono::milliseconds(100);
// Bounds the wait at exit for a release that is itself waiting for the GPU.
constexpr auto kReleaseExitTimeout = std::chrono::seconds(5);

class ReleaseQueue {
 public:
  static ReleaseQueue& Get() {
    // Never destroyed, because static objects and the driver's threads may use it during exit.
    static ReleaseQueue* const kQueue = [] {
      // A forked child cannot use the GPU.
      pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                     [] {
                       Get().is_stopped_ = Get().is_forked_child_ = true;
                       Get().mutex_.unlock();
                     });
      // Registered after the driver has started, so it runs before the driver shuts down.
      std::atexit([] { Get().Stop(); });
      return new ReleaseQueue;
    }();
    return *kQueue;
  }

  void Push(std::function<void()> release, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (is_stopped_) return;
    pending_.push_back({std::move(release), bytes, Clock::now() + kReleaseDelay});
    pending_bytes_ += bytes;
    if (!has_thread_) std::thread([this] { RunUntilEmpty(); }).detach();
    has_thread_ = true;
  }

  std::size_t GetPendingBytes() {
    const std::lock_guard lock(mutex_);
    return pending_bytes_;
  }

  void Flush() {
    if (is_forked_child_) return;
    // Releases that are pushed meanwhile are not waited for.
    for (const auto deadline = Clock::now() + kReleaseDelay; RunOneRelease(deadline);) {
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct PendingRelease {
    std::function<void()> release;
    std::size_t bytes;
    Clock::time_point due_time;
  };

  // Returns false if no release is due by `deadline`.
  bool RunOneRelease(Clock::time_point deadline) {
    const std::lock_guard running(running_mutex_);
    std::unique_lock lock(mutex_);
    if (is_stopped_ || pending_.empty() || pending_.front().due_time > deadline) return false;
    const PendingRelease next = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    try {
      const RelaxedCaptureMode relaxed;
      next.release();
    } catch (const std::exception& error) {
      // After a kernel's fault every call fails, and the caller has its own report of that.
      LogDebug("could not release a GPU resource: {}", error.what());
    }
    lock.lock();
    pending_bytes_ -= next.bytes;
    return true;
  }

  // Returns std::nullopt if the background thread must exit.
  std::optional<Clock::time_point> GetNextDueTime() {
    const std::lock_guard lock(mutex_);
    has_thread_ = !is_stopped_ && !pending_.empty();
    return has_thread_ ? std::optional(pending_.front().due_time) : std::nullopt;
  }

  void RunUntilEmpty() {
    while (const auto due_time = GetNextDueTime()) {
      std::this_thread::sleep_until(*due_time);
      RunOneRelease(Clock::now());
    }
  }

  void Stop() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    lock.unlock();
    if (!is_forked_child_ && running_mutex_.try_lock_for(kReleaseExitTimeout)) running_mutex_.unlock();
  }

  std::timed_mutex running_mutex_;  // Held during a release, so that Flush and Stop can wait for it. Taken first.
  bool is_forked_child_ = false;    // If so, running_mutex_ may belong to a thread that does not exist.
  std::mutex mutex_;                // Guards the rest, and is never held during a driver call.
  std::deque<PendingRelease> pending_;
  std::size_t pending_bytes_ = 0;
  bool has_thread_ = false;
  bool is_stopped_ = false;
};

}  // namespace

void DeferRelease(std::function<void()> release, std::size_t bytes) noexcept {
  try {
    ReleaseQueue::Get().Push(std::move(release), bytes);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): if no thread can start, the next push retries.
  }
}

std::size_t GetPendingReleaseBytes() { return ReleaseQueue::Get().GetPendingBytes(); }

void FlushReleases() { ReleaseQueue::Get().Flush(); }

}  // namespace shapejit::cuda
