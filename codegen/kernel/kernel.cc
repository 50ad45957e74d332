#include "codegen/kernel/kernel.h"

#include <algorithm>
#include <utility>

namespace shapejit::codegen {
namespace {

// A reduction of at most this many taps whose input is shared by many outputs, as in the gradient of a pooling, moves
// more bytes in its stores than in its loads.
constexpr std::int64_t kMaxTapsOfStoreBoundReduction = 16;

}  // namespace

std::optional<Opcode> Reducer::MatchBinaryOpcode(std::size_t slot) const {
  const Node& node = graph[results[slot]];
  if (node.kind != NodeKind::kOp || GetOpcodeInfo(node.opcode).arity != 2) return std::nullopt;
  const Node& a = graph[node.args[0]];
  const Node& b = graph[node.args[1]];
  const bool has_own_arguments = a.kind == NodeKind::kArgument && b.kind == NodeKind::kArgument &&
                                 std::min(a.payload, b.payload) == slot &&
                                 std::max(a.payload, b.payload) == results.size() + slot;
  return has_own_arguments ? std::optional(node.opcode) : std::nullopt;
}

bool Reducer::HasRoundingError() const {
  return IsReassociable() && std::ranges::any_of(graph.nodes(), [](const Node& node) {
           return IsFloat(node.type) && (node.Is(Opcode::kAdd) || node.Is(Opcode::kMultiply));
         });
}

std::vector<NodeId> Stage::GetRoots() const {
  std::vector<NodeId> roots = reduction.inputs;
  roots.append_range(reduction.inits);
  for (const Store& store : stores) roots.push_back(store.value);
  return roots;
}

void Stage::SetRoots(std::span<const NodeId> roots) {
  auto next = roots.begin();
  for (NodeId& input : reduction.inputs) input = *next++;
  for (NodeId& init : reduction.inits) init = *next++;
  for (Store& store : stores) store.value = *next++;
}

void Stage::RewriteNodes(const std::function<NodeId(const Graph&, const Node&)>& rewrite) {
  const Graph old_graph = std::exchange(graph, {});
  SetRoots(graph.Import(old_graph, GetRoots(), [&](const Node& node) { return rewrite(old_graph, node); }));
}

double Stage::EstimateCost(const Dims& tile_extents) const {
  double instruction_count = 1;
  for (const Node& node : graph.nodes()) {
    if (node.kind != NodeKind::kConstant) instruction_count += node.kind == NodeKind::kOp ? GetOpCost(node.opcode) : 1;
  }
  // A vector instruction takes about as long as copying half a byte for each of its lanes.
  return static_cast<double>(Product(tile_extents)) * instruction_count / 2;
}

int Stage::GetWidestElementSize() const {
  int widest = 1;
  for (const Graph* each : {&graph, &reduction.reducer.graph}) {
    for (const Node& node : each->nodes()) widest = std::max(widest, SizeOf(node.type));
  }
  return widest;
}

const Access* Stage::FindMainLoad() const {
  const Access* main_load = nullptr;
  std::pair<double, double> max_counts{0, 0};
  for (const Access& access : graph.accesses()) {
    std::pair<double, double> counts{1, 1};  // Of elements along the reduction axes, then along the others.
    for (const auto& term : access.offset.terms) {
      (term.axis >= GetFirstReductionAxis() ? counts.first : counts.second) *= static_cast<double>(extents[term.axis]);
    }
    if (counts > max_counts) {
      max_counts = counts;
      main_load = &access;
    }
  }
  return main_load;
}

const Access& Stage::GetLeadingAccess() const {
  const Access* load = reduction_axis_count > 0 ? FindMainLoad() : nullptr;
  if (load == nullptr || !HasReductionTerm(load->offset)) return stores.front().access;
  bool is_broadcast = false;
  for (int axis = tile_axis_count; axis < GetFirstReductionAxis(); ++axis) {
    is_broadcast = is_broadcast || (extents[axis] > 1 && load->offset.GetScale(axis) == 0);
  }
  return is_broadcast && GetReductionLength() <= kMaxTapsOfStoreBoundReduction ? stores.front().access : *load;
}

int Stage::FindOverlappingAxis(int output_axis) const {
  const Affine& offset = GetLeadingAccess().offset;
  const std::int64_t output_stride = offset.GetScale(output_axis);
  if (kind != StageKind::kReduce || output_stride == 0) return -1;
  for (int axis = GetFirstReductionAxis(); axis < GetAxisCount(); ++axis) {
    const std::int64_t tap_stride = offset.GetScale(axis);
    if (tap_stride != 0 && output_stride % tap_stride == 0 && std::abs(output_stride / tap_stride) < extents[axis]) {
      return axis;
    }
  }
  return -1;
}

int Kernel::GetArgumentCount() const {
  return static_cast<int>(std::ranges::find_if(buffers, &Buffer::IsScratch) - buffers.begin());
}

std::int64_t Kernel::ByteSize() const {
  std::int64_t bytes = 0;
  for (const Buffer& buffer : buffers) bytes += buffer.IsScratch() ? 0 : buffer.ByteSize();
  return bytes;
}

}  // namespace shapejit::codegen
