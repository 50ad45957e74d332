#include "codegen/lower/tensor.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {

Value Tensors::Add(Tensor tensor) {
  tensor.source = source_;
  tensors_.push_back(std::move(tensor));
  return {static_cast<int>(tensors_.size()) - 1, 0};
}

Value Tensors::Define(Type type, Dims dims, Dims order, std::vector<Use> uses, int cost, ElementGenerator generator) {
  return Add({Tensor::Kind::kGenerated,
              {type},
              std::move(dims),
              std::move(order),
              std::move(uses),
              cost,
              std::move(generator)});
}

Value Tensors::Map(Type type, std::vector<Value> operands, int cost, ElementFunction function) {
  const auto get_rank = [&](Value value) { return (*this)[value].dims.size(); };
  Dims dims = GetDims(std::ranges::max(operands, {}, get_rank));
  Dims order;
  std::vector<Use> uses;
  for (const Value operand : operands) {
    const bool has_full_rank = get_rank(operand) == dims.size();
    uses.push_back({operand, has_full_rank ? Use::kSameIndex : std::max<std::int64_t>(1, Product(dims))});
    if (has_full_rank && order.empty()) order = GetOrder(operand);
  }
  return Define(
      type, std::move(dims), std::move(order), uses, cost,
      [uses, function = std::move(function)](StageBuilder& builder, const Index& index) {
        std::vector<NodeId> elements;
        elements.reserve(uses.size());
        for (const Use& use : uses) {
          elements.push_back(use.reads == Use::kSameIndex ? builder.At(use.value, index) : builder.At(use.value, {}));
        }
        return function(builder.graph(), elements);
      });
}

Value Tensors::Splat(Type type, Dims dims, std::uint64_t bits) {
  const Value value = Define(type, std::move(dims), {}, {}, 0,
                             [=](StageBuilder& builder, const Index&) { return builder.graph().Constant(type, bits); });
  (*this)[value].splat = ir::BitsToDouble(type, bits);
  return value;
}

Value Tensors::Convert(Value value, Type type) {
  if (GetType(value) == type) return value;
  const Value converted = Map(type, {value}, IsHalf(type) ? 3 : 0,
                              [type](Graph& graph, std::span<const NodeId> x) { return graph.Convert(type, x[0]); });
  if (!IsHalf(type)) (*this)[converted].splat = (*this)[value].splat;
  (*this)[converted].is_widening = IsHalf(GetType(value)) && type == Type::kF32;
  return converted;
}

Value Tensors::Widen(Value value) { return Convert(value, GetComputeType(GetType(value))); }

Dims DropDimsFromOrder(const Dims& order, const Dims& dropped) {
  Dims kept;
  for (const std::int64_t dim : order) {
    if (std::ranges::contains(dropped, dim)) continue;
    kept.push_back(dim - std::ranges::count_if(dropped, [dim](std::int64_t other) { return other < dim; }));
  }
  return kept;
}

}  // namespace shapejit::codegen
