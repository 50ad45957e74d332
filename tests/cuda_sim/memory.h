#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cuda_sim {

// The global memory of all the simulated GPUs. Each allocation has addresses far from any other's. They are reused only
// after their context is destroyed, so that a second free of such an address hits another allocation.
class Memory {
 public:
  static constexpr std::size_t kDeviceBytes = std::size_t{8} << 30;

  enum class Kind : std::uint8_t { kPlain, kPool, kGraph };

  struct Allocation {
    int device;
    std::uint64_t context_id;
    Kind kind;
    std::size_t size;
    std::uint64_t buffer_id;
    std::vector<std::byte> bytes;  // Empty unless it is mapped.
  };

  // Returns an address. It can be used between Map and Unmap, which happen in stream order.
  void* Reserve(int device, std::uint64_t context_id, Kind kind, std::size_t bytes);
  void Map(const void* address);
  void Unmap(const void* address);
  void DestroyContextAllocations(std::uint64_t context_id);

  // Returns the host's copy of those bytes. Throws unless they are all in one mapped allocation of `device`.
  std::byte* Find(int device, const void* address, std::size_t bytes);
  Allocation& GetAllocation(const void* address);
  std::size_t GetBytesInUse(int device) const;

 private:
  std::vector<Allocation> allocations_;
  std::vector<std::size_t> reusable_slots_;
  std::vector<std::size_t> bytes_in_use_;
  std::uint64_t next_buffer_id_ = 1;
};

}  // namespace cuda_sim
