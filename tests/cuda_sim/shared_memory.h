#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tests/cuda_sim/access.h"

namespace cuda_sim {

// The shared memory of one block. An access throws a Fault if it is out of bounds or races with an earlier one.
class SharedMemory {
 public:
  // Forgets all accesses, and fills the memory with NaN so that a read of unwritten bytes changes the result.
  void Reset(std::size_t size);

  // Each returns the host address of `size` bytes at `offset`.
  std::byte* Read(std::int64_t offset, int size, const Accessor& reader);
  std::byte* Write(std::int64_t offset, int size, const Accessor& writer);

  // An asynchronous copy is a write at its start and again at its end. Any access between the two is a fault.
  std::byte* StartCopy(std::int64_t offset, int size, const Accessor& writer);
  void FinishCopy(std::int64_t offset, int size, const Accessor& writer);

 private:
  // The last write of one granule, and the reads since.
  struct History {
    Accessor writer;
    Accessor reader;
    bool is_written = false;
    bool is_read = false;
    bool is_copy_pending = false;
  };

  std::span<History> GetHistories(std::int64_t offset, int size);

  std::vector<std::byte> bytes_;
  std::vector<History> histories_;
  // A granule is a 4-byte word until the first narrower access, and a byte from then on.
  int log2_granule_size_ = 2;
};

}  // namespace cuda_sim
