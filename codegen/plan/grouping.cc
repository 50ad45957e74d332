// Grouping: which stages share a kernel, so that their intermediates stay in a tile's scratch.
//
// It is greedy. A group starts at the first unscheduled step, and takes each later step that is ready as long as the
// group still has a profitable tiling (tiling.h). While it grows, it assumes that every intermediate will be private.
// The longest prefix that is still profitable without that assumption becomes the kernel.
//
// A softmax over f32[1000,512] has the steps max, exp, sum and divide. All four keep the rows as a tiling axis, and a
// few rows fit in cache, so they form one kernel. A sum down the columns of the result is first split into chunks of
// rows (split_reduction.h). Its partial sums keep the rows as a tiling axis and join the kernel. Their combine has no
// common axis, and starts the next one.
//
// On a machine that has row kernels, row_fusion.h is tried first.
#include "codegen/plan/grouping.h"

#include <algorithm>
#include <ranges>

#include "codegen/kernel/rewrite.h"
#include "codegen/plan/forwarding.h"
#include "codegen/plan/row_fusion.h"
#include "codegen/plan/tiling.h"
#include "support/interrupt.h"

namespace shapejit::codegen {
namespace {

// These bound a kernel's code size.
constexpr std::size_t kMaxStagesPerGroup = 16;
constexpr std::size_t kMaxNodesPerGroup = 2000;
// A group considers only this many steps, which keeps planning linear in the size of the program.
constexpr std::size_t kLookAheadSteps = 32;
// A map that loads and stores one f32 moves this many bytes for each position.
constexpr std::int64_t kBytesPerMapPosition = 8;

class Grouper {
 public:
  Grouper(Pipeline& pipeline, const PlanOptions& options)
      : pipeline_(pipeline), options_(options), ready_list_(pipeline) {
    for (int step = 0; step < std::ssize(pipeline.steps); ++step) {
      ForEachAccess(GetStage(step),
                    [&](const Access& access) { pipeline.arrays[access.buffer].users.push_back(step); });
    }
  }

  std::vector<BuiltKernel> Run() {
    std::vector<BuiltKernel> kernels;
    const std::vector<int> order = OrderPreludesFirst();
    for (std::size_t first = 0; first < order.size(); ++first) {
      PollInterrupt();
      if (ready_list_.IsScheduled(order[first])) continue;
      const std::span candidates = std::span(order).subspan(first, std::min(kLookAheadSteps, order.size() - first));
      std::optional<BuiltKernel> rows = FuseRows(pipeline_, ready_list_, candidates, options_.machine);
      kernels.push_back(rows ? *std::move(rows) : BuildKernel(FormGroup(candidates), options_));
    }
    return kernels;
  }

 private:
  Stage& GetStage(int step) const { return pipeline_.steps[step].stage; }

  // A prelude is a small map of the parameters, such as the preparation of a scale. It goes first, so that it does not
  // separate two stages that could share a kernel.
  std::vector<int> OrderPreludesFirst() {
    std::vector<int> order(std::from_range, std::views::iota(0, static_cast<int>(pipeline_.steps.size())));
    for (const int step : order) {
      const Stage& stage = GetStage(step);
      const bool is_small = Product(stage.extents) <= options_.machine.serial_bytes / kBytesPerMapPosition;
      if (stage.kind == StageKind::kMap && is_small && ready_list_.IsReady(step)) ready_list_.SetScheduled(step, true);
    }
    std::ranges::stable_partition(order, [&](int step) { return ready_list_.IsScheduled(step); });
    for (const int step : order) {
      if (ready_list_.IsScheduled(step)) ready_list_.SetScheduled(step, false);
    }
    return order;
  }

  // Returns a group of `candidates[0]` and some later candidates, and marks them as scheduled.
  FusionGroup FormGroup(std::span<const int> candidates) {
    std::vector<FusionGroup> prefixes{FusionGroup(pipeline_, candidates[0])};
    ready_list_.SetScheduled(candidates[0], true);
    std::size_t node_count = GetStage(candidates[0]).graph.nodes().size();
    for (const int step : candidates) {
      const std::size_t new_node_count = node_count + GetStage(step).graph.nodes().size();
      if (!ready_list_.IsReady(step) || pipeline_.steps[step].starts_kernel) continue;
      if (prefixes.size() == kMaxStagesPerGroup || new_node_count > kMaxNodesPerGroup) continue;
      FusionGroup longer = prefixes.back();
      longer.Add(step);
      if (!Tiling(longer, options_).IsProfitable()) continue;
      prefixes.push_back(std::move(longer));
      ready_list_.SetScheduled(step, true);
      node_count = new_node_count;
    }
    for (; prefixes.size() > 1; prefixes.pop_back()) {
      prefixes.back().Close();
      if (Tiling(prefixes.back(), options_).IsProfitable()) return std::move(prefixes.back());
      ready_list_.SetScheduled(prefixes.back().steps().back(), false);
    }
    // A stage that the back end spreads cannot share tiles, but can absorb the maps of its results.
    if (options_.machine.threads_per_stage > 1) FuseEpilogues(pipeline_, ready_list_, candidates[0], candidates);
    // A single stage need not keep its dimensions apart, and merged axes make better tiles.
    GetStage(candidates[0]) = Canonicalize(GetStage(candidates[0]), 0);
    FusionGroup single(pipeline_, candidates[0]);
    single.Close();
    return single;
  }

  Pipeline& pipeline_;
  const PlanOptions& options_;
  ReadyList ready_list_;
};

}  // namespace

std::vector<BuiltKernel> GroupSteps(Pipeline& pipeline, const PlanOptions& options) {
  return Grouper(pipeline, options).Run();
}

}  // namespace shapejit::codegen
