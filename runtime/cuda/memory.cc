#include "runtime/cuda/memory.h"

#include <optional>
#include <thread>
#include <utility>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/release_queue.h"
#include "support/error.h"
#include "support/log.h"

namespace shapejit::cuda {
namespace {

// Past this, an allocation first completes the deferred frees. Otherwise a loop that drops large results faster than
// the background thread frees them would take all the memory from other allocators.
constexpr std::size_t kMaxPendingReleaseBytes = std::size_t{256} << 20;

// `allocate` stores an address and returns the driver's result. Deferred frees never cause a failure.
template <typename Allocate>
Pointer AllocateOrFlush(const Device::Scope& scope, std::size_t bytes, const Allocate& allocate) {
  const RelaxedCaptureMode relaxed;
  Pointer memory = nullptr;
  Result result = allocate(&memory);
  if (result == kErrorOutOfMemory) {
    FlushReleases();
    result = allocate(&memory);
  }
  if (result != 0) Check(result, fmt::format("allocate {} bytes on device {}", bytes, scope.device().ordinal()));
  return memory;
}

Pointer AllocateFromPool(const Device::Scope& scope, std::size_t bytes, Handle stream) {
  return AllocateOrFlush(scope, bytes, [&](Pointer* memory) {
    return GetDriver().cuMemAllocFromPoolAsync(memory, bytes, scope.primary().pool, stream);
  });
}

void FreeOnStream(Pointer memory, Handle stream) {
  const RelaxedCaptureMode relaxed;
  Check(GetDriver().cuMemFreeAsync(memory, stream), "free memory");
}

// A destructor cannot throw. Its calls fail if the driver has shut down, in a forked child and after a kernel's fault,
// and in each case the memory is beyond use.
template <typename Free>
void LogFreeErrors(const Free& free) noexcept {
  try {
    free();
  } catch (const std::exception& error) {
    LogDebug("could not free GPU memory: {}", error.what());
  }
}

// Returns the driver's number for the allocation at `memory`, which is unique in the process even if the address has
// been reused.
std::optional<std::uint64_t> GetBufferId(Pointer memory) {
  std::uint64_t id = 0;
  if (GetDriver().cuPointerGetAttribute(&id, kPointerBufferId, memory) != 0) return std::nullopt;
  return id;
}

// For pool memory that unknown streams may still use.
void DeferPoolFree(const Device& device, const PrimaryContext& primary, Pointer memory, std::size_t bytes) {
  const auto release = [&device, &primary, memory] {
    if (!device.IsAlive(primary)) return;
    WaitForQueuedWork(primary);
    const PushedContext pushed(primary.handle);
    Check(GetDriver().cuMemFree_v2(memory), "free memory");
  };
  DeferRelease(release, bytes);
}

// Pool memory belongs to no context, so a kernel in any context of the device may use it.
std::shared_ptr<void> AllocateForAllStreams(const Device::Scope& scope, std::size_t bytes) {
  const PrimaryContext& primary = scope.primary();
  const PushedContext pushed(primary.handle);
  std::shared_ptr<void> owner(
      AllocateFromPool(scope, bytes, primary.stream),
      [&device = scope.device(), &primary, bytes](Pointer memory) { DeferPoolFree(device, primary, memory, bytes); });
  const RelaxedCaptureMode relaxed;
  Check(GetDriver().cuStreamSynchronize(primary.stream), "allocate memory");
  return owner;
}

// The deleter of AllocateOnStream's memory outside a capture.
struct StreamOrderedFree {
  // A default stream's handle names another stream in another context, and the per-thread one on another thread.
  bool IsSameStream(const Device::Scope& scope) const {
    const auto handle = reinterpret_cast<std::uintptr_t>(stream);
    if (handle > kStreamPerThread) return true;
    return scope.context_id() == context_id && (handle != kStreamPerThread || std::this_thread::get_id() == thread_id);
  }

  void operator()(Pointer memory) const {
    LogFreeErrors([&] {
      if (!device.IsAlive(primary)) return;
      const Device::Scope scope(device);
      if (!IsSameStream(scope)) return DeferPoolFree(device, primary, memory, bytes);
      const Handle graph = GetCapturingGraph(stream);
      if (graph == nullptr) return FreeOnStream(memory, stream);
      // A capture has begun since the allocation, and its kernels may use the memory.
      const auto defer_free = [*this](Pointer pointer) { DeferPoolFree(device, primary, pointer, bytes); };
      RetainInGraph(graph, std::shared_ptr<void>(memory, defer_free));
    });
  }

