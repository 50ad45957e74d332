#pragma once

#include <vector>

#include "codegen/cuda/mapping.h"

namespace shapejit::codegen::cuda {

// Returns a mapping for each stage of a kernel that is not a row kernel, all with the same block size.
//
// It enumerates the thread tiles that fit in registers, derives the group, the segments and the unrolling for each, and
// keeps the one that CostModel ranks cheapest.
std::vector<Mapping> ChooseStageMappings(const Kernel& kernel, const Schedule& schedule,
                                         const Architecture& architecture);

}  // namespace shapejit::codegen::cuda
