#pragma once

#include <cstddef>
#include <cstdint>

namespace shapejit::test {

// Memory with an inaccessible page on each side, so that an out-of-bounds access crashes the test.
class GuardedBuffer {
 public:
  enum class GuardSide : std::uint8_t { kStart, kEnd };  // The end of the buffer that is adjacent to a guard page.

  GuardedBuffer(std::size_t bytes, GuardSide guard_side, std::byte fill);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  void MakeReadOnly();

 private:
  std::size_t size_;
  std::size_t usable_bytes_;
  std::byte* mapping_;
  std::byte* data_;
};

}  // namespace shapejit::test
