#pragma once

#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// Splits each long reduction or scan that has too few outputs to run in parallel. The shape alone decides the split, so
// the bits of the result do not depend on the number of threads.
void SplitLongReductions(Pipeline& pipeline, const PlanOptions& options);

}  // namespace shapejit::codegen
