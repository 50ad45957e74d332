#pragma once

#include "codegen/kernel/options.h"
#include "codegen/lower/tensor.h"

namespace shapejit::codegen {

struct TensorProgram {
  Tensors tensors;
  std::vector<Value> results;  // In their declared types.
};

// The generators refer to the module, which must outlive them.
TensorProgram Lower(const ir::Module& module, const std::vector<Dims>& parameter_strides, const PlanOptions& options);

}  // namespace shapejit::codegen
