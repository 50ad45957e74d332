#pragma once

#include <vector>

#include "codegen/plan/fusion_group.h"

namespace shapejit::codegen {

// A kernel, with what it stands for in the pipeline.
struct BuiltKernel {
  Kernel kernel;
  std::vector<int> arguments;  // The array for each of its arguments.
  std::vector<int> steps;
};

// Tiles `group`, moves its private arrays to scratch and merges its axes.
BuiltKernel BuildKernel(const FusionGroup& group, const PlanOptions& options);

}  // namespace shapejit::codegen
