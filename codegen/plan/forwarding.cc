#include "codegen/plan/forwarding.h"

#include <algorithm>
#include <ranges>

#include "codegen/kernel/rewrite.h"

namespace shapejit::codegen {
namespace {

// Bounds the code of the fused stage.
constexpr std::size_t kMaxEpilogueNodes = 600;

// Returns `map` over the axes of `reduce`, if it has one position for each output and loads the results only there.
std::optional<Stage> AlignEpilogue(const Stage& reduce, const Stage& map) {
  const auto find_store = [&](const Access& load) {
    return std::ranges::find(reduce.stores, load.buffer, [](const Store& store) { return store.access.buffer; });
  };
  const auto first = std::ranges::find_if(map.graph.accesses(),
                                          [&](const Access& load) { return find_store(load) != reduce.stores.end(); });
  if (map.kind != StageKind::kMap || !map.bounds.empty() || first == map.graph.accesses().end() ||
      map.GetAxisCount() != reduce.GetFirstReductionAxis() || std::ssize(first->offset.terms) != map.GetAxisCount()) {
    return std::nullopt;
  }
  const std::optional<Index> axes =
      MatchAxes(first->offset, map.extents, find_store(*first)->access.offset, reduce.extents);
  if (!axes) return std::nullopt;
  Stage aligned = Remap(map, {*axes, reduce.extents, 0});
  for (const Node& node : aligned.graph.nodes()) {
    if (node.kind != NodeKind::kLoad) continue;
    const Access& load = aligned.graph.access(node);
    const auto store = find_store(load);
    if (store != reduce.stores.end() && (node.args[0] != kNoNode || load.offset != store->access.offset))
      return std::nullopt;
  }
  return aligned;
}

}  // namespace

std::optional<Index> MatchAxes(const Affine& from, const Dims& from_extents, const Affine& to, const Dims& to_extents) {
  Index axes(from_extents.size());
  for (const auto& [axis, scale] : from.terms) {
    const auto counterpart = std::ranges::find_if(to.terms, [&](const Affine::Term& term) {
      return term.scale == scale && to_extents[term.axis] == from_extents[axis];
    });
    if (counterpart == to.terms.end()) return std::nullopt;
    axes[axis] = Affine::Axis(counterpart->axis);
  }
  return from.Substitute(axes) == to ? std::optional(axes) : std::nullopt;
}

void FuseEpilogues(Pipeline& pipeline, ReadyList& ready_list, int step, std::span<const int> candidates) {
  Stage& reduce = pipeline.steps[step].stage;
  if (reduce.kind != StageKind::kReduce || !reduce.bounds.empty()) return;
  std::vector<int> fused_steps{step};
  for (const int candidate : candidates) {
    const Stage& map = pipeline.steps[candidate].stage;
    if (!ready_list.IsReady(candidate) || reduce.graph.nodes().size() + map.graph.nodes().size() > kMaxEpilogueNodes)
      continue;
    const std::optional<Stage> aligned = AlignEpilogue(reduce, map);
    if (!aligned) continue;
    const std::vector<NodeId> values = reduce.graph.Import(aligned->graph, aligned->GetRoots(), [&](const Node& node) {
      for (const Store& store : reduce.stores) {
        if (node.kind == NodeKind::kLoad && aligned->graph.access(node).buffer == store.access.buffer)
          return store.value;
      }
      return kNoNode;
    });
    for (const auto& [store, value] : std::views::zip(aligned->stores, values))
      reduce.stores.push_back({store.access, value});
    ready_list.SetScheduled(candidate, true);
    fused_steps.push_back(candidate);
  }
  if (fused_steps.size() > 1)
    std::erase_if(reduce.stores,
                  [&](const Store& store) { return pipeline.IsUsedOnlyBy(store.access.buffer, fused_steps); });
}

}  // namespace shapejit::codegen
