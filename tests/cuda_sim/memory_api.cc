// The entry points for memory.

#include <algorithm>
#include <cstring>

#include "tests/cuda_sim/state.h"

namespace cuda_sim {
namespace {

Memory& GetMemory() { return GetState().memory; }

// From pageable memory, a copy returns once the bytes are staged.
void QueueCopyToDevice(Pointer destination, const void* source, std::size_t bytes, Stream& stream) {
  const auto* first = static_cast<const std::byte*>(source);
  stream.Queue([destination, device = stream.context->device, staged = std::vector(first, first + bytes)] {
    std::ranges::copy(staged, GetMemory().Find(device, destination, staged.size()));
  });
}

// To pageable memory, a copy waits.
void CopyToPageableMemory(void* destination, const void* source, std::size_t bytes, Stream& stream) {
  CheckUnsafeCall("a copy to pageable memory");
  stream.Finish();
  std::memcpy(destination, GetMemory().Find(stream.context->device, source, bytes), bytes);
}

}  // namespace

extern "C" {

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return Call([&] {
    *total = Memory::kDeviceBytes;
    *free = *total - GetMemory().GetBytesInUse(GetCurrentContext().device);
  });
}

Result cuMemAlloc_v2(Pointer* memory, std::size_t bytes) {
  return Call([&] {
    const Context& context = GetCurrentContext().GetRoot();
    CheckUnsafeCall("cuMemAlloc");
    *memory = GetMemory().Reserve(context.device, context.id, Memory::Kind::kPlain, bytes);
    GetMemory().Map(*memory);
  });
}

Result cuMemFree_v2(Pointer memory) {
  return Call([&] {
    GetCurrentContext();
    CheckUnsafeCall("cuMemFree");
    const Memory::Allocation& allocation = GetMemory().GetAllocation(memory);
    if (allocation.kind == Memory::Kind::kPlain) WaitImplicitly(GetState().contexts[allocation.context_id - 1]);
    RunAfterWait([memory] { GetMemory().Unmap(memory); });
  });
}

Result cuPointerGetAttribute(void* value, int attribute, Pointer memory) {
  return Call([&] {
    const Memory::Allocation& allocation = GetMemory().GetAllocation(memory);
    if (allocation.kind == Memory::Kind::kPlain && allocation.bytes.empty())
      Fail(kInvalidValue, "{} has been freed", memory);
    if (attribute == kPointerDeviceOrdinal) {
      *static_cast<int*>(value) = allocation.device;
    } else if (attribute == kPointerBufferId) {
      *static_cast<std::uint64_t*>(value) = allocation.buffer_id;
    } else {
      Fail(kInvalidValue, "pointer attribute {} is not simulated", attribute);
    }
  });
}

// A pool's handle is that of the primary context, so a reset invalidates it.
Result cuMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return Call([&] {
    CheckUnsafeCall("cuMemPoolCreate");
    *pool = &CheckContext(GetDevice(properties->device).primary);
  });
}

Result cuMemPoolSetAttribute(Handle pool, int attribute, void* /*value*/) {
  return Call([&] {
    CheckContext(pool);
    if (attribute != kPoolReleaseThreshold) Fail(kInvalidValue, "attribute {} is not simulated", attribute);
  });
}

Result cuMemAllocFromPoolAsync(Pointer* memory, std::size_t bytes, Handle pool, Handle handle) {
  return Call([&] {
    const Context& owner = CheckContext(pool);
    Stream& stream = FindStream(handle);
    if (stream.capture) {
      stream.capture->graph->has_allocation_nodes = true;
    } else {
      CheckUnsafeCall("cuMemAllocFromPoolAsync");
    }
    *memory =
        GetMemory().Reserve(owner.device, owner.id, stream.capture ? Memory::Kind::kGraph : Memory::Kind::kPool, bytes);
    stream.Queue([address = *memory] { GetMemory().Map(address); });
  });
}

Result cuMemFreeAsync(Pointer memory, Handle handle) {
  return Call([&] {
    Stream& stream = FindStream(handle);
    if (!stream.capture) {
      CheckUnsafeCall("cuMemFreeAsync");
    } else if (GetMemory().GetAllocation(memory).kind != Memory::Kind::kGraph) {
      Fail(kInvalidValue, "a captured free of {}, which no graph allocated", memory);
    }
    stream.Queue([memory] { GetMemory().Unmap(memory); });
  });
}

Result cuMemcpyHtoD_v2(Pointer destination, const void* source, std::size_t bytes) {
  return Call([&] {
    CheckUnsafeCall("cuMemcpyHtoD");
    QueueCopyToDevice(destination, source, bytes, FindStream(nullptr));
  });
}

Result cuMemcpyHtoDAsync_v2(Pointer destination, const void* source, std::size_t bytes, Handle stream) {
  return Call([&] { QueueCopyToDevice(destination, source, bytes, FindStream(stream)); });
}

Result cuMemcpyDtoH_v2(void* destination, const void* source, std::size_t bytes) {
  return Call([&] { CopyToPageableMemory(destination, source, bytes, FindStream(nullptr)); });
}

Result cuMemcpyDtoHAsync_v2(void* destination, const void* source, std::size_t bytes, Handle stream) {
  return Call([&] { CopyToPageableMemory(destination, source, bytes, FindStream(stream)); });
}

Result cuMemcpyDtoDAsync_v2(Pointer destination, const void* source, std::size_t bytes, Handle handle) {
  return Call([&] {
    Stream& stream = FindStream(handle);
    stream.Queue([=, device = stream.context->device] {
      std::memcpy(GetMemory().Find(device, destination, bytes), GetMemory().Find(device, source, bytes), bytes);
    });
  });
}

Result cuMemsetD32Async(Pointer memory, unsigned value, std::size_t word_count, Handle handle) {
  return Call([&] {
    if (reinterpret_cast<std::uintptr_t>(memory) % sizeof(value) != 0)
      Fail(kInvalidValue, "{} is not aligned to 4 bytes", memory);
    Stream& stream = FindStream(handle);
    stream.Queue([=, device = stream.context->device] {
      std::byte* bytes = GetMemory().Find(device, memory, word_count * sizeof(value));
      std::fill_n(reinterpret_cast<unsigned*>(bytes), word_count, value);
    });
  });
}

}  // extern "C"
}  // namespace cuda_sim
