// select-and-scatter, with no scatter: each window records which tap it selected, and each element gathers from the
// windows that cover it. So no two tiles write the same element, and the order of the sums is fixed.
#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "codegen/kernel/expression.h"
#include "codegen/lower/data_movement.h"
#include "codegen/lower/products.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/reductions.h"

namespace shapejit::codegen {
namespace {

constexpr int kNoTap = -1;

// Reduces (value, tap) pairs. With `has_first_element`, the accumulator starts as the first element of the window.
Reducer MakeSelectionReducer(const Reducer& select, Type type, Type tap_type, bool has_first_element) {
  Reducer reducer;
  Graph& graph = reducer.graph;
  const Expr best(graph, graph.Argument(type, 0));
  const Expr best_tap(graph, graph.Argument(tap_type, 1));
  const Expr next(graph, graph.Argument(type, 2));
  const Expr next_tap(graph, graph.Argument(tap_type, 3));
  Expr keeps_best(graph, Apply(graph, select, std::array<NodeId, 1>{best}, std::array<NodeId, 1>{next})[0]);
  if (!has_first_element) keeps_best = keeps_best & (best_tap > kNoTap);
  reducer.results = {Select(keeps_best, best, next), Select(keeps_best, best_tap, next_tap)};
  return reducer;
}

Value DefineSelectedTaps(Tensors& tensors, const SelectAndScatterSpec& operands, const Window& window,
                         const Dims& tap_strides, Type tap_type) {
  const Value x = operands.operand;
  const Type type = tensors.GetType(x);
  const Dims input_dims = tensors.GetDims(x);
  const bool has_first_element =
      std::ranges::all_of(window, [](const ir::WindowDim& dim) { return dim.pad_low <= 0; }) &&
      std::ranges::all_of(window, [](const ir::WindowDim& dim) { return dim.pad_high < dim.size; });
  const ReductionSpec spec{
      std::make_shared<Reducer>(MakeSelectionReducer(operands.select, type, tap_type, has_first_element)), {x}, {}};
  const auto generator = [=](StageBuilder& builder, const Index& index) {
    Graph& graph = builder.graph();
    Reduction reduction{*spec.reducer};
    Index first;
    Index element;
    Index taps;
    for (std::size_t dim = 0; dim < input_dims.size(); ++dim) {
      taps.push_back(builder.AddReductionAxis(window[dim].size));
      first.push_back(index[dim] * window[dim].stride - window[dim].pad_low);
      element.push_back(first.back() + taps.back() * window[dim].window_dilation);
      reduction.bounds.push_back({element.back(), input_dims[dim]});
    }
    reduction.inputs = {builder.At(x, element), graph.IndexValue(tap_type, Dot(taps, tap_strides))};
    reduction.inits = {has_first_element ? builder.At(x, first) : graph.Constant(type, 0),
                       graph.Number(tap_type, has_first_element ? 0 : kNoTap)};
    return builder.Finish(std::move(reduction));
  };
  Dims overlaps{2};  // The init reads the operand at a second index.
  for (const ir::WindowDim& dim : window) overlaps.push_back(CeilDiv(dim.size, dim.stride));
  const Value selected_taps = DefineReduction(tensors, spec, ComputeWindowCounts(input_dims, window),
                                              tensors.GetOrder(x), Product(overlaps), generator)[1];
  tensors[selected_taps].is_materialized = true;
  return selected_taps;
}

}  // namespace

Value SelectAndScatter(Tensors& tensors, const SelectAndScatterSpec& operands, const Window& window) {
  const Dims dims = tensors.GetDims(operands.operand);
  const Dims window_counts = tensors.GetDims(operands.source);
  if (Product(window_counts) == 0) return Broadcast(tensors, operands.init, dims, {});
  Dims sizes;
  for (const ir::WindowDim& dim : window) sizes.push_back(dim.size);
  const Dims tap_strides = Shape(Type::kPred, sizes).Strides();
  const Type tap_type = Product(sizes) > INT32_MAX ? Type::kS64 : Type::kS32;
  const Value selected_taps = DefineSelectedTaps(tensors, operands, window, tap_strides, tap_type);

  const auto gather = [&](ReductionSpec spec) {
    if (!spec.reducer->IsReassociable()) spec.reducer = std::make_shared<Reducer>(MakePredicatedReducer(*spec.reducer));
    spec.inputs.push_back(selected_taps);
    const auto generator = [=](StageBuilder& builder, const Index& index) {
      // The element at q * stride + r is tap r of window q, tap r + stride of window q - 1, and so on.
      std::vector<Division> divisions;
      for (std::size_t dim = 0; dim < dims.size(); ++dim) {
        const std::optional<Division> division =
            builder.Divide(index[dim] + window[dim].pad_low, window[dim].stride, /*ragged=*/true);
        if (!division) return kNoNode;
        divisions.push_back(*division);
      }
      Index window_index;
      Index taps;
      std::vector<BoundsCheck> bounds;
      for (std::size_t dim = 0; dim < dims.size(); ++dim) {
        const std::int64_t count = CeilDiv(window[dim].size, window[dim].stride);
        const Affine window_distance = Affine(count - 1) - builder.AddReductionAxis(count);
        window_index.push_back(divisions[dim].quotient - window_distance);
        taps.push_back(divisions[dim].remainder + window_distance * window[dim].stride);
        bounds.push_back({window_index.back(), window_counts[dim]});
        bounds.push_back({taps.back(), window[dim].size});
      }
      Graph& graph = builder.graph();
      Reduction reduction = BuildReduction(builder, spec, window_index);
      reduction.bounds = std::move(bounds);
      const NodeId selected = reduction.inputs.back() =
          graph.Compare(Direction::kEq, reduction.inputs.back(), graph.IndexValue(tap_type, Dot(taps, tap_strides)));
      if (reduction.reducer.IsReassociable()) {
        reduction.inputs.pop_back();
        for (auto [input, identity] : std::views::zip(reduction.inputs, reduction.reducer.identity)) {
          input = graph.Select(selected, input, graph.Constant(graph.GetType(input), identity));
        }
      }
      return builder.Finish(std::move(reduction));
    };
    return DefineReduction(tensors, spec, dims, tensors.GetOrder(operands.operand), Product(sizes), generator);
  };
  const ReductionSpec updates{std::make_shared<Reducer>(operands.scatter), {operands.source}, {operands.init}};
  return LowerWithScaledProducts(tensors, updates, Product(sizes), gather)[0];
}

}  // namespace shapejit::codegen
