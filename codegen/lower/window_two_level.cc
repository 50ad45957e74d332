// The window algorithms that reduce small windows first, and then windows of those partial results.
#include <numeric>
#include <utility>

#include "codegen/lower/reduce_window.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/window_algorithms.h"

namespace shapejit::codegen {
namespace {

// Returns the size of the first level's windows that minimises the loads for each result. It is near sqrt(size).
std::int64_t ChooseInnerWindowSize(std::int64_t size) {
  const auto count_loads = [&](std::int64_t inner_size) {
    return inner_size + (size / inner_size) + (size % inner_size);
  };
  std::int64_t best = 2;
  for (std::int64_t candidate = 3; (candidate - 2) * (candidate - 2) <= size; ++candidate) {
    if (candidate < size && count_loads(candidate) < count_loads(best)) best = candidate;
  }
  return best;
}

}  // namespace

// A window of a * b + c taps is b adjacent windows of a taps, and c more taps. For 10 taps, with p[i] = x[i] + x[i + 1]
// + x[i + 2], the result is y[i] = p[i] + p[i + 3] + p[i + 6] + x[i + 9]: 7 loads instead of 10.
Values ReduceWindowInTwoLevels(Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                               const ir::WindowDim& along) {
  const std::int64_t inner_size = ChooseInnerWindowSize(along.size);
  const std::int64_t outer_size = along.size / inner_size;
  const std::int64_t remainder_size = along.size % inner_size;
  const std::int64_t dilation = along.window_dilation;
  const Dims input_dims = tensors.GetDims(spec.inputs[0]);
  const Dims dims = ComputeWindowCounts(input_dims, MakeSingleDimWindow(input_dims.size(), dim, along));

  const std::int64_t partial_count =
      ir::ComputeSpan(dims[dim], along.stride) + ((outer_size - 1) * inner_size * dilation);
  const std::int64_t pad_high = partial_count + ((inner_size - 1) * dilation) - along.pad_low - input_dims[dim];
  const Window inner_window =
      MakeSingleDimWindow(dims.size(), dim, {inner_size, 1, along.pad_low, pad_high, 1, dilation});
  const ReductionSpec partials{
      spec.reducer, ReduceWindowDirectly(tensors, {spec.reducer, spec.inputs, {}}, inner_window), spec.inits};

  const auto generator = [=](StageBuilder& builder, const Index& index) {
    Index element = index;
    element[dim] = index[dim] * along.stride + builder.AddReductionAxis(outer_size) * (inner_size * dilation);
    Reduction reduction = BuildReduction(builder, partials, element);
    // The remaining taps are combined into the init.
    for (std::int64_t tap = outer_size * inner_size; tap < along.size; ++tap) {
      element[dim] = ComputeTapIndex(along, index[dim], tap);
      const std::vector<NodeId> inputs =
          GetElementsOrIdentity(builder, spec, element, {{element[dim], input_dims[dim]}});
      reduction.inits =
          reduction.inits.empty() ? inputs : Apply(builder.graph(), reduction.reducer, reduction.inits, inputs);
    }
    return builder.Finish(std::move(reduction));
  };
  const Values results =
      DefineReduction(tensors, partials, dims, GetInputOrder(tensors, spec), outer_size + 1, generator);
  if (remainder_size != 0) {
    for (const Value input : spec.inputs) tensors[results[0]].uses.push_back({input, remainder_size});
  }
  return results;
}

// Every window starts and ends at a multiple of gcd(size, stride). So size 12 with stride 4 is size 3 with stride 1,
// over the totals of blocks of 4.
Values ReduceWindowOfBlocks(Tensors& tensors, const ReductionSpec& spec, std::size_t dim, const ir::WindowDim& along,
                            const PlanOptions& options) {
  const Dims input_dims = tensors.GetDims(spec.inputs[0]);
  const std::int64_t block_size = std::gcd(along.size, along.stride);
  const std::int64_t start_span = ir::ComputeSpan(ir::CountWindows(along, input_dims[dim]), along.stride);
  const std::int64_t block_count = (start_span + along.size - 1) / block_size;
  const std::int64_t pad_high = (block_count * block_size) - along.pad_low - input_dims[dim];
  const Window block_window =
      MakeSingleDimWindow(input_dims.size(), dim, {block_size, block_size, along.pad_low, pad_high});
  const Values totals = ReduceWindowDirectly(tensors, {spec.reducer, spec.inputs, {}}, block_window);
  const Window outer_window =
      MakeSingleDimWindow(input_dims.size(), dim, {along.size / block_size, along.stride / block_size});
  return ReduceWindowPass(tensors, {spec.reducer, totals, spec.inits}, outer_window, options);
}

}  // namespace shapejit::codegen
