#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/memory_pool.h"

namespace shapejit {

// Temporary memory for one run, reused so that only the first runs allocate. A small block is borrowed from the calling
// thread, and a large one from the memory pool. It is aligned to 64 bytes, and the 64 on either side may be read.
class Workspace {
 public:
  enum class Use : std::uint8_t { kArena, kScratch };

  Workspace(Use use, std::size_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  std::byte* data() const { return block_.size() > 0 ? block_.data() + kMargin : nullptr; }

 private:
  static constexpr std::size_t kMargin = 64;

  MappedBlock* thread_slot_ = nullptr;  // Null if the block is the pool's.
  MappedBlock block_;
};

}  // namespace shapejit
