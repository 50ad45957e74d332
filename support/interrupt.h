#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace shapejit {

// Lets a front end cancel a long compile or run. The handler is called on the thread that compiles or runs, with no
// lock held, and cancels the work by throwing. The exception must not be an Error, which callers may recover from.
using InterruptHandler = void (*)();
inline constinit std::atomic<InterruptHandler> interrupt_handler = nullptr;

// Feels immediate to a user, and is 20 times the 5 ms that Python's handler may wait for the GIL.
inline constexpr std::chrono::milliseconds kInterruptPollInterval{100};

// Calls the interrupt handler, at most once per kInterruptPollInterval on each thread. Takes a few nanoseconds
// otherwise. Do not call it inside a cache::CompileFn: other threads that wait for that kernel would get the exception.
inline void PollInterrupt() {
  const InterruptHandler handler = interrupt_handler.load(std::memory_order_relaxed);
  if (handler == nullptr) return;
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
  const auto now = std::chrono::seconds(clock.tv_sec) + std::chrono::nanoseconds(clock.tv_nsec);
  static constinit thread_local std::chrono::nanoseconds next_poll_time{0};
  if (now < next_poll_time) return;
  next_poll_time = now + kInterruptPollInterval;
  handler();
}

// For a loop over elements, whose body may cost less than reading the clock.
inline void PollInterrupt(std::int64_t iteration) {
  constexpr std::int64_t kIterationsPerPoll = 1024;
  if ((iteration + 1) % kIterationsPerPoll == 0) PollInterrupt();
}

}  // namespace shapejit
