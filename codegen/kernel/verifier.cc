#include "codegen/kernel/verifier.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ranges>

#include "codegen/kernel/rewrite.h"
#include "codegen/kernel/scalar.h"
#include "support/error.h"

namespace shapejit::codegen {
namespace {

std::atomic<bool>& GetEnabledFlag() {
  static std::atomic<bool> is_enabled = [] {
    const char* value = std::getenv("SHAPEJIT_VERIFY");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return is_enabled;
}

class Verifier {
 public:
  explicit Verifier(std::string_view pass) : pass_(pass) {}

  void CheckStage(const Stage& stage) const {
    const int max_reduction_axes = stage.kind == StageKind::kMap    ? 0
                                   : stage.kind == StageKind::kScan ? 1
                                                                    : stage.GetAxisCount() - stage.tile_axis_count;
    Require(stage.reduction_axis_count >= 0 && stage.reduction_axis_count <= max_reduction_axes,
            "a stage has {} reduction axes, but its kind and {} axes allow {}", stage.reduction_axis_count,
            stage.GetAxisCount(), max_reduction_axes);
    for (const std::int64_t extent : stage.extents) Require(extent > 0, "an axis has the extent {}", extent);
    Require(!stage.stores.empty(), "a stage has no store");
    for (const NodeId root : stage.GetRoots()) CheckNodeId(root, std::ssize(stage.graph.nodes()));

    const Reduction& reduction = stage.reduction;
    CheckNodeOrder(stage.graph);
    CheckNodeOrder(reduction.reducer.graph);
    std::vector<Type> result_types;
    if (stage.kind != StageKind::kMap) result_types = CheckReduction(stage);
    CheckGraph(stage.graph, result_types);
    Require(stage.kind != StageKind::kMap || (reduction.inputs.empty() && reduction.inits.empty()),
            "a map has a reduction");
    Require(stage.kind == StageKind::kReduce || reduction.bounds.empty(), "only a reduce may skip elements");

    for (const BoundsCheck* check : CollectBoundsChecks(stage)) CheckAffine(check->index, stage.GetAxisCount());
    for (const Node& node : stage.graph.nodes()) {
      if (node.kind == NodeKind::kIndex) CheckAffine(stage.graph.index(node), stage.GetAxisCount());
    }
    for (const Access& load : stage.graph.accesses()) CheckAffine(load.offset, stage.GetAxisCount());
    for (const Store& store : stage.stores) CheckStore(stage, store);
  }

  void CheckAccesses(const Stage& stage, std::span<const Buffer> buffers) const {
    const bool has_bounds = !stage.bounds.empty() || !stage.reduction.bounds.empty();
    const auto check_access = [&](const Access& access, Type type, bool is_conditional) {
      Require(access.buffer >= 0 && access.buffer < std::ssize(buffers), "there is no buffer b{}", access.buffer);
      const Buffer& buffer = buffers[access.buffer];
      Require(buffer.type == type, "b{} holds {}, but is accessed as {}", access.buffer, NameOf(buffer.type),
              NameOf(type));
      if (is_conditional) return;
      const Interval offsets = access.offset.ComputeBounds(stage.extents);
      Require(offsets.low >= buffer.offsets.low && offsets.high <= buffer.offsets.high,
              "an access of b{} covers the offsets {} to {}, but only {} to {} exist", access.buffer, offsets.low,
              offsets.high, buffer.offsets.low, buffer.offsets.high);
    };
    for (const Node& node : stage.graph.nodes()) {
      if (node.kind != NodeKind::kLoad) continue;
      const Access& load = stage.graph.access(node);
      check_access(load, node.type, has_bounds || !load.guards.empty() || node.args[0] != kNoNode);
    }
    for (const Store& store : stage.stores) {
      check_access(store.access, stage.graph.GetType(store.value), !stage.bounds.empty());
      Require(buffers[store.access.buffer].written, "b{} is stored to, but is read-only", store.access.buffer);
    }
  }

  void CheckKernel(const Kernel& kernel) const {
    Require(std::ranges::is_sorted(kernel.buffers, {}, &Buffer::IsScratch), "an argument follows a scratch buffer");
    // The first and the last stage that access each buffer.
    std::vector<Interval> lifetimes(kernel.buffers.size(), {INT64_MAX, -1});
    for (const auto& [index, stage] : std::views::enumerate(kernel.stages)) {
      CheckStage(stage);
      CheckAccesses(stage, kernel.buffers);
      Require(stage.tile_axis_count == std::ssize(kernel.tiles) &&
                  std::ranges::equal(stage.extents | std::views::take(stage.tile_axis_count), kernel.tiles),
              "stage {} does not start with the kernel's tile axes", index);
      for (const Access& load : stage.graph.accesses()) {
        Require(!kernel.buffers[load.buffer].written || lifetimes[load.buffer].low < index,
                "stage {} loads b{} before any stage has stored it", index, load.buffer);
      }
      ForEachAccess(stage, [&](const Access& access) {
        Require(access.index.empty(), "an access of b{} still has its index by dimension", access.buffer);
        lifetimes[access.buffer] = {std::min<std::int64_t>(lifetimes[access.buffer].low, index), index};
      });
    }
    CheckScratch(kernel, lifetimes);
    if (kernel.IsRowKernel()) CheckRows(kernel);
  }

 private:
  template <typename... Args>
  void Require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (condition) return;
    ThrowError(ErrorCode::kInternal, "invalid kernel IR after {}: {}", pass_,
               fmt::vformat(format, fmt::make_format_args(args...)));
  }

  void CheckNodeId(NodeId id, std::int64_t limit) const {
    Require(id >= 0 && id < limit, "%{} is used where only {} nodes are defined", id, limit);
  }

  void CheckAffine(const Affine& affine, int axis_count) const {
    int previous_axis = -1;
    for (const auto& [axis, scale] : affine.terms) {
      Require(axis > previous_axis && axis < axis_count && scale != 0,
              "the term {} * i{} is zero, out of order, or not one of the {} axes", scale, axis, axis_count);
      previous_axis = axis;
    }
  }

  // The other checks follow arguments, so this one goes first.
  void CheckNodeOrder(const Graph& graph) const {
    for (const auto& [id, node] : std::views::enumerate(graph.nodes())) {
      for (const NodeId arg : node.args) {
        if (arg != kNoNode) CheckNodeId(arg, id);
      }
    }
  }

  void CheckGraph(const Graph& graph, std::span<const Type> argument_types) const {
    for (const auto& [id, node] : std::views::enumerate(graph.nodes())) {
      if (node.kind == NodeKind::kOp) CheckOp(graph, node, id);
      if (node.kind == NodeKind::kFma) {
        const auto has_node_type = [&](NodeId arg) { return arg != kNoNode && graph.GetType(arg) == node.type; };
        Require(IsFloat(node.type) && !IsHalf(node.type) && std::ranges::all_of(node.args, has_node_type),
                "%{}: fma takes three arguments of f32 or three of f64", id);
      }
      if (node.kind == NodeKind::kArgument) {
        Require(node.payload < argument_types.size() && argument_types[node.payload] == node.type,
                "%{} is argument {} as {}, which does not exist", id, node.payload, NameOf(node.type));
      }
      if (node.kind == NodeKind::kLoad && node.args[0] != kNoNode) {
        Require(graph.GetType(node.args[0]) == Type::kS64, "the computed offset of %{} is not s64", id);
      }
    }
  }

  void CheckOp(const Graph& graph, const Node& node, std::int64_t id) const {
    const OpcodeInfo& info = GetOpcodeInfo(node.opcode);
    Require(std::ranges::count(node.args, kNoNode) == std::ssize(node.args) - info.arity, "%{}: {} takes {} arguments",
            id, info.name, info.arity);
    const Type operand_type = graph.GetType(node.args[info.arity - 1]);
    for (int i = 0; i < info.arity; ++i) {
      const Type expected = node.opcode == Opcode::kSelect && i == 0 ? Type::kPred : operand_type;
      Require(graph.GetType(node.args[i]) == expected, "%{}: argument {} of {} is {}; expected {}", id, i, info.name,
              NameOf(graph.GetType(node.args[i])), NameOf(expected));
    }
    Require(IsDefinedFor(node.opcode, operand_type, node.type), "%{}: there is no {} from {} to {}", id, info.name,
            NameOf(operand_type), NameOf(node.type));
  }

  // Whether the roots need a node for which `predicate` is true.
  static bool DependsOn(const Graph& graph, std::span<const NodeId> roots, auto predicate) {
    return std::ranges::any_of(std::views::zip(graph.FindLiveNodes(roots), graph.nodes()),
                               [&](const auto& pair) { return std::get<0>(pair) && predicate(std::get<1>(pair)); });
  }

  static bool DependsOnReductionAxis(const Stage& stage, std::span<const NodeId> roots) {
    return DependsOn(stage.graph, roots, [&](const Node& node) {
      if (node.kind == NodeKind::kLoad) return stage.HasReductionTerm(stage.graph.access(node).offset);
      return (node.kind == NodeKind::kIndex || node.kind == NodeKind::kBoundsCheck) &&
             stage.HasReductionTerm(stage.graph.index(node));
    });
  }

  // Returns the types of the accumulators.
  std::vector<Type> CheckReduction(const Stage& stage) const {
    const Reduction& reduction = stage.reduction;
    const Reducer& reducer = reduction.reducer;
    const auto get_types = [](const Graph& graph, std::span<const NodeId> nodes) {
      return nodes | std::views::transform([&](NodeId id) { return graph.GetType(id); }) |
             std::ranges::to<std::vector>();
    };
    for (const NodeId result : reducer.results) CheckNodeId(result, std::ssize(reducer.graph.nodes()));
    const std::vector<Type> result_types = get_types(reducer.graph, reducer.results);
    const std::vector<Type> input_types = get_types(stage.graph, reduction.inputs);
    std::vector<Type> argument_types = result_types;
    argument_types.append_range(input_types);
    CheckGraph(reducer.graph, argument_types);
    Require(!result_types.empty() && reducer.graph.accesses().empty(), "a reducer has no result, or has a load");

    if (reducer.IsReassociable()) {
      Require(reducer.identity.size() == result_types.size() && input_types == result_types,
              "a reassociable reducer needs one identity and one input of each accumulator's type");
    }
    Require(
        reduction.inits.empty() ? reducer.IsReassociable() : get_types(stage.graph, reduction.inits) == result_types,
        "a reduction has {} inits that do not match its {} accumulators", reduction.inits.size(), result_types.size());
    const auto is_argument = [](const Node& node) { return node.kind == NodeKind::kArgument; };
    Require(
        !DependsOn(stage.graph, reduction.inputs, is_argument) && !DependsOn(stage.graph, reduction.inits, is_argument),
        "a reduction depends on its own result");
    Require(!DependsOnReductionAxis(stage, reduction.inits), "an init depends on a reduction axis");
    return result_types;
  }

  void CheckStore(const Stage& stage, const Store& store) const {
    const Access& access = store.access;
    CheckAffine(access.offset, stage.GetAxisCount());
    Require(access.guards.empty(), "the store to b{} has a guard", access.buffer);
    Require(!std::ranges::contains(stage.graph.accesses(), access.buffer, &Access::buffer),
            "a stage both loads and stores b{}", access.buffer);
    const bool is_reduce = stage.kind == StageKind::kReduce;
    Require(!is_reduce || (!stage.HasReductionTerm(access.offset) && !DependsOnReductionAxis(stage, {&store.value, 1})),
            "the store to b{} depends on a reduction axis", access.buffer);
    const int end_axis = is_reduce ? stage.GetFirstReductionAxis() : stage.GetAxisCount();
    for (int axis = stage.tile_axis_count; axis < end_axis; ++axis) {
      Require(stage.extents[axis] == 1 || access.offset.GetScale(axis) != 0,
              "the store to b{} writes one element at every index of i{}", access.buffer, axis);
    }
  }

  void CheckRows(const Kernel& kernel) const {
    const int tile_axis_count = static_cast<int>(kernel.tiles.size());
    const bool has_row_axis = kernel.rows_per_tile > 1;
    for (const auto& [index, stage] : std::views::enumerate(kernel.stages)) {
      const bool is_column_stage = index + kernel.column_stage_count >= std::ssize(kernel.stages);
      const int row_axis = is_column_stage ? stage.GetAxisCount() - 1 : tile_axis_count;
      const bool reduces_correct_axes = is_column_stage
                                            ? has_row_axis && stage.reduction_axis_count == 1
                                            : stage.GetFirstReductionAxis() == tile_axis_count + (has_row_axis ? 1 : 0);
      Require(stage.kind == StageKind::kMap ? !is_column_stage
                                            : stage.kind == StageKind::kReduce &&
                                                  stage.reduction.reducer.IsReassociable() && reduces_correct_axes,
              "stage {} of a row kernel is neither a map nor a reassociable reduction of rows or columns", index);
      Require(!has_row_axis || (row_axis < stage.GetAxisCount() && stage.extents[row_axis] == kernel.rows_per_tile),
              "stage {} has no axis for the {} rows of a tile", index, kernel.rows_per_tile);
      ForEachAccess(stage, [&](const Access& access) {
        Require(!kernel.buffers[access.buffer].IsScratch() ||
                    access.offset == (has_row_axis ? Affine::Axis(row_axis) : Affine()),
                "stage {} of a row kernel accesses scratch b{} other than by row", index, access.buffer);
      });
      for (const Access& load : stage.graph.accesses()) {
        Require(kernel.buffers[load.buffer].IsScratch() || !kernel.buffers[load.buffer].written,
                "stage {} of a row kernel loads its own result b{}", index, load.buffer);
      }
    }
  }

  void CheckScratch(const Kernel& kernel, std::span<const Interval> lifetimes) const {
    for (std::size_t i = kernel.GetArgumentCount(); i < kernel.buffers.size(); ++i) {
      const Buffer& buffer = kernel.buffers[i];
      Require(buffer.scratch_offset % kScratchAlignment == 0 &&
                  buffer.scratch_offset + buffer.ByteSize() <= kernel.scratch_bytes,
              "b{} has {} bytes at offset {}, which is misaligned or exceeds the scratch of {} bytes", i,
              buffer.ByteSize(), buffer.scratch_offset, kernel.scratch_bytes);
      for (std::size_t j = kernel.GetArgumentCount(); j < i; ++j) {
        const Buffer& other = kernel.buffers[j];
        const bool are_live_together = lifetimes[i].low <= lifetimes[j].high && lifetimes[j].low <= lifetimes[i].high;
        const bool overlap = buffer.scratch_offset < other.scratch_offset + other.ByteSize() &&
                             other.scratch_offset < buffer.scratch_offset + buffer.ByteSize();
        Require(!are_live_together || !overlap, "b{} and b{} overlap in scratch while both are live", j, i);
      }
    }
  }

  std::string_view pass_;
};

}  // namespace

bool IsVerifierEnabled() { return GetEnabledFlag().load(std::memory_order_relaxed); }
void EnableVerifier() { GetEnabledFlag() = true; }

void VerifyStage(const Stage& stage, std::string_view pass) { Verifier(pass).CheckStage(stage); }

void VerifyStage(const Stage& stage, std::span<const Buffer> buffers, std::string_view pass) {
  VerifyStage(stage, pass);
  Verifier(pass).CheckAccesses(stage, buffers);
}

void VerifyKernel(const Kernel& kernel, std::string_view pass) { Verifier(pass).CheckKernel(kernel); }

}  // namespace shapejit::codegen
