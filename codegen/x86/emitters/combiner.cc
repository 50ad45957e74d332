#include "codegen/x86/emitters/combiner.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// Whether Reducer::results_if_ordered applies: the loops visit the indices of an argmax in ascending order.
bool HasAscendingIndices(const Stage& stage) {
  if (stage.reduction.reducer.results_if_ordered.empty() || stage.kind != StageKind::kReduce ||
      stage.reduction_axis_count != 1)
    return false;
  const Node& index = stage.graph[stage.reduction.inputs[1]];
  return index.kind == NodeKind::kIndex && stage.graph.index(index).GetScale(stage.GetFirstReductionAxis()) > 0;
}

}  // namespace

Combiner::Combiner(VectorBuilder& builder, const Stage& stage)
    : builder_(builder), reducer_(stage.reduction.reducer), has_ascending_indices_(HasAscendingIndices(stage)) {}

Tuple Combiner::GetIdentity() const {
  Tuple identity;
  for (std::size_t slot = 0; slot < reducer_.identity.size(); ++slot) {
    identity.push_back(Vec::Constant(reducer_.graph.GetType(reducer_.results[slot]), reducer_.identity[slot]));
  }
  return identity;
}

bool Combiner::IsIdentity(const Tuple& tuple) const {
  return std::ranges::equal(tuple, reducer_.identity,
                            [](const Vec& value, std::uint64_t bits) { return value.Is(bits); });
}

Tuple Combiner::CombinePair(const Tuple& accumulators, const Tuple& inputs, bool is_ordered) {
  if (IsIdentity(accumulators)) return inputs;
  if (IsIdentity(inputs)) return accumulators;
  // A maximum tests its first operand for NaN. That should not be the accumulator, which is on the critical path.
  if (is_ordered && reducer_.IsReassociable() && inputs.size() == 1) {
    if (const auto opcode = reducer_.MatchBinaryOpcode(0); opcode == Opcode::kMaximum || opcode == Opcode::kMinimum) {
      if (IsFloat(inputs[0].type)) return {builder_.EmitOp(*opcode, inputs[0], accumulators[0])};
    }
  }
  std::vector<Vec> values;
  values.reserve(reducer_.graph.nodes().size());
  for (const Node& node : reducer_.graph.nodes()) {
    if (node.kind != NodeKind::kArgument) {
      values.push_back(EmitGraphNode(builder_, node, values));
    } else {
      values.push_back(node.payload < accumulators.size() ? accumulators[node.payload]
                                                          : inputs[node.payload - accumulators.size()]);
    }
  }
  return GatherValues(is_ordered && has_ascending_indices_ ? reducer_.results_if_ordered : reducer_.results, values);
}

Tuple Combiner::CombineParts(std::vector<Tuple> parts) {
  std::erase_if(parts, [&](const Tuple& part) { return IsIdentity(part); });
  if (parts.empty()) return GetIdentity();
  const std::optional<Opcode> opcode = reducer_.MatchBinaryOpcode(0);
  if (parts[0].size() == 1 && IsFloat(parts[0][0].type) && (opcode == Opcode::kMaximum || opcode == Opcode::kMinimum)) {
    Tuple values;
    for (const Tuple& part : parts) values.push_back(part[0]);
    return {builder_.EmitMinMax(*opcode, values)};
  }
  for (std::size_t distance = 1; distance < parts.size(); distance *= 2) {
    for (std::size_t i = 0; i + distance < parts.size(); i += 2 * distance)
      parts[i] = CombinePair(parts[i], parts[i + distance], /*is_ordered=*/true);
  }
  return parts[0];
}

Tuple Combiner::ShuffleTuples(const Tuple& a, const Tuple& b, const ShuffleMask& shuffle_mask) {
  Tuple result;
  for (std::size_t slot = 0; slot < a.size(); ++slot)
    result.push_back(builder_.EmitShuffle(std::array{a[slot], b[slot]}, shuffle_mask));
  return result;
}

Tuple Combiner::LoadTuple(const Address& address) {
  Tuple tuple = GetIdentity();
  for (std::int64_t slot = 0; Vec& value : tuple)
    value.reg = builder_.LoadBytes(address + (slot++ * builder_.bytes()), builder_.bytes(), /*is_pinned=*/true);
  return tuple;
}

void Combiner::StoreTuple(const Address& address, const Tuple& tuple) {
  for (std::int64_t slot = 0; const Vec& value : tuple)
    builder_.StoreBytes(address + (slot++ * builder_.bytes()), builder_.GetRegister(value), builder_.bytes());
}

}  // namespace shapejit::codegen::x86
