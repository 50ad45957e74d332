#include "codegen/cuda/thread_tile.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "codegen/cuda/scalar_printer.h"
#include "codegen/cuda/vector_access.h"
#include "codegen/kernel/scalar.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

std::vector<Dims> EnumeratePositions(const Dims& shape, const Dims& start, int first, int end) {
  std::vector<Dims> positions{start};
  for (int axis = end - 1; axis >= first; --axis) {
    const std::size_t inner = positions.size();
    for (std::size_t i = inner; i < inner * shape[axis]; ++i)
      ++positions.emplace_back(Dims(positions[i - inner]))[axis];
  }
  return positions;
}

}  // namespace

ThreadTile::ThreadTile(const Kernel& kernel, const Stage& stage, const Mapping& mapping)
    : kernel_(kernel), stage_(stage), mapping_(mapping), body_(kernel.buffers) {
  output_tile_ = body_.AddVariable({mapping.GetOutputTileLimit(), "output_tile"});
  reduction_tile_ = body_.AddVariable({mapping.GetReductionTileLimit(), "reduction_tile"});
  for (int axis = 0; axis < stage.GetAxisCount(); ++axis) {
    const Affine digit = AddDigit(axis, mapping.counters[axis]);
    origin_.push_back(axis == mapping.sliding_axis ? digit * mapping.strip_length + reduction_tile_
                                                   : digit * mapping.shape[axis]);
  }
  if (mapping.shift) AddShiftedVariables(*mapping.shift);
}

// Returns the index of the thread tile along `axis`: a digit of its counter. A counter past its end repeats the last
// thread tile, so that the loads need no condition.
Affine ThreadTile::AddDigit(int axis, Counter counter) {
  const int64_t tile_count = mapping_.tile_counts[axis];
  if (tile_count == 1) return 0;
  int64_t outer = 1;
  int64_t inner = 1;
  for (int other = 0; other < stage_.GetAxisCount(); ++other) {
    if (other != axis && mapping_.counters[other] == counter)
      (other < axis ? outer : inner) *= mapping_.tile_counts[other];
  }
  std::string number = "tile.index";
  if (counter != Counter::kTile) {
    const bool is_output = counter == Counter::kOutputTile;
    number = is_output ? "output_tile" : "reduction_tile";
    const int64_t count = outer * tile_count * inner;
    const int64_t limit = is_output ? mapping_.GetOutputTileLimit() : mapping_.GetReductionTileLimit();
    if (limit > count) number = fmt::format("Minimum<Index>({}, {})", number, count - 1);
  }
  if (inner > 1) number += fmt::format(" / {}u", inner);
  if (outer > 1) number += fmt::format(" % {}u", tile_count);
  return body_.AddVariable({tile_count, std::move(number)});
}

// With `start` the unshifted offset of the origin, the shift is start % width. The shifted origin along the axis and
// the index of its vector in the buffer become variables, since neither is affine.
void ThreadTile::AddShiftedVariables(const Shift& shift) {
  const int64_t width = mapping_.shape[shift.axis];
  const Affine start = shift.offset.Substitute(origin_);
  const std::string start_text = body_.ExpandIndex(start);
  const std::string origin_text = body_.ExpandIndex(origin_[shift.axis] + (width - 1));
  const int64_t vector_count = (body_.ComputeBounds(start).high / width) + 1;
  shifted_offset_ =
      body_.AddVariable({vector_count, fmt::format("({}) >> {}", start_text, std::countr_zero<std::uint64_t>(width))}) *
      width;
  // Variables are never negative, so this one is the origin plus width - 1.
  origin_[shift.axis] = body_.AddVariable({mapping_.tile_counts[shift.axis] * width,
                                           fmt::format("{} - (({}) & {})", origin_text, start_text, width - 1)}) -
                        (width - 1);
}

std::vector<Dims> ThreadTile::GetOutputs() const {
  return EnumeratePositions(mapping_.shape, Dims(mapping_.shape.size()), 0, stage_.GetFirstReductionAxis());
}

