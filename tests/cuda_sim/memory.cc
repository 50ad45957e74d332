#include "tests/cuda_sim/memory.h"

#include "tests/cuda_sim/fault.h"
#include "tests/cuda_sim/hooks.h"

namespace cuda_sim {
namespace {

// An allocation starts in the middle of its slot, so that a stray access on either side is attributed to it.
constexpr int kSlotBits = 36;
constexpr std::uint64_t kStartInSlot = (std::uint64_t{1} << (kSlotBits - 1)) + 256;

std::int64_t GetOffset(const void* address) {
  return static_cast<std::int64_t>((reinterpret_cast<std::uint64_t>(address) % (std::uint64_t{1} << kSlotBits)) -
                                   kStartInSlot);
}

}  // namespace

void* Memory::Reserve(int device, std::uint64_t context_id, Kind kind, std::size_t bytes) {
  if (bytes == 0) Fail(kInvalidValue, "an allocation of no bytes");
  if (bytes > kDeviceBytes - GetBytesInUse(device)) Fail(kOutOfMemory, "out of memory");
  std::size_t slot = allocations_.size();
  if (reusable_slots_.empty()) {
    allocations_.emplace_back();
  } else {
    slot = reusable_slots_.back();
    reusable_slots_.pop_back();
  }
  allocations_[slot] = {device, context_id, kind, bytes, next_buffer_id_++, {}};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is there.
  return reinterpret_cast<void*>(kGlobalAddress + (slot << kSlotBits) + kStartInSlot);
}

void Memory::DestroyContextAllocations(std::uint64_t context_id) {
  for (std::size_t slot = 0; slot < allocations_.size(); ++slot) {
    Allocation& allocation = allocations_[slot];
    if (allocation.context_id != context_id || allocation.bytes.empty()) continue;
    allocation.bytes = std::vector<std::byte>();
    bytes_in_use_[allocation.device] -= allocation.size;
    reusable_slots_.push_back(slot);
  }
}

Memory::Allocation& Memory::GetAllocation(const void* address) {
  const std::uint64_t slot = (reinterpret_cast<std::uint64_t>(address) - kGlobalAddress) >> kSlotBits;
  if (slot >= allocations_.size()) Fail(kIllegalAddress, "{} is not device memory", address);
  return allocations_[slot];
}

void Memory::Map(const void* address) {
  Allocation& allocation = GetAllocation(address);
  allocation.bytes.assign(allocation.size, std::byte{0xff});  // NaN, so that unwritten elements show.
  bytes_in_use_.resize(std::max<std::size_t>(bytes_in_use_.size(), allocation.device + 1));
  bytes_in_use_[allocation.device] += allocation.size;
}

void Memory::Unmap(const void* address) {
  Allocation& allocation = GetAllocation(address);
  if (GetOffset(address) != 0 || allocation.bytes.empty())
    Fail(kInvalidValue, "a free of memory that is not allocated");
  allocation.bytes = std::vector<std::byte>();
  bytes_in_use_[allocation.device] -= allocation.size;
}

std::byte* Memory::Find(int device, const void* address, std::size_t bytes) {
  Allocation& allocation = GetAllocation(address);
  if (allocation.bytes.empty()) Fail(kIllegalAddress, "an access to memory that is freed, or not yet allocated");
  if (allocation.device != device) Fail(kIllegalAddress, "GPU {} accesses memory of GPU {}", device, allocation.device);
  const std::int64_t offset = GetOffset(address);
  if (offset < 0 || offset + bytes > allocation.size) {
    Fail(kIllegalAddress, "an overrun: {} bytes at offset {} of an allocation of {}", bytes, offset, allocation.size);
  }
  return &allocation.bytes[offset];
}

std::size_t Memory::GetBytesInUse(int device) const {
  return device < std::ssize(bytes_in_use_) ? bytes_in_use_[device] : 0;
}

}  // namespace cuda_sim
