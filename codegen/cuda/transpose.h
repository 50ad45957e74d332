#pragma once

#include <optional>

#include "codegen/cuda/schedule.h"
#include "codegen/kernel/kernel.h"

namespace shapejit::codegen::cuda {

// For a single map that loads across memory: the same kernel in tiles, where earlier stages copy each such operand, in
// its own order, into padded shared memory. Both sides then touch global memory in long runs. Nothing for other
// kernels.
std::optional<Kernel> TransposeThroughScratch(const Kernel& kernel, const Schedule& schedule);

}  // namespace shapejit::codegen::cuda