std::vector<Dims> ThreadTile::GetReducedPositions(const Dims& output) const {
  return EnumeratePositions(mapping_.shape, output, stage_.GetFirstReductionAxis(), stage_.GetAxisCount());
}

Affine ThreadTile::GetIndexAt(const Affine& index, const Dims& position) const {
  Affine result = index.Substitute(origin_);
  for (const auto& [axis, scale] : index.terms) result.constant += scale * position[axis];
  return result;
}

Affine ThreadTile::GetOffsetAt(const Access& access, const Dims& position) const {
  if (!mapping_.shift || access.offset.terms != mapping_.shift->offset.terms)
    return GetIndexAt(access.offset, position);
  Affine result = shifted_offset_ + (access.offset.constant - mapping_.shift->offset.constant);
  for (const auto& [axis, scale] : access.offset.terms) result.constant += scale * position[axis];
  return result;
}

std::optional<Conditions> ThreadTile::FindExistenceConditions(const Dims& position, bool with_reduction_axes) {
  std::vector<BoundsCheck> checks = stage_.bounds;
  for (int axis = 0; axis < stage_.GetAxisCount(); ++axis) checks.push_back({Affine::Axis(axis), stage_.extents[axis]});
  if (with_reduction_axes) checks.append_range(stage_.reduction.bounds);
  Conditions conditions;
  for (const auto& [index, limit] : checks) {
    if (!with_reduction_axes && stage_.HasReductionTerm(index)) continue;
    if (!body_.Require({GetIndexAt(index, position), limit}, conditions)) return std::nullopt;
  }
  return conditions;
}

std::string ThreadTile::EvaluateNode(const Graph& graph, const Node& node, const Values& operands, const Dims& position,
                                     Conditions exists) {
  switch (node.kind) {
    case NodeKind::kConstant:
      return PrintConstant(node.type, node.payload);
    case NodeKind::kIndex:
      return body_.DefineValue(node.type, body_.PrintIndex(GetIndexAt(graph.index(node), position)));
    case NodeKind::kBoundsCheck: {
      Conditions holds;
      if (!body_.Require({GetIndexAt(graph.index(node), position), graph.bounds_check(node).limit}, holds))
        return "false";
      return holds.size() > 1 ? body_.DefineValue(Type::kPred, PrintConjunction(holds)) : PrintConjunction(holds);
    }
    case NodeKind::kLoad: {
      const Access& access = graph.access(node);
      if (const auto pack = mapping_.row_packs.find(node.payload);
          pack != mapping_.row_packs.end() && operands.empty()) {
        const int64_t lane = std::ranges::max(position);  // A row stage's thread tile is one-dimensional.
        const int64_t width = kVectorBytes / SizeOf(node.type);
        return body_.DefineValue(node.type,
                                 fmt::format("vectors.p{}[{}]", pack->second + (lane / width), lane % width));
      }
      for (const auto& [index, limit] : access.guards) {
        if (!body_.Require({GetIndexAt(index, position), limit}, exists)) return PrintConstant(node.type, 0);
      }
      const Affine offset = GetOffsetAt(access, position);
      return operands.empty() ? body_.Load(access.buffer, offset, exists)
                              : body_.Gather(access.buffer, offset, operands[0], exists);
    }
    default:
      if (node.Is(Opcode::kSelect) && (operands[0] == "true" || operands[0] == "false")) {
        return operands[operands[0] == "true" ? 1 : 2];
      }
      return body_.DefineValue(node.type, PrintOp(graph, node, operands));
  }
}

Values ThreadTile::Evaluate(const Graph& graph, std::span<const NodeId> roots, const Values& arguments,
                            const Dims& position, const Conditions& exists) {
  const std::vector<bool> needed = graph.FindLiveNodes(roots);
  Values values(needed.size());
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = graph.nodes()[id];
    Values operands;
    for (const NodeId argument : node.args) {
      if (argument != kNoNode) operands.push_back(values[argument]);
    }
    values[id] = node.kind == NodeKind::kArgument ? arguments[node.payload]
                                                  : EvaluateNode(graph, node, operands, position, exists);
  }
  Values results;
  for (const NodeId root : roots) results.push_back(values[root]);
  return results;
}

