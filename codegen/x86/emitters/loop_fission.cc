// Loop fission. A core overlaps iterations only as far as its scheduler looks ahead, so a loop whose body is one long
// dependency chain is bound by latency. Several loops with short chains are bound by throughput.
//
// A node's height is the latency from its start to the end of the expression. The graph is cut near evenly spaced
// heights, each time where the fewest values are live. A value that crosses a cut is spilled, and a leaf is evaluated
// again. A polynomial p(x) of 18 dependent FMAs of 4 cycles, with 24 cycles for each partition, becomes:
//
//   for i in strip: slot0[i] = FMAs 1 to 6 of x[i]
//   for i in strip: slot1[i] = FMAs 7 to 12 of slot0[i] and x[i]
//   for i in strip: y[i] = FMAs 13 to 18 of slot1[i] and x[i]
#include "codegen/x86/emitters/loop_fission.h"

#include <algorithm>
#include <ranges>

#include "codegen/x86/vector/library.h"

namespace shapejit::codegen::x86 {
namespace {

// With more, the stores and reloads would cost what the cut saves.
constexpr int kMaxSpillsPerCut = 3;
constexpr std::int64_t kMinPartitionCount = 3;  // The scheduler's lookahead covers a chain of two.
constexpr std::int64_t kMaxPartitionCount = 8;  // Bounds the code size and the stack slots.
constexpr std::int64_t kFmaLatency = 4;         // In cycles, on Skylake and Zen 3.

std::int64_t GetLatency(const Node& node) {
  if (node.kind == NodeKind::kFma) return kFmaLatency;
  if (node.kind != NodeKind::kOp) return 0;
  const OpcodeInfo& info = GetOpcodeInfo(node.opcode);
  return IsFloat(node.type) ? info.float_latency : info.integer_latency;
}

// A leaf, such as a load or a constant, is as cheap to evaluate again as to reload.
bool IsLeaf(const Node& node) { return node.args[0] == kNoNode; }

// Returns the latency from the start of each node to the last result.
Dims ComputeHeights(const Graph& graph) {
  Dims heights(graph.nodes().size());
  for (auto id = static_cast<NodeId>(heights.size()) - 1; id >= 0; --id) {
    heights[id] += GetLatency(graph[id]);
    for (const NodeId arg : graph[id].args) {
      if (arg != kNoNode) heights[arg] = std::max(heights[arg], heights[id]);
    }
  }
  return heights;
}

// Returns the heights of the cuts in ascending order. Each is within a third of the spacing from its even position.
Dims ChooseCutHeights(const Graph& graph, const Dims& heights, std::int64_t partition_count) {
  Dims last_uses = heights;
  for (NodeId id = 0; id < std::ssize(heights); ++id) {
    for (const NodeId arg : graph[id].args) {
      if (arg != kNoNode && !IsLeaf(graph[arg])) last_uses[arg] = std::min(last_uses[arg], heights[id]);
    }
  }
  const std::int64_t spacing = std::ranges::max(heights) / partition_count;
  Dims cuts;
  for (std::int64_t even_cut = spacing; std::ssize(cuts) + 1 < partition_count; even_cut += spacing) {
    const auto cost = [&](std::int64_t cut) {
      int live_count = 0;
      for (std::size_t id = 0; id < heights.size(); ++id)
        live_count += last_uses[id] <= cut && cut < heights[id] ? 1 : 0;
      return std::pair(live_count, std::abs(cut - even_cut));
    };
    cuts.push_back(
        std::ranges::min(std::views::iota(even_cut - (spacing / 3), even_cut + (spacing / 3) + 1), {}, cost));
  }
  return cuts;
}

}  // namespace

LoopFission PlanLoopFission(const Stage& stage, std::int64_t fission_latency_cycles) {
  const Graph& graph = stage.graph;
  const auto node_count = static_cast<NodeId>(graph.nodes().size());
  const Dims heights = ComputeHeights(graph);
  const std::int64_t critical_path = std::ranges::max(heights);
  const std::int64_t partition_count = std::min(critical_path / fission_latency_cycles, kMaxPartitionCount);
  // A library call or a load at a dynamic offset has no known latency.
  const auto is_opaque = [](const Node& node) {
    return node.kind == NodeKind::kOp ? FindLibraryFunction(node.opcode, node.type).has_value()
                                      : node.kind == NodeKind::kLoad && !IsLeaf(node);
  };
  // An expression with more instructions than cycles on its critical path is already bound by throughput.
  if (partition_count < kMinPartitionCount || std::ranges::count_if(graph.nodes(), GetLatency) > critical_path ||
      std::ranges::any_of(graph.nodes(), is_opaque))
    return {};

  const Dims cuts = ChooseCutHeights(graph, heights, partition_count);
  // used[p][id]: partition p reads node `id`. Nodes are visited after their users.
  std::vector<std::vector<bool>> used(partition_count, std::vector<bool>(node_count));
  for (const Store& store : stage.stores) used.back()[store.value] = true;
  LoopFission fission{std::vector<LoopFission::Partition>(partition_count)};
  for (NodeId id = node_count - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const std::int64_t owner = cuts.end() - std::ranges::lower_bound(cuts, heights[id]);
    bool is_spilled = false;
    for (std::int64_t partition = 0; partition < partition_count; ++partition) {
      if (!used[partition][id] || (!IsLeaf(node) && partition == owner)) continue;
      if (IsLeaf(node)) {
        fission.partitions[partition].nodes.push_back(id);
      } else {
        fission.partitions[partition].live_in.push_back({id, fission.slot_count});
        is_spilled = true;
      }
    }
    if (IsLeaf(node)) continue;
    // A stack slot holds a vector register, and a pred may be in a mask register.
    if (is_spilled && node.type == Type::kPred) return {};
    if (is_spilled) fission.partitions[owner].live_out.push_back({id, fission.slot_count++});
    fission.partitions[owner].nodes.push_back(id);
    for (const NodeId arg : node.args) {
      if (arg != kNoNode) used[owner][arg] = true;
    }
  }
  for (LoopFission::Partition& partition : fission.partitions) std::ranges::reverse(partition.nodes);
  fission.partitions.back().is_last = true;
  return fission.slot_count > kMaxSpillsPerCut * (partition_count - 1) ? LoopFission() : fission;
}

}  // namespace shapejit::codegen::x86