  const Device& device;
  const PrimaryContext& primary;
  std::size_t bytes;
  Handle stream;
  std::uint64_t context_id;
  std::thread::id thread_id = std::this_thread::get_id();
};

}  // namespace

std::shared_ptr<void> AllocateMemory(const Device::Scope& scope, std::size_t bytes, FreeMode free_mode) {
  if (GetPendingReleaseBytes() > kMaxPendingReleaseBytes) FlushReleases();
  Pointer memory =
      AllocateOrFlush(scope, bytes, [&](Pointer* result) { return GetDriver().cuMemAlloc_v2(result, bytes); });
  const auto free_memory = [&device = scope.device(), memory, id = GetBufferId(memory)] {
    if (GetBufferId(memory) != id) return;  // Its context was destroyed or reset.
    const Device::Scope free_scope(device);
    const RelaxedCaptureMode relaxed;
    Check(GetDriver().cuMemFree_v2(memory), "free memory");
  };
  if (free_mode == FreeMode::kBlocking) return {memory, [free_memory](Pointer) { LogFreeErrors(free_memory); }};
  return {memory, [free_memory, bytes](Pointer) { DeferRelease(free_memory, bytes); }};
}

std::shared_ptr<void> AllocateOnStream(const Device::Scope& scope, std::size_t bytes, Handle stream) {
  if (const Handle graph = GetCapturingGraph(stream)) {
    std::shared_ptr<void> memory = AllocateForAllStreams(scope, bytes);
    RetainInGraph(graph, memory);
    return memory;
  }
  return {AllocateFromPool(scope, bytes, stream),
          StreamOrderedFree{scope.device(), scope.primary(), bytes, stream, scope.context_id()}};
}

std::shared_ptr<void> UploadConstants(const Device::Scope& scope, std::span<const std::byte> bytes) {
  std::shared_ptr<void> memory = AllocateForAllStreams(scope, bytes.size());
  const PushedContext pushed(scope.primary().handle);
  CopyToDevice(scope, memory.get(), bytes.data(), bytes.size(), scope.primary().stream);
  return memory;
}

void CopyToDevice(const Device::Scope& /*scope*/, Pointer destination, const void* source, std::size_t bytes,
                  Handle stream) {
  const RelaxedCaptureMode relaxed;
  Check(GetDriver().cuMemcpyHtoDAsync_v2(destination, source, bytes, stream), "copy from the host");
  Check(GetDriver().cuStreamSynchronize(stream), "finish its work");
}

void CopyToHost(const Device::Scope& /*scope*/, void* destination, const void* source, std::size_t bytes,
                Handle stream) {
  const RelaxedCaptureMode relaxed;
  Check(GetDriver().cuMemcpyDtoHAsync_v2(destination, source, bytes, stream), "copy to the host");
  Check(GetDriver().cuStreamSynchronize(stream), "finish its work");
}

ScopedStreamMemory::ScopedStreamMemory(const Device::Scope& scope, std::size_t bytes, Handle stream)
    : memory_(AllocateFromPool(scope, bytes, stream)), stream_(stream) {}

ScopedStreamMemory::~ScopedStreamMemory() {
  LogFreeErrors([this] { FreeOnStream(memory_, stream_); });
}

// cuCtxSynchronize and cuCtxRecordEvent invalidate every capture in the context, in any mode. The implicit
// synchronization in cuMemFree does not. Its block is allocated ahead, so that a full GPU can still free memory.
void WaitForQueuedWork(const PrimaryContext& primary) {
  const PushedContext pushed(primary.handle);
  if (primary.fence_block == nullptr) Check(GetDriver().cuMemAlloc_v2(&primary.fence_block, 1), "allocate 1 byte");
  Check(GetDriver().cuMemFree_v2(std::exchange(primary.fence_block, nullptr)), "finish its work");
  if (GetDriver().cuMemAlloc_v2(&primary.fence_block, 1) != 0) primary.fence_block = nullptr;
}

}  // namespace shapejit::cuda
