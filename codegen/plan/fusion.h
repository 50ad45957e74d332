#pragma once

#include "codegen/lower/lower.h"
#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// Builds one stage for each materialized tensor, with the generators of the other tensors inlined into it.
Pipeline Fuse(const TensorProgram& program, const std::vector<Dims>& parameter_strides,
              const std::vector<Shape>& results, const Machine& machine);

}  // namespace shapejit::codegen
