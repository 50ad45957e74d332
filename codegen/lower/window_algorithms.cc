// The direct algorithm, and the helpers that the other window algorithms share.
#include "codegen/lower/window_algorithms.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace shapejit::codegen {

Dims ComputeWindowCounts(const Dims& dims, const Window& window) {
  return std::views::zip_transform(ir::CountWindows, window, dims) | std::ranges::to<Dims>();
}

Window MakeSingleDimWindow(std::size_t rank, std::size_t dim, const ir::WindowDim& along) {
  Window window(rank);
  window[dim] = along;
  return window;
}

Dims GetInputOrder(const Tensors& tensors, const ReductionSpec& spec) {
  const Tensor& input = tensors[spec.inputs[0]];
  return input.order.empty() ? ir::RowMajorLayout(input.dims.size()) : input.order;
}

std::int64_t ComputeTapStrideBytes(const Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                                   const ir::WindowDim& along) {
  Dims factors{along.window_dilation, SizeOf(tensors.GetType(spec.inputs[0]))};
  for (const std::int64_t minor_dim : GetInputOrder(tensors, spec)) {
    if (std::cmp_equal(minor_dim, dim)) break;
    factors.push_back(tensors[spec.inputs[0]].dims[minor_dim]);
  }
  return std::max<std::int64_t>(1, Product(factors));
}

std::vector<NodeId> GetElementsOrIdentity(StageBuilder& builder, const ReductionSpec& spec, const Index& index,
                                          const std::vector<BoundsCheck>& checks) {
  Graph& graph = builder.graph();
  std::vector<NodeId> elements = GetElements(builder, spec.inputs, index);
  for (auto [element, identity_bits] : std::views::zip(elements, spec.reducer->identity)) {
    NodeId is_inside = graph.Constant(Type::kPred, 1);
    for (const BoundsCheck& check : checks) is_inside = graph.Op(Opcode::kAnd, is_inside, graph.InBounds(check));
    const NodeId identity = graph.Constant(graph.GetType(element), identity_bits);
    element = graph.Select(is_inside, element, identity);
  }
  return elements;
}

Values ReduceWindowDirectly(Tensors& tensors, const ReductionSpec& spec, const Window& window) {
  const Dims input_dims = tensors.GetDims(spec.inputs[0]);
  Dims overlaps;
  for (const ir::WindowDim& dim : window) overlaps.push_back(CeilDiv(dim.size, dim.stride));
  const auto generator = [=](StageBuilder& builder, const Index& index) {
    Index element;
    std::vector<BoundsCheck> bounds;
    for (const auto& [along, output, extent] : std::views::zip(window, index, input_dims)) {
      element.push_back(ComputeTapIndex(along, output, builder.AddReductionAxis(along.size)));
      if (along.pad_low > 0 || along.pad_high > 0) bounds.push_back({element.back(), extent});
    }
    Reduction reduction = BuildReduction(builder, spec, element);
    reduction.bounds = std::move(bounds);
    return builder.Finish(std::move(reduction));
  };
  return DefineReduction(tensors, spec, ComputeWindowCounts(input_dims, window), GetInputOrder(tensors, spec),
                         Product(overlaps), generator);
}

}  // namespace shapejit::codegen
