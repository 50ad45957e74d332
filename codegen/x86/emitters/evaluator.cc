#include "codegen/x86/emitters/evaluator.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen::x86 {
namespace {

std::vector<NodeId> ListLiveNodes(const Graph& graph, std::span<const NodeId> roots) {
  const std::vector<bool> needed = graph.FindLiveNodes(roots);
  std::vector<NodeId> nodes;
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    if (needed[id]) nodes.push_back(id);
  }
  return nodes;
}

}  // namespace

ExpressionEvaluator::ExpressionEvaluator(const StageInfo& info, VectorBuilder& builder, const LoopNest& nest,
                                         MemoryAccessor& accessor, std::vector<bool> prefetched_buffers)
    : stage_(info.stage),
      builder_(builder),
      nest_(nest),
      accessor_(accessor),
      widest_element_size_(info.vector_bytes / info.lane_count),
      prefetched_buffers_(std::move(prefetched_buffers)),
      stored_values_(std::from_range, stage_.stores | std::views::transform(&Store::value)),
      input_nodes_(ListLiveNodes(stage_.graph, stage_.reduction.inputs)),
      init_nodes_(ListLiveNodes(stage_.graph, stage_.reduction.inits)),
      store_nodes_(ListLiveNodes(stage_.graph, stored_values_)),
      values_(stage_.graph.nodes().size()) {}

Vec ExpressionEvaluator::EmitIndex(Type type, const Affine& index, const Lanes& lanes) {
  const LinearValue linear = nest_.EvaluateAffine(index, lanes);
  const Vec known = linear.is_uniform ? Vec::Constant(type, linear.lanes[0] & GetAllOnes(type))
                                      : builder_.EmitConstantVector(type, linear.lanes);
  if (linear.terms.empty()) return known;
  return builder_.EmitOp(
      Opcode::kAdd, builder_.EmitBroadcast(type, builder_.function().EmitSum(nest_.EmitAddress({}, linear, 1))), known);
}

Vec ExpressionEvaluator::EmitCondition(const LaneMask& mask, const Lanes& lanes, LaneBits demanded_lanes) {
  if (mask.possible != 0 && !mask.run_time_checks.empty())
    return builder_.EmitPredicate(nest_.EmitLaneBits(mask, lanes), widest_element_size_);
  return Vec::Constant(Type::kPred, (demanded_lanes & ~mask.possible) == 0 ? kAllLanes : mask.possible);
}

// Whether node `root` has the same value in all lanes of `position`.
bool ExpressionEvaluator::IsUniform(NodeId root, const VectorPosition& position) const {
  // A uniform value is read from lane 0, which is undefined if that lane is inactive.
  if (!HasLane(position.mask.possible, 0) || !nest_.IsUniform(position.mask, position.lanes)) return false;
  const Graph& graph = stage_.graph;
  const auto is_uniform = [&](const Affine& affine) { return nest_.EvaluateAffine(affine, position.lanes).is_uniform; };
  return std::ranges::all_of(ListLiveNodes(graph, {&root, 1}), [&](NodeId id) {
    const Node& node = graph[id];
    if (node.kind == NodeKind::kLoad) {
      const Access& load = graph.access(node);
      return is_uniform(load.offset) && std::ranges::all_of(load.guards, is_uniform, &BoundsCheck::index);
    }
    if (node.kind == NodeKind::kIndex || node.kind == NodeKind::kBoundsCheck) return is_uniform(graph.index(node));
    return node.kind != NodeKind::kArgument;
  });
}

Tuple ExpressionEvaluator::EvaluateNodes(std::span<const NodeId> roots, std::span<const NodeId> nodes,
                                         const VectorPosition& position, const Tuple& reduced) {
  const Graph& graph = stage_.graph;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    if (node.kind == NodeKind::kArgument) {
      values_[id] = reduced[node.payload];
    } else if (node.kind == NodeKind::kIndex) {
      values_[id] = EmitIndex(node.type, graph.index(node), position.lanes);
    } else if (node.kind == NodeKind::kBoundsCheck) {
      LaneMask mask{position.mask.possible, {}};
      nest_.ApplyBoundsCheck(mask, graph.bounds_check(node), position.lanes);
      values_[id] = EmitCondition(mask, position.lanes, position.mask.possible);
    } else if (node.kind == NodeKind::kLoad) {
      if (prefetched_buffers_[graph.access(node).buffer])
        accessor_.PrefetchAhead(graph.access(node), position, stage_.tile_axis_count - 1, 1);
      const NodeId dynamic_offset = node.args[0];
      values_[id] = dynamic_offset == kNoNode
                        ? accessor_.LoadVector(node.type, graph.access(node), position)
                        : accessor_.LoadVector(node.type, graph.access(node), position, &values_[dynamic_offset],
                                               IsUniform(dynamic_offset, position));
    } else {
      values_[id] = EmitGraphNode(builder_, node, values_);
    }
  }
  return GatherValues(roots, values_);
}

void ExpressionEvaluator::StoreResults(const VectorPosition& position, const Tuple& reduced) {
  if (position.mask.possible == 0) return;
  const Tuple results = EvaluateNodes(stored_values_, store_nodes_, position, reduced);
  for (std::size_t i = 0; i < results.size(); ++i) accessor_.StoreVector(stage_.stores[i].access, results[i], position);
}

void ExpressionEvaluator::EvaluatePartition(const LoopFission::Partition& partition, const VectorPosition& position,
                                            const Address& spill_area) {
  if (position.mask.possible == 0) return;
  const auto get_address = [&](std::int64_t slot) { return spill_area + (slot * builder_.bytes()); };
  for (const auto [node, slot] : partition.live_in)
    values_[node] = {stage_.graph.GetType(node),
                     builder_.LoadBytes(get_address(slot), builder_.bytes(), /*is_pinned=*/true)};
  EvaluateNodes({}, partition.nodes, position, {});
  for (const auto [node, slot] : partition.live_out)
    builder_.StoreBytes(get_address(slot), builder_.GetRegister(values_[node]), builder_.bytes());
  if (!partition.is_last) return;
  for (const Store& store : stage_.stores) accessor_.StoreVector(store.access, values_[store.value], position);
}

Tuple ExpressionEvaluator::SelectActiveLanes(const VectorPosition& position, LaneBits demanded_lanes,
                                             const Tuple& if_active, const Tuple& if_inactive) {
  const Vec condition = EmitCondition(position.mask, position.lanes, demanded_lanes);
  Tuple result;
  for (std::size_t slot = 0; slot < if_active.size(); ++slot)
    result.push_back(builder_.EmitSelect(condition, if_active[slot], if_inactive[slot]));
  return result;
}

}  // namespace shapejit::codegen::x86
