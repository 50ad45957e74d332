#include "tests/support/guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace shapejit::test {
namespace {

constexpr std::size_t kPageBytes = 4096;

void CheckSystemCall(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot map or protect a guarded buffer");
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::size_t bytes, GuardSide guard_side, std::byte fill)
    : size_(bytes),
      usable_bytes_((bytes + kPageBytes - 1) / kPageBytes * kPageBytes),
      mapping_(static_cast<std::byte*>(
          mmap(nullptr, usable_bytes_ + 2 * kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  CheckSystemCall(mapping_ != MAP_FAILED);
  CheckSystemCall(mprotect(mapping_ + kPageBytes, usable_bytes_, PROT_READ | PROT_WRITE) == 0);
  madvise(mapping_ + kPageBytes, usable_bytes_, MADV_HUGEPAGE);  // Page faults would take most of a large test's time.
  std::fill_n(mapping_ + kPageBytes, usable_bytes_, fill);
  data_ = mapping_ + kPageBytes + (guard_side == GuardSide::kEnd ? usable_bytes_ - bytes : 0);
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_, usable_bytes_ + 2 * kPageBytes); }

void GuardedBuffer::MakeReadOnly() { CheckSystemCall(mprotect(mapping_ + kPageBytes, usable_bytes_, PROT_READ) == 0); }

}  // namespace shapejit::test
