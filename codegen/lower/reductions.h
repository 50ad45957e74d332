#pragma once

#include <memory>

#include "codegen/lower/tensor.h"

// The ops that combine many elements. Their operands are in compute types: f32 for f16 and bf16.
namespace shapejit::codegen {

using Values = std::vector<Value>;

struct ReductionSpec {
  std::shared_ptr<const Reducer> reducer;
  Values inputs;  // With equal dimensions.
  Values inits;   // Scalars. Empty for a partial result of a reassociable reducer.
};

// A tensor with a slot for each accumulator. Each input element is read about `reads` times.
Values DefineReduction(Tensors& tensors, const ReductionSpec& spec, Dims dims, Dims order, std::int64_t reads,
                       ElementGenerator generator);
// Returns the Reduction of the inputs at `index`, with the inits and without bounds checks.
Reduction BuildReduction(StageBuilder& builder, const ReductionSpec& spec, const Index& index);
std::vector<NodeId> GetElements(StageBuilder& builder, const Values& values, const Index& index);

// Calls `lower` with a float maximum or minimum replaced by one of integer keys in the same order, where every NaN
// wins. A combine is then one fast instruction with no NaN test, and f16 and bf16 need not be widened. It pays off when
// each element takes part in many combines. Any other `spec` is passed on unchanged.
Values ReduceAsOrderedIntegers(Tensors& tensors, const ReductionSpec& spec,
                               const std::function<Values(const ReductionSpec&)>& lower);

Values Reduce(Tensors& tensors, const ReductionSpec& spec, const Dims& reduced);
// At each index, the reduction of the elements up to and including it along `dim`. The inits may also be arrays with
// the dimensions other than `dim`.
Values Scan(Tensors& tensors, const ReductionSpec& spec, std::size_t dim, bool reverse);

using Window = std::vector<ir::WindowDim>;
// Returns the number of windows along each of `dims`.
Dims ComputeWindowCounts(const Dims& dims, const Window& window);

struct SelectAndScatterSpec {
  Value operand;
  Value source;
  Value init;
  Reducer select;
  Reducer scatter;
};
Value SelectAndScatter(Tensors& tensors, const SelectAndScatterSpec& operands, const Window& window);

// Operands and results are in HLO's order.
Values BatchNormTraining(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon);
Values BatchNormInference(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon);
Values BatchNormGrad(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon);

}  // namespace shapejit::codegen