Values ThreadTile::GetIdentity() const {
  const Reducer& reducer = stage_.reduction.reducer;
  Values values;
  for (std::size_t i = 0; i < reducer.results.size(); ++i) {
    // A non-reassociable reducer has no identity. It needs one only for an out-of-bounds output, which is never stored,
    // so 0 is a placeholder.
    values.push_back(
        PrintConstant(reducer.graph.GetType(reducer.results[i]), reducer.IsReassociable() ? reducer.identity[i] : 0));
  }
  return values;
}

Values ThreadTile::EvaluateInits(const Dims& output) {
  const std::optional<Conditions> exists = FindExistenceConditions(output, false);
  if (stage_.reduction.inits.empty() || !exists) return GetIdentity();
  return Evaluate(stage_.graph, stage_.reduction.inits, {}, output, *exists);
}

Values ThreadTile::Apply(const Values& accumulators, const Values& inputs) {
  Values arguments = accumulators;
  arguments.append_range(inputs);
  return Evaluate(stage_.reduction.reducer.graph, stage_.reduction.reducer.results, arguments, {}, {});
}

Values ThreadTile::SelectValues(const Conditions& conditions, const Values& if_true, const Values& if_false) {
  if (conditions.empty()) return if_true;
  const Reducer& reducer = stage_.reduction.reducer;
  Values chosen;
  for (std::size_t i = 0; i < if_true.size(); ++i) {
    chosen.push_back(
        body_.DefineValue(reducer.graph.GetType(reducer.results[i]),
                          fmt::format("{} ? {} : {}", PrintConjunction(conditions), if_true[i], if_false[i])));
  }
  return chosen;
}

std::optional<ThreadTile::PartialResult> ThreadTile::EvaluateElement(const Dims& position) {
  const std::optional<Conditions> exists = FindExistenceConditions(position, true);
  if (!exists) return std::nullopt;
  PartialResult element{Evaluate(stage_.graph, stage_.reduction.inputs, {}, position, *exists), *exists};
  // What is reduced for an output that does not exist is never stored. Ignoring that lets neighbours share more.
  const std::optional<Conditions> output_exists = FindExistenceConditions(position, false);
  for (const std::string& condition : output_exists.value_or(Conditions())) element.conditions.erase(condition);
  body_.Require({reduction_tile_, mapping_.reduction_tile_count}, element.conditions);
  return element;
}

Values ThreadTile::AccumulateElement(const Values& accumulators, const Dims& position) {
  const std::optional<PartialResult> element = EvaluateElement(position);
  return element ? SelectValues(element->conditions, Apply(accumulators, element->values), accumulators) : accumulators;
}

// Reduces `count` positions along `axis` in pairs, each of them first along the axes before. So the windows of a strip,
// which overlap along the minor axis, share the reductions of their columns and of pairs of columns.
std::optional<ThreadTile::PartialResult> ThreadTile::ReduceTree(Dims& position, int axis, int64_t first,
                                                                int64_t count) {
  if (axis < stage_.GetFirstReductionAxis()) return EvaluateElement(position);
  if (count == 1) {
    position[axis] = first;
    return ReduceTree(position, axis - 1, 0, axis > 0 ? mapping_.shape[axis - 1] : 1);
  }
  const auto half = static_cast<int64_t>(std::bit_floor<std::uint64_t>(count - 1));
  std::optional<PartialResult> a = ReduceTree(position, axis, first, half);
  return CombinePartials(std::move(a), ReduceTree(position, axis, first + half, count - half));
}

std::optional<ThreadTile::PartialResult> ThreadTile::CombinePartials(std::optional<PartialResult> a,
                                                                     std::optional<PartialResult> b) {
  if (!a || !b) return a ? a : b;
  // What both depend on is tested once, higher up.
  const Conditions common = IntersectConditions(a->conditions, b->conditions);
  const auto masked = [&](PartialResult& side) {
    for (const std::string& condition : common) side.conditions.erase(condition);
    return SelectValues(side.conditions, side.values, GetIdentity());
  };
  const Values left = masked(*a);
  return PartialResult{Apply(left, masked(*b)), common};
}

