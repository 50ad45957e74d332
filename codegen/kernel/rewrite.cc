#include "codegen/kernel/rewrite.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

namespace shapejit::codegen {
namespace {

// Rows of overlapping windows that are this many elements apart fill several vectors each, so merging them gains
// nothing.
constexpr std::int64_t kMinUnmergedRowLength = 128;

using BoundsCheckEdit = std::function<void(BoundsCheck&)>;

class Remapper {
 public:
  Remapper(const AxisSubstitution& axes, const AccessEdit& edit, const BoundsCheckEdit& edit_check)
      : axes_(axes), edit_(edit), edit_check_(edit_check) {}

  Stage Apply(const Stage& old) {
    stage_.kind = old.kind;
    stage_.extents = axes_.extents;
    stage_.tile_axis_count = old.tile_axis_count;
    stage_.reduction_axis_count = axes_.reduction_axis_count;
    stage_.bounds = SubstituteAndFold(old.bounds);
    stage_.reduction.reducer = old.reduction.reducer;
    stage_.reduction.bounds = SubstituteAndFold(old.reduction.bounds);

    std::vector<NodeId> roots =
        stage_.graph.Import(old.graph, old.GetRoots(), [&](const Node& node) { return RewriteNode(old.graph, node); });
    // A select whose condition was folded leaves its other operand dead.
    if (std::ranges::contains(stage_.graph.FindLiveNodes(roots), false)) {
      const Graph with_dead_nodes = std::exchange(stage_.graph, {});
      roots = stage_.graph.Import(with_dead_nodes, roots);
    }
    stage_.reduction.inputs = old.reduction.inputs;
    stage_.reduction.inits = old.reduction.inits;
    for (const Store& store : old.stores) stage_.stores.push_back({Substitute(store.access)});
    stage_.SetRoots(roots);
    return std::move(stage_);
  }

 private:
  BoundsCheck Substitute(BoundsCheck check) const {
    if (edit_check_) edit_check_(check);
    return {check.index.Substitute(axes_.old_axes), check.limit};
  }

  CheckResult EvaluateCheck(const BoundsCheck& check) const {
    if (std::ranges::contains(stage_.bounds, check)) return CheckResult::kAlways;
    return check.EvaluateCheck(check.index.ComputeBounds(axes_.extents));
  }

  std::vector<BoundsCheck> SubstituteAndFold(const std::vector<BoundsCheck>& checks) const {
    std::vector<BoundsCheck> kept;
    for (const BoundsCheck& old : checks) {
      BoundsCheck check = Substitute(old);
      if (EvaluateCheck(check) != CheckResult::kAlways && !std::ranges::contains(kept, check))
        kept.push_back(std::move(check));
    }
    return kept;
  }

  Access Substitute(const Access& old) const {
    Access access{old.buffer, old.offset.Substitute(axes_.old_axes), SubstituteAndFold(old.guards), {}};
    access.index.reserve(old.index.size());
    for (const Affine& index : old.index) access.index.push_back(index.Substitute(axes_.old_axes));
    if (edit_) edit_(access);
    return access;
  }

  NodeId RewriteNode(const Graph& old, const Node& node) {
    Graph& graph = stage_.graph;
    if (node.kind == NodeKind::kIndex) return graph.IndexValue(node.type, old.index(node).Substitute(axes_.old_axes));
    if (node.kind == NodeKind::kBoundsCheck) {
      const BoundsCheck check = Substitute(old.bounds_check(node));
      const CheckResult result = EvaluateCheck(check);
      return result == CheckResult::kSometimes ? graph.InBounds(check)
                                               : graph.Constant(Type::kPred, result == CheckResult::kAlways);
    }
    if (node.kind != NodeKind::kLoad) return kNoNode;
    const Access access = Substitute(old.access(node));
    if (std::ranges::any_of(access.guards,
                            [&](const BoundsCheck& guard) { return EvaluateCheck(guard) == CheckResult::kNever; })) {
      return graph.Constant(node.type, 0);
    }
    return graph.Load(node.type, access, node.args[0]);
  }

