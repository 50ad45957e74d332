#pragma once

#include <cstddef>
#include <functional>

// Freeing memory or unloading code waits for all of the GPU's queued work. A destructor cannot do that: it may hold
// Python's GIL, which a queued host function needs, or run in a callback of the driver. So a background thread does.
namespace shapejit::cuda {

// Calls `release` on that thread, in the relaxed capture mode. `bytes` is the device memory that it frees. This makes
// no driver call and does not wait. What is still pending at exit is left to the operating system.
void DeferRelease(std::function<void()> release, std::size_t bytes = 0) noexcept;

std::size_t GetPendingReleaseBytes();

// Completes every pending release, on the calling thread.
void FlushReleases();

}  // namespace shapejit::cuda