// The windows of n neighbouring outputs along the minor axis have all but 2(n - 1) taps in common. Each is the common
// taps, a suffix of the taps before them and a prefix of those after, and equal subexpressions are computed once. Four
// windows of 21 taps then take 27 combines instead of 80.
std::optional<ThreadTile::PartialResult> ThreadTile::ReduceOverlappingTaps(const Dims& output) {
  Dims position = output;
  const int tap_axis = stage_.GetAxisCount() - 1;
  const int lane_axis = stage_.GetFirstReductionAxis() - 1;
  const int64_t tap_count = position.empty() ? 1 : mapping_.shape.back();
  const Affine& offset = stage_.GetLeadingAccess().offset;
  const bool overlaps =
      lane_axis >= 0 && lane_axis != tap_axis && offset.GetScale(lane_axis) == offset.GetScale(tap_axis);
  if (!overlaps || tap_count <= mapping_.shape[lane_axis]) return ReduceTree(position, tap_axis, 0, tap_count);

  const int64_t first_common = mapping_.shape[lane_axis] - 1 - output[lane_axis];
  const int64_t end_common = tap_count - output[lane_axis];
  std::optional<PartialResult> suffix;
  for (int64_t tap = first_common - 1; tap >= 0; --tap)
    suffix = CombinePartials(ReduceTree(position, tap_axis, tap, 1), suffix);
  std::optional<PartialResult> prefix = ReduceTree(position, tap_axis, first_common, end_common - first_common);
  for (int64_t tap = end_common; tap < tap_count; ++tap)
    prefix = CombinePartials(prefix, ReduceTree(position, tap_axis, tap, 1));
  return CombinePartials(suffix, prefix);
}

Values ThreadTile::AccumulateTile(const std::optional<Values>& accumulators, const Dims& output) {
  if (accumulators && !stage_.reduction.reducer.IsReassociable()) {
    Values values = *accumulators;
    for (const Dims& position : GetReducedPositions(output)) values = AccumulateElement(values, position);
    return values;
  }
  const std::optional<PartialResult> partial = ReduceOverlappingTaps(output);
  if (!partial) return accumulators.value_or(GetIdentity());
  const Values values = SelectValues(partial->conditions, partial->values, GetIdentity());
  return accumulators ? Apply(*accumulators, values) : values;
}

void ThreadTile::Store(const Dims& position, const Values& results) {
  const bool is_scan = stage_.kind == StageKind::kScan;
  std::optional<Conditions> exists = FindExistenceConditions(position, is_scan);
  if (!exists) return;
  // In a row kernel, scratch is registers that every thread of the group sets.
  const auto is_register = [&](const codegen::Store& store) {
    return mapping_.IsRowStage() && kernel_.buffers[store.access.buffer].IsScratch();
  };
  std::vector<NodeId> roots;
  for (const codegen::Store& store : stage_.stores) {
    // Buffer::Store rounds halves in pairs.
    const Node& value = stage_.graph[store.value];
    roots.push_back(value.Is(Opcode::kConvert) && IsHalf(value.type) && !is_register(store) ? value.args[0]
                                                                                            : store.value);
  }
  const Values values = Evaluate(stage_.graph, roots, results, position, *exists);
  body_.Require({output_tile_, mapping_.output_tile_count}, *exists);
  if (is_scan || mapping_.IsRowStage()) {
    // RowReduce passes the thread's rank, and rank 0 stores.
    body_.Require({reduction_tile_, mapping_.skeleton == Skeleton::kRowReduce ? 1 : mapping_.reduction_tile_count},
                  *exists);
  }
  for (const auto& [store, value] : std::views::zip(stage_.stores, values)) {
    body_.Store(store.access.buffer, GetOffsetAt(store.access, position), value,
                is_register(store) ? Conditions() : *exists);
  }
}

}  // namespace shapejit::codegen::cuda
