#include "codegen/cuda/mapping.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace shapejit::codegen::cuda {

using std::int64_t;

Mapping::Mapping(const Stage& stage, Dims tile_shape, std::vector<Counter> axis_counters,
                 std::optional<Shift> row_shift)
    : shape(std::move(tile_shape)), counters(std::move(axis_counters)), shift(std::move(row_shift)) {
  for (int axis = 0; axis < stage.GetAxisCount(); ++axis) {
    const int64_t max_shift = shift && shift->axis == axis ? shape[axis] - 1 : 0;
    tile_counts.push_back(CeilDiv(stage.extents[axis] + max_shift, shape[axis]));
    if (counters[axis] == Counter::kOutputTile) output_tile_count *= tile_counts.back();
    if (counters[axis] == Counter::kReductionTile) reduction_tile_count *= tile_counts.back();
    (axis < stage.GetFirstReductionAxis() ? lanes : length) *= shape[axis];
  }
  state_words = lanes * GetWordCount(stage.reduction.reducer);
}

int64_t Mapping::GetOutputTilesPerPass() const {
  return skeleton == Skeleton::kMap ? threads * unroll : threads / group_size * rows_per_tile;
}

int64_t Mapping::GetRoundCount() const {
  if (skeleton == Skeleton::kMap || skeleton == Skeleton::kSlide) return 1;
  return CeilDiv(reduction_tile_count, segment_count * cluster_size * group_size * unroll);
}

int64_t Mapping::GetOutputTileLimit() const {
  const bool skips_idle_threads = (skeleton == Skeleton::kMap && unroll == 1) || skeleton == Skeleton::kSlide;
  return skips_idle_threads ? output_tile_count : GetPassCount() * GetOutputTilesPerPass();
}

int64_t Mapping::GetReductionTileLimit() const {
  if (skeleton == Skeleton::kMap) return 1;
  if (skeleton == Skeleton::kSlide) return reduction_tile_count;
  return GetRoundCount() * segment_count * cluster_size * group_size * unroll;
}

int64_t Mapping::GetRanksPerWarp() const { return std::clamp<int64_t>(kWarpThreads / rank_stride, 1, group_size); }

Dims Mapping::GetLookBackLevels() const {
  Dims node_counts;
  if (skeleton != Skeleton::kScan) return node_counts;
  for (int64_t count = segment_count; count > 1; count = CeilDiv(count, GetRanksPerWarp()))
    node_counts.push_back(count);
  return node_counts;
}

int64_t Mapping::GetExchangeBytes() const {
  const int64_t warp_count = group_size / GetRanksPerWarp();
  const int64_t extra_entries = std::ssize(GetLookBackLevels()) + (cluster_size > 1 ? cluster_size : 0);
  const int64_t entry_count = warp_count > 1 || extra_entries > 0 ? warp_count + extra_entries : 0;
  const bool exchanges = skeleton != Skeleton::kRowMap && skeleton != Skeleton::kRowColumns;
  return exchanges ? 4 * ((entry_count * state_words * (threads / group_size)) + (segment_count > 1 ? 1 : 0)) : 0;
}

// templates/segments.cuh has the layouts.
int64_t Mapping::GetZeroedBytes() const {
  if (segment_count == 1) return 0;
  if (skeleton == Skeleton::kReduce) return 4 * GetPassCount();
  const int64_t node_count = std::ranges::fold_left(GetLookBackLevels(), int64_t{0}, std::plus());
  return 8 * (1 + (GetOutputTileLimit() * node_count * state_words));
}

int64_t Mapping::GetWorkspaceBytes() const {
  const bool has_totals = segment_count > 1 && skeleton == Skeleton::kReduce;
  return GetZeroedBytes() + (has_totals ? 4 * GetOutputTileLimit() * segment_count * state_words : 0);
}

std::vector<Counter> GetDefaultCounters(const Stage& stage) {
  std::vector<Counter> counters(stage.tile_axis_count, Counter::kTile);
  counters.resize(stage.GetFirstReductionAxis(), Counter::kOutputTile);
  counters.resize(stage.GetAxisCount(), Counter::kReductionTile);
  return counters;
}

std::optional<Shift> FindShift(const Kernel& kernel, const Stage& stage, const Access& access, const Dims& shape,
                               int axis) {
  const Buffer& buffer = kernel.buffers[access.buffer];
  const int64_t width = shape[axis];
  const Affine offset = access.offset - buffer.offsets.low;
  if (buffer.IsScratch() || !buffer.dense || offset.GetScale(axis) != 1 || width == 1 || width != FloorPow2(width) ||
      offset.ComputeBounds(stage.extents).low < 0) {
    return std::nullopt;
  }
  bool is_misaligned = offset.constant % width != 0;
  for (const auto& [other, scale] : offset.terms) {
    if (other == axis || scale % width == 0) continue;
    // The rows of one thread tile would need different shifts.
    if (shape[other] > 1) return std::nullopt;
    is_misaligned = true;
  }
  return is_misaligned ? std::optional(Shift{axis, offset}) : std::nullopt;
}

bool IsSpread(const Kernel& kernel) {
  return kernel.stages.size() == 1 && kernel.GetTileCount() == 1 && !kernel.IsRowKernel();
}

int64_t GetWordCount(const Reducer& reducer) {
  int64_t word_count = 0;
  for (const NodeId result : reducer.results) word_count += GetWordCount(reducer.graph.GetType(result));
  return word_count;
}

}  // namespace shapejit::codegen::cuda
