#pragma once

#include <vector>

#include "codegen/lower/lower.h"

namespace shapejit::codegen {

// Both lists are indexed by tensor.
struct Materialization {
  std::vector<bool> is_materialized;
  std::vector<std::vector<bool>> live_slots;  // Which of its slots anything uses.
  // Whether it has no reduction, and costs less than Machine::max_prelude_cost with all that is inlined into it.
  std::vector<bool> is_cheap;
};

// Decides which tensors are stored in memory. Every other tensor is computed inside the stages that use it.
Materialization ChooseMaterialization(const TensorProgram& program, const Machine& machine);

}  // namespace shapejit::codegen
