#include "codegen/plan/transpose_staging.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "codegen/kernel/rewrite.h"

namespace shapejit::codegen {
namespace {

// With fewer rows or columns than this, the lines of one column stay in cache despite their conflicts.
constexpr std::int64_t kMinConflictingExtent = 64;

// Returns the load of a transpose whose rows conflict in both the input and the output, or null. The back end avoids a
// conflict on one side by the shape of its register tile.
const Node* FindConflictingLoad(const Pipeline& pipeline, const Stage& stage, const Machine& machine) {
  if (stage.kind != StageKind::kMap || stage.extents.empty() || !stage.bounds.empty()) return nullptr;
  const auto conflicts = [&](const Access& access, int axis) {
    const std::int64_t stride = access.offset.GetScale(axis) * SizeOf(pipeline.arrays[access.buffer].type);
    return stage.extents[axis] >= kMinConflictingExtent && stride % machine.cache_conflict_stride == 0;
  };
  const int output_minor_axis = SortAxesByStride(stage, 0, stage.GetAxisCount()).back();
  const auto found = std::ranges::find_if(stage.graph.nodes(), [&](const Node& node) {
    if (node.kind != NodeKind::kLoad || node.args[0] != kNoNode) return false;
    const Access& load = stage.graph.access(node);
    const bool is_large_permutation = load.guards.empty() && load.offset.terms.size() == stage.extents.size() &&
                                      pipeline.arrays[load.buffer].ByteSize() > machine.serial_bytes;
    const bool input_conflicts =
        std::abs(load.offset.GetScale(output_minor_axis)) > 1 && conflicts(load, output_minor_axis);
    return is_large_permutation && input_conflicts &&
           std::ranges::any_of(load.offset.terms, [&](const Affine::Term& term) {
             return std::abs(term.scale) == 1 && conflicts(stage.stores[0].access, term.axis);
           });
  });
  return found == stage.graph.nodes().end() ? nullptr : &*found;
}

}  // namespace

void StageConflictingTransposes(Pipeline& pipeline, const PlanOptions& options) {
  if (options.machine.cache_conflict_stride == 0) return;
  for (Step& step : std::exchange(pipeline.steps, {})) {
    Stage& stage = step.stage;
    if (const Node* found = FindConflictingLoad(pipeline, stage, options.machine)) {
      const Node load = *found;
      const Access& source = stage.graph.access(load);
      const Dims strides(std::from_range, source.offset.terms | std::views::transform(&Affine::Term::scale));
      const int array = pipeline.AddArray(load.type, stage.extents, ir::SortDimsByStride(strides));
      const Access staged = pipeline.MakeAccess(array, MakeIdentityIndex(strides.size()));
      Stage copy{.extents = stage.extents};
      copy.stores.push_back({staged, copy.graph.Load(load.type, source)});
      pipeline.steps.push_back({std::move(copy), step.source});
      stage.RewriteNodes(
          [&](const Graph&, const Node& node) { return node == load ? stage.graph.Load(node.type, staged) : kNoNode; });
    }
    pipeline.steps.push_back(std::move(step));
  }
}

}  // namespace shapejit::codegen