  const AxisSubstitution& axes_;
  const AccessEdit& edit_;
  const BoundsCheckEdit& edit_check_;
  Stage stage_;
};

void ClearIndex(Access& access) { access.index.clear(); }

// Rewrites a check of `outer` alone in terms of the merged axis: row < 3 becomes row * n + i < 3 * n.
void ExtendCheckToInnerAxis(BoundsCheck& check, int outer, int inner, std::int64_t inner_extent) {
  const std::int64_t scale = check.index.GetScale(outer);
  if (std::abs(scale) != 1 || check.index.GetScale(inner) != 0) return;
  check.index = check.index * inner_extent + Affine::Axis(inner, scale) + (scale < 0 ? inner_extent - 1 : 0);
  check.limit *= inner_extent;
}

// `merges_with_next` has the merges of the axes edit_check `outer`.
bool CanMerge(const Stage& stage, int outer, const std::vector<bool>& merges_with_next) {
  const int inner = outer + 1;
  const std::int64_t extent = stage.extents[inner];
  const auto is_contiguous = [&](const Affine& affine) {
    return affine.GetScale(outer) == affine.GetScale(inner) * extent;
  };
  const auto is_access_contiguous = [&](const Access& access) { return is_contiguous(access.offset); };
  const auto is_index_contiguous = [&](const Node& node) {
    return node.kind != NodeKind::kIndex || is_contiguous(stage.graph.index(node));
  };
  const auto is_check_contiguous = [&](const BoundsCheck* check) {
    const Affine& index = check->index;
    // Extending a check scales its other terms, so it can be done only once.
    const bool is_already_extended = std::ranges::any_of(index.terms, [&](const Affine::Term& term) {
      return merges_with_next[term.axis] && index.GetScale(term.axis + 1) == 0;
    });
    return is_contiguous(index) ||
           (!is_already_extended && std::abs(index.GetScale(outer)) == 1 && index.GetScale(inner) == 0);
  };
  return std::ranges::all_of(stage.graph.accesses(), is_access_contiguous) &&
         std::ranges::all_of(stage.stores, is_access_contiguous, &Store::access) &&
         std::ranges::all_of(stage.graph.nodes(), is_index_contiguous) &&
         std::ranges::all_of(CollectBoundsChecks(stage), is_check_contiguous);
}

// Merges each run of axes that `merges_with_next` links.
Stage MergeAxes(const Stage& stage, const std::vector<bool>& merges_with_next) {
  AxisSubstitution axes;
  std::int64_t extent = 1;
  for (int axis = 0; axis < stage.GetAxisCount(); ++axis) {
    extent *= stage.extents[axis];
    axes.old_axes.push_back(merges_with_next[axis] ? Affine() : Affine::Axis(static_cast<int>(axes.extents.size())));
    if (merges_with_next[axis]) continue;
    axes.extents.push_back(std::exchange(extent, 1));
    axes.reduction_axis_count += axis >= stage.GetFirstReductionAxis() ? 1 : 0;
  }
  const BoundsCheckEdit extend_check = [&](BoundsCheck& check) {
    for (int axis = 0; axis < stage.GetAxisCount(); ++axis) {
      if (merges_with_next[axis]) ExtendCheckToInnerAxis(check, axis, axis + 1, stage.extents[axis + 1]);
    }
  };
  return Remapper(axes, {}, extend_check).Apply(stage);
}

}  // namespace

Stage Remap(const Stage& stage, const AxisSubstitution& axes, const AccessEdit& edit) {
  return Remapper(axes, edit, {}).Apply(stage);
}

Stage Simplify(const Stage& stage, const AccessEdit& edit) {
  return Remap(stage, {MakeIdentityIndex(stage.extents.size()), stage.extents, stage.reduction_axis_count}, edit);
}

Stage SplitAxis(const Stage& stage, int axis, std::int64_t length) {
  const bool is_reduction_axis = axis >= stage.GetFirstReductionAxis();
  AxisSubstitution axes{{}, stage.extents, stage.reduction_axis_count + (is_reduction_axis ? 1 : 0)};
  for (int old = 0; old < stage.GetAxisCount(); ++old)
    axes.old_axes.push_back(Affine::Axis(old < axis ? old : old + 1));
  axes.old_axes[axis].AddScaled(Affine::Axis(axis), length);
  axes.extents[axis] = CeilDiv(stage.extents[axis], length);
  axes.extents.insert(axes.extents.begin() + axis + 1, length);
  Stage split = Remap(stage, axes);
  if (stage.extents[axis] % length != 0) {
    auto& bounds = is_reduction_axis && stage.kind == StageKind::kReduce ? split.reduction.bounds : split.bounds;
    bounds.push_back({axes.old_axes[axis], stage.extents[axis]});
  }
  return split;
}

std::vector<int> SortAxesByStride(const Stage& stage, int first, int end) {
  const Affine& leading = stage.GetLeadingAccess().offset;
  const Affine& stored = stage.stores.front().access.offset;
  const auto strides = [&](int axis) {
    // An axis that the leading access ignores goes outermost.
    const std::int64_t stride = std::abs(leading.GetScale(axis));
    return std::pair(stride == 0 ? INT64_MAX : stride, std::abs(stored.GetScale(axis)));
  };
  std::vector<int> order(std::from_range, std::views::iota(first, end));
  std::ranges::stable_sort(order, std::greater<>(), strides);
  return order;
}

namespace {

Stage SortAxes(const Stage& stage, int first_axis) {
  const int first_reduction_axis = stage.GetFirstReductionAxis();
  std::vector<int> order = SortAxesByStride(stage, first_axis, first_reduction_axis);
  std::vector<int> reduction_order = SortAxesByStride(stage, first_reduction_axis, stage.GetAxisCount());
  if (!stage.reduction.reducer.IsReassociable()) std::ranges::sort(reduction_order);
  order.append_range(reduction_order);

  AxisSubstitution axes{MakeIdentityIndex(first_axis), Dims(stage.extents.begin(), stage.extents.begin() + first_axis),
                        0};
  axes.old_axes.resize(stage.extents.size());
  for (const int axis : order) {
    if (stage.extents[axis] == 1) continue;
    axes.old_axes[axis] = Affine::Axis(static_cast<int>(axes.extents.size()));
    axes.extents.push_back(stage.extents[axis]);
    axes.reduction_axis_count += axis >= first_reduction_axis ? 1 : 0;
  }
  return Remap(stage, axes, ClearIndex);
}

// Merges the axes that are contiguous in all of `stages`, which have equal extents.
void MergeCommonAxes(std::span<Stage* const> stages, int first_axis) {
  std::vector<bool> merges_with_next(stages[0]->extents.size());
  for (int axis = first_axis; axis + 1 < stages[0]->GetAxisCount(); ++axis) {
    merges_with_next[axis] = std::ranges::all_of(stages, [&](const Stage* stage) {
      // Long rows of overlapping windows stay apart, so that a back end can take several at once and share their taps.
      const bool shares_taps = axis < stage->GetFirstReductionAxis() && stage->FindOverlappingAxis(axis) >= 0 &&
                               std::abs(stage->GetLeadingAccess().offset.GetScale(axis)) >= kMinUnmergedRowLength;
      return !shares_taps && axis + 1 != stage->GetFirstReductionAxis() && CanMerge(*stage, axis, merges_with_next);
    });
  }
  if (!std::ranges::contains(merges_with_next, true)) return;
  for (Stage* stage : stages) *stage = MergeAxes(*stage, merges_with_next);
}

}  // namespace

Stage Canonicalize(const Stage& stage, int first_axis) {
  Stage sorted = SortAxes(stage, first_axis);
  MergeCommonAxes(std::array{&sorted}, first_axis);
  return sorted;
}

void CanonicalizeTogether(std::span<Stage> stages, int first_axis) {
  std::map<Dims, std::vector<Stage*>> by_extents;
  for (Stage& stage : stages) {
    stage = SortAxes(stage, first_axis);
    by_extents[stage.extents].push_back(&stage);
  }
  for (const auto& equal_stages : std::views::values(by_extents)) MergeCommonAxes(equal_stages, first_axis);
}

std::vector<const BoundsCheck*> CollectBoundsChecks(const Stage& stage) {
  std::vector<const BoundsCheck*> checks;
  const auto add = [&](const BoundsCheck& check) {
    if (std::ranges::none_of(checks, [&](const BoundsCheck* seen) { return *seen == check; })) checks.push_back(&check);
  };
  std::ranges::for_each(stage.bounds, add);
  std::ranges::for_each(stage.reduction.bounds, add);
  for (const Access& access : stage.graph.accesses()) std::ranges::for_each(access.guards, add);
  for (const Node& node : stage.graph.nodes()) {
    if (node.kind == NodeKind::kBoundsCheck) add(stage.graph.bounds_check(node));
  }
  return checks;
}

}  // namespace shapejit::codegen
