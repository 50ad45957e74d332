#include "runtime/cpu/workspace.h"

#include <array>
#include <utility>

namespace shapejit {
namespace {

// The limit of each block that a thread keeps until it exits. A run that needs more takes long enough to hide the cost
// of the pool's lock.
constexpr std::size_t kMaxThreadLocalBytes = std::size_t{4} << 20;

}  // namespace

Workspace::Workspace(Use use, std::size_t bytes) {
  if (use == Use::kArena) memory_pool::CountRun();
  if (bytes == 0) return;
  const std::size_t padded_bytes = bytes + (2 * kMargin);
  if (padded_bytes > kMaxThreadLocalBytes) {
    block_ = memory_pool::AcquireBlock(padded_bytes);
    return;
  }
  thread_local std::array<MappedBlock, 2> thread_blocks;
  thread_slot_ = &thread_blocks[static_cast<int>(use)];
  // Moved out of its slot, because a thread that waits for its workers may start another run meanwhile.
  block_ = std::exchange(*thread_slot_, {});
  if (block_.size() < padded_bytes) block_ = MappedBlock(padded_bytes);
}

Workspace::~Workspace() {
  if (thread_slot_ != nullptr) {
    *thread_slot_ = std::move(block_);
  } else if (block_.size() > 0) {
    memory_pool::ReleaseBlock(std::move(block_));
  }
}

}  // namespace shapejit
