#include "codegen/plan/dead_stores.h"

#include <ranges>

#include "codegen/kernel/rewrite.h"

namespace shapejit::codegen {

void EliminateDeadStores(Pipeline& pipeline) {
  std::vector<bool> is_loaded(pipeline.arrays.size());
  const auto is_dead = [&](const Store& store) {
    return !is_loaded[store.access.buffer] && !pipeline.arrays[store.access.buffer].location;
  };
  for (Step& step : std::views::reverse(pipeline.steps)) {
    Stage& stage = step.stage;
    const bool had_dead_stores = std::erase_if(stage.stores, is_dead) > 0;
    if (stage.stores.empty()) continue;
    if (had_dead_stores) stage = Simplify(stage);
    for (const Access& load : stage.graph.accesses()) is_loaded[load.buffer] = true;
  }
  std::erase_if(pipeline.steps, [](const Step& step) { return step.stage.stores.empty(); });
}

}  // namespace shapejit::codegen
