// The allocator of results on the host.

#include <sys/mman.h>

#include <cstdlib>

#include "shapejit/array.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

constexpr std::size_t kResultAlignment = 64;  // A cache line, so that no vector store straddles two.
constexpr std::size_t kPageBytes = 4096;
// A block of this size contains a complete 2 MiB huge page at any alignment.
constexpr std::size_t kMinHugePageBlockBytes = std::size_t{4} << 20;

std::byte* AlignUp(void* address, std::size_t alignment) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<std::uintptr_t>(address) % alignment);
}

}  // namespace

// malloc returns the block that the previous result freed, which is still in cache, whereas aligned_alloc splits
// blocks. So this aligns a malloc block, and stores the block's address in front of the result.
void* AllocateHost(std::size_t bytes) {
  auto* block = static_cast<std::byte*>(std::malloc(bytes + kResultAlignment));
  if (block == nullptr) ThrowError(ErrorCode::kResourceExhausted, "out of memory: a result takes {} bytes", bytes);
  auto* memory = reinterpret_cast<std::byte**>(AlignUp(block + sizeof(block), kResultAlignment));
  memory[-1] = block;
  PreferHugePages(static_cast<void*>(memory), bytes);
  return static_cast<void*>(memory);
}

void FreeHost(void* memory) noexcept {
  if (memory != nullptr) std::free(static_cast<std::byte**>(memory)[-1]);
}

void PreferHugePages(void* memory, std::size_t bytes) {
  if (bytes < kMinHugePageBlockBytes) return;
  madvise(AlignUp(memory, kPageBytes), (bytes - kPageBytes) / kPageBytes * kPageBytes, MADV_HUGEPAGE);
}

}  // namespace shapejit::ops
