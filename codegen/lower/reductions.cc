#include "codegen/lower/reductions.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/data_movement.h"
#include "codegen/lower/products.h"
#include "codegen/lower/reducer.h"

namespace shapejit::codegen {

std::vector<NodeId> GetElements(StageBuilder& builder, const Values& values, const Index& index) {
  std::vector<NodeId> elements;
  elements.reserve(values.size());
  for (const Value value : values) elements.push_back(builder.At(value, index));
  return elements;
}

Reduction BuildReduction(StageBuilder& builder, const ReductionSpec& spec, const Index& index) {
  return {*spec.reducer, GetElements(builder, spec.inputs, index), GetElements(builder, spec.inits, {}), {}};
}

Values DefineReduction(Tensors& tensors, const ReductionSpec& spec, Dims dims, Dims order, std::int64_t reads,
                       ElementGenerator generator) {
  Tensor tensor{Tensor::Kind::kReduction, {}, std::move(dims), std::move(order), {}, Tensor::kReductionCost,
                std::move(generator)};
  for (const NodeId result : spec.reducer->results) tensor.types.push_back(spec.reducer->graph.GetType(result));
  for (const Value input : spec.inputs) tensor.uses.push_back({input, std::max<std::int64_t>(1, reads)});
  for (const Value init : spec.inits) tensor.uses.push_back({init, std::max<std::int64_t>(1, Product(tensor.dims))});
  Values slots(spec.reducer->results.size(), tensors.Add(std::move(tensor)));
  for (std::size_t slot = 0; slot < slots.size(); ++slot) slots[slot].slot = static_cast<int>(slot);
  return slots;
}

Values ReduceAsOrderedIntegers(Tensors& tensors, const ReductionSpec& spec,
                               const std::function<Values(const ReductionSpec&)>& lower) {
  const std::optional<Opcode> opcode = spec.reducer->MatchBinaryOpcode(0);
  if (spec.inputs.size() != 1 || !IsFloat(tensors.GetType(spec.inputs[0])) ||
      (opcode != Opcode::kMaximum && opcode != Opcode::kMinimum)) {
    return lower(spec);
  }
  const Value narrow_input = tensors.GetUnwidened(spec.inputs[0]);
  const Value narrow_init = tensors.GetUnwidened(spec.inits[0]);
  const bool uses_narrow_type = tensors.GetType(narrow_input) == tensors.GetType(narrow_init);
  const Value input = uses_narrow_type ? narrow_input : spec.inputs[0];
  const Type type = tensors.GetType(input);
  const Type key_type = GetSignedType(SizeOf(type));
  // The NaNs of the losing sign lie just beyond its infinity. Adding this wraps them to the other end.
  const std::uint64_t nan_count = GetHighestBits(key_type) - GetHighestBits(type);
  const std::uint64_t rotation = opcode == Opcode::kMaximum ? -nan_count : nan_count;
  const auto flip_negative = [](Expr bits) {
    return bits ^ ((bits >> (GetBitWidth(bits.type()) - 1)) & bits.Bits(GetHighestBits(bits.type())));
  };
  const auto encode = [&](Value value) {
    return tensors.Map(key_type, {value}, 1, [=](Graph& graph, std::span<const NodeId> x) -> NodeId {
      const Expr key = flip_negative(Expr(graph, x[0]).As(key_type));
      return key + key.Bits(rotation);
    });
  };
  // The infinity that loses to everything is the keys' identity, so it needs no init.
  const bool needs_init =
      tensors[spec.inits[0]].splat != ir::BitsToDouble(tensors.GetType(spec.inits[0]), spec.reducer->identity[0]);
  const Value keys = lower({std::make_shared<Reducer>(MakeBinaryReducer(*opcode, key_type, 1)),
                            {encode(input)},
                            needs_init ? Values{encode(uses_narrow_type ? narrow_init : spec.inits[0])} : Values()})[0];
  return {tensors.Map(type, {keys}, 4, [=](Graph& graph, std::span<const NodeId> x) -> NodeId {
    const Expr key(graph, x[0]);
    return flip_negative(key - key.Bits(rotation)).As(type);
  })};
}

Values Reduce(Tensors& tensors, const ReductionSpec& spec, const Dims& reduced) {
  const Dims input_dims = tensors.GetDims(spec.inputs[0]);
  Dims dims;
  for (std::int64_t dim = 0; dim < std::ssize(input_dims); ++dim) {
    if (!std::ranges::contains(reduced, dim)) dims.push_back(input_dims[dim]);
  }
  if (Product(input_dims) == 0) {
    Values results;
    for (const Value init : spec.inits) results.push_back(Broadcast(tensors, init, dims, {}));
    return results;
  }
  return LowerWithScaledProducts(tensors, spec, Product(input_dims) / Product(dims), [&](const ReductionSpec& scaled) {
    const auto generator = [=](StageBuilder& builder, const Index& index) {
      Index element;
      auto kept_index = index.begin();
      for (std::int64_t dim = 0; dim < std::ssize(input_dims); ++dim) {
        element.push_back(std::ranges::contains(reduced, dim) ? builder.AddReductionAxis(input_dims[dim])
                                                              : *kept_index++);
      }
      return builder.Finish(BuildReduction(builder, scaled, element));
    };
    return DefineReduction(tensors, scaled, dims, DropDimsFromOrder(tensors[scaled.inputs[0]].order, reduced), 1,
                           generator);
  });
}

Values Scan(Tensors& tensors, const ReductionSpec& spec, std::size_t dim, bool reverse) {
  const Dims dims = tensors.GetDims(spec.inputs[0]);
  const bool has_array_inits = !spec.inits.empty() && !tensors[spec.inits[0]].dims.empty();
  return LowerWithScaledProducts(tensors, spec, dims[dim], [&](const ReductionSpec& scaled) {
    const auto generator = [=](StageBuilder& builder, const Index& index) {
      if (!builder.ScanAlong(index, dim, dims[dim], reverse)) return kNoNode;
      Index init_index;
      if (has_array_inits) {
        init_index = index;
        init_index.erase(init_index.begin() + static_cast<std::ptrdiff_t>(dim));
      }
      return builder.Finish({*scaled.reducer,
                             GetElements(builder, scaled.inputs, index),
                             GetElements(builder, scaled.inits, init_index),
                             {}});
    };
    return DefineReduction(tensors, scaled, dims, tensors.GetOrder(scaled.inputs[0]), 1, generator);
  });
}

}  // namespace shapejit::codegen
