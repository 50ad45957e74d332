#pragma once

#include "codegen/kernel/options.h"
#include "codegen/lower/reductions.h"

namespace shapejit::codegen {

Values ReduceWindow(Tensors& tensors, const ReductionSpec& spec, const Window& window, const PlanOptions& options);

// Lowers one pass of a window, by the algorithm that is cheapest for it. `spec.reducer` is reassociable, and `window`
// has no base dilation.
Values ReduceWindowPass(Tensors& tensors, const ReductionSpec& spec, const Window& window, const PlanOptions& options);

}  // namespace shapejit::codegen
