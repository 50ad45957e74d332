#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/cuda/context.h"

// Device memory. No function here disturbs a graph capture or adds an allocation node to one, and memory that a device
// reset has destroyed is not freed again. Sizes must be positive.
namespace shapejit::cuda {

// That of every allocation here.
inline constexpr std::size_t kAllocationAlignment = 256;

enum class FreeMode : std::uint8_t {
  kBlocking,  // The last owner waits for the GPU's queued work.
  kDeferred,  // A background thread does. See release_queue.h.
};

// Returns memory of the current context, which any stream may use at once.
std::shared_ptr<void> AllocateMemory(const Device::Scope& scope, std::size_t bytes, FreeMode free_mode);

// Returns memory that is allocated and freed in the order of `stream`. If `stream` is being captured, the graph shares
// its ownership instead. Its deleter does not wait.
std::shared_ptr<void> AllocateOnStream(const Device::Scope& scope, std::size_t bytes, Handle stream);

// Returns a copy of `bytes` that any stream of any of the device's contexts may read at once. Its free is deferred.
std::shared_ptr<void> UploadConstants(const Device::Scope& scope, std::span<const std::byte> bytes);

// The fast path of AllocateOnStream, for a stream that is not being captured and memory that `scope` outlives.
class ScopedStreamMemory {
 public:
  ScopedStreamMemory(const Device::Scope& scope, std::size_t bytes, Handle stream);
  ScopedStreamMemory(const ScopedStreamMemory&) = delete;
  ScopedStreamMemory& operator=(const ScopedStreamMemory&) = delete;
  ~ScopedStreamMemory();

  Pointer data() const { return memory_; }

 private:
  Pointer memory_;
  Handle stream_;
};

// These copy in the order of `stream`, and wait until the bytes have arrived.
void CopyToDevice(const Device::Scope& scope, Pointer destination, const void* source, std::size_t bytes,
                  Handle stream);
void CopyToHost(const Device::Scope& scope, void* destination, const void* source, std::size_t bytes, Handle stream);

// Waits for the work that is queued in `primary`, which must be alive. Only a deferred release may call it.
void WaitForQueuedWork(const PrimaryContext& primary);

}  // namespace shapejit::cuda
