#pragma once

#include <cstddef>
#include <memory>

namespace shapejit {

// Anonymous pages. Unlike freed heap memory, they always return to the operating system on destruction.
class MappedBlock {
 public:
  MappedBlock() = default;
  // Page-aligned. Throws kResourceExhausted.
  explicit MappedBlock(std::size_t bytes);

  std::byte* data() const { return mapping_ ? data_ : nullptr; }
  std::size_t size() const { return mapping_ ? size_ : 0; }

 private:
  struct Unmap {
    void operator()(std::byte* mapping) const;
    std::size_t bytes;
  };

  std::unique_ptr<std::byte, Unmap> mapping_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// The process's cache of large blocks, which saves repeated runs their page faults. A block is unmapped when it has
// been idle for two seconds, or for some hundred runs. Any thread may call these, also after fork.
namespace memory_pool {

// Returns a block of at least `bytes` bytes.
MappedBlock AcquireBlock(std::size_t bytes);
void ReleaseBlock(MappedBlock block) noexcept;
// Call once per run. Costs one load while the pool is empty.
void CountRun();

}  // namespace memory_pool

}  // namespace shapejit
