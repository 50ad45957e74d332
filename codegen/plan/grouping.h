#pragma once

#include <vector>

#include "codegen/plan/kernel_builder.h"

namespace shapejit::codegen {

// Partitions the steps into kernels, and returns those in topological order. It consumes the pipeline's steps, whose
// stages are no longer valid afterwards, and may add arrays.
std::vector<BuiltKernel> GroupSteps(Pipeline& pipeline, const PlanOptions& options);

}  // namespace shapejit::codegen
