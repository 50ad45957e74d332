#pragma once

#include <cstdint>
#include <span>

namespace shapejit::codegen {

// A buffer that is live from step `first_use` to step `last_use`, both included.
struct BufferInterval {
  std::int64_t bytes = 0;
  int first_use = 0;
  int last_use = 0;
  std::int64_t offset = 0;
};

// Sets each `offset` to a multiple of `alignment` such that buffers that are live together do not overlap: in order of
// first use, each takes the first gap that fits. Returns the total size in bytes.
std::int64_t AssignBufferOffsets(std::span<BufferInterval> intervals, std::int64_t alignment);

}  // namespace shapejit::codegen
