#pragma once

#include <optional>
#include <span>

#include "codegen/plan/kernel_builder.h"
#include "codegen/plan/ready_list.h"

namespace shapejit::codegen {

// Builds a row kernel (see Kernel::rows_per_tile) of `candidates[0]` and some later candidates, and marks them as
// scheduled. Returns nothing, and changes nothing, unless at least two of them pass over the same rows.
//
// A reduction down the columns of those rows leaves partial results for each tile. Its step is replaced by the
// reduction of those, and stays unscheduled.
std::optional<BuiltKernel> FuseRows(Pipeline& pipeline, ReadyList& ready_list, std::span<const int> candidates,
                                    const Machine& machine);

}  // namespace shapejit::codegen
