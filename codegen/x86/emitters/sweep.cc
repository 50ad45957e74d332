#include "codegen/x86/emitters/sweep.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// Bounds the size of a loop body, and so the compile time.
constexpr std::int64_t kMaxVectorsPerIteration = 8;
// A larger body has less loop overhead to save, and more live values to spill.
constexpr std::int64_t kMaxNodesForUnrollBy4 = 80;
constexpr std::int64_t kMaxNodesForUnrollBy2 = 200;
// Merging rows costs shuffles for the operands whose rows are not adjacent. It pays below this lane utilization.
constexpr double kMinLaneUtilization = 0.75;
// Both are small beside a difference in lane utilization, so they decide only between steps that are nearly equal in
// it.
constexpr double kFullVectorBonus = 0.02;   // A partial last vector needs a mask or several stores.
constexpr double kPenaltyPerVector = 0.02;  // For each vector more or fewer than the unroll factor.

double GetLaneUtilization(const StageInfo& info, std::int64_t element_count) {
  return static_cast<double>(element_count) / static_cast<double>(RoundUp(element_count, info.lane_count));
}

// Whether rows along `inner_axis` are close together in the leading access, or adjacent in the first store.
bool CanMergeRows(const StageInfo& info, int outer_axis, int inner_axis) {
  const std::int64_t row_length = info.GetExtent(inner_axis);
  if (info.GetStride(outer_axis) <= 2 * row_length * info.GetStride(inner_axis)) return true;
  const Affine& stored = info.stage.stores.front().access.offset;
  return inner_axis < info.stage.GetFirstReductionAxis() &&
         stored.GetScale(outer_axis) == row_length * stored.GetScale(inner_axis);
}

// Returns the step along an axis of `extent` indices, each of which covers `row_length` elements.
std::int64_t ChooseStep(const StageInfo& info, std::int64_t extent, std::int64_t row_length,
                        std::int64_t unroll_factor) {
  // A loop and its remainder would be as much code as the fully unrolled axis.
  if (extent * row_length <= std::min(2 * unroll_factor, kMaxVectorsPerIteration) * info.lane_count) return extent;
  std::int64_t best_step = 1;
  double best_score = -1;
  for (std::int64_t vector_count = 1; vector_count <= kMaxVectorsPerIteration; ++vector_count) {
    const std::int64_t step = std::min(extent, vector_count * info.lane_count / row_length);
    if (step == 0) continue;
    const std::int64_t element_count = step * row_length;
    const double bonus = element_count % info.lane_count == 0 ? kFullVectorBonus : 0;
    const double penalty = kPenaltyPerVector * static_cast<double>(std::abs(vector_count - unroll_factor));
    const double score = GetLaneUtilization(info, element_count) + bonus - penalty;
    if (score > best_score) {
      best_step = step;
      best_score = score;
    }
  }
  return best_step;
}

}  // namespace

std::int64_t ChooseUnrollFactor(const StageInfo& info, std::int64_t copy_count) {
  if (info.schedule.unroll > 0) return info.schedule.unroll;
  const std::int64_t node_count = copy_count * std::ssize(info.stage.graph.nodes());
  return node_count <= kMaxNodesForUnrollBy4 ? 4 : node_count <= kMaxNodesForUnrollBy2 ? 2 : 1;
}

std::int64_t ChooseAccumulatorCount(const StageInfo& info) {
  if (info.schedule.unroll > 0) return info.schedule.unroll;
  // Accumulators get a quarter of the registers. Inputs, constants and the outer levels of a sum need the rest.
  const std::int64_t capacity = info.register_count / 4 / std::ssize(info.stage.reduction.reducer.results);
  return std::clamp<std::int64_t>(capacity, 1, 2 * ChooseUnrollFactor(info, 4));
}

Sweep PlanSweep(const StageInfo& info, std::span<const int> axes, std::int64_t unroll_factor) {
  if (axes.empty()) return {.width = info.lane_count};
  std::size_t first = axes.size() - 1;
  std::int64_t row_length = 1;
  for (; first > 0; --first) {
    const std::int64_t element_count = row_length * info.GetExtent(axes[first]);
    if (GetLaneUtilization(info, element_count) >= kMinLaneUtilization ||
        !CanMergeRows(info, axes[first - 1], axes[first]))
      break;
    row_length = element_count;
  }
  return {.axes = std::ranges::to<std::vector>(axes.subspan(first)),
          .step = ChooseStep(info, info.GetExtent(axes[first]), row_length, unroll_factor),
          .width = info.lane_count};
}

void EmitSweepLoops(LoopNest& nest, std::span<const int> axes, const Sweep& sweep, const LoopNest::Body& body,
                    int unrolled_axis, std::int64_t unrolled_step) {
  if (axes.empty()) return body();
  const auto emit_inner_loops = [&] {
    EmitSweepLoops(nest, axes.subspan(1), sweep, body, unrolled_axis, unrolled_step);
  };
  const auto swept = std::ranges::find(sweep.axes, axes[0]);
  if (swept == sweep.axes.end())
    return nest.EmitLoop(axes[0], axes[0] == unrolled_axis ? unrolled_step : 1, emit_inner_loops);
  if (swept == sweep.axes.begin()) return nest.EmitLoop(axes[0], sweep.step, emit_inner_loops);
  emit_inner_loops();
}

}  // namespace shapejit::codegen::x86
