#include "codegen/x86/emitters/transpose_tile.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// Bounds the code size of one tile. The unit is a vector of an expression of up to kNodesPerCostUnit nodes.
constexpr std::int64_t kMaxTileCost = 32;
constexpr std::int64_t kNodesPerCostUnit = 16;
constexpr std::int64_t kMaxTileRows = 16;  // One cache line of 4-byte elements.

struct TransposedLoad {
  int contiguous_axis;
  Type type;
};

// Returns the first load that is strided along the minor output axis and contiguous along another.
std::optional<TransposedLoad> FindTransposedLoad(const StageInfo& info) {
  if (info.stage.kind != StageKind::kMap || info.output_axes.empty()) return std::nullopt;
  const Graph& graph = info.stage.graph;
  for (const Node& node : graph.nodes()) {
    if (node.kind != NodeKind::kLoad) continue;
    const auto get_stride = [&](int axis) { return std::abs(graph.access(node).offset.GetScale(axis)); };
    if (get_stride(info.output_axes.back()) <= 1) continue;
    const auto contiguous = std::ranges::find(info.output_axes, 1, get_stride);
    if (contiguous != info.output_axes.end()) return TransposedLoad{*contiguous, node.type};
  }
  return std::nullopt;
}

}  // namespace

std::optional<TransposeTile> PlanTransposeTile(const StageInfo& info) {
  const std::optional<TransposedLoad> load = FindTransposedLoad(info);
  if (!load) return std::nullopt;
  const Stage& stage = info.stage;
  const int axis = load->contiguous_axis;
  const int minor_axis = info.output_axes.back();
  const std::int64_t loaded_size = SizeOf(load->type);
  const std::int64_t stored_size = SizeOf(stage.graph.GetType(stage.stores[0].value));

  // Short rows of the result are written completely, unless the input rows that this reads at once would map to the
  // same few cache sets. Otherwise an iteration reads and writes complete cache lines.
  const bool rows_are_adjacent = info.GetStride(axis) == info.GetExtent(minor_axis);
  const bool loads_conflict = stage.FindMainLoad()->offset.GetScale(minor_axis) * loaded_size % (kPageBytes / 4) == 0;
  const bool has_short_rows =
      rows_are_adjacent && !loads_conflict && info.GetExtent(minor_axis) * stored_size <= 8 * kCacheLineBytes;
  const std::int64_t vectors_per_line = CeilDiv(kCacheLineBytes, info.lane_count * stored_size);
  const std::int64_t default_unroll = has_short_rows ? 4 : std::min<std::int64_t>(2, vectors_per_line);
  Sweep sweep = PlanSweep(info, info.output_axes, info.schedule.unroll > 0 ? info.schedule.unroll : default_unroll);
  if (std::ranges::contains(sweep.axes, axis)) return std::nullopt;

  // The transposed load reads one subvector of each input row.
  const std::int64_t min_row_count = kSubvectorBytes / loaded_size;
  // Rows that are a multiple of a page apart map to one cache set, which has only a few ways.
  const bool stores_conflict = info.GetStride(axis) * stored_size % kPageBytes == 0;
  const std::int64_t max_row_count = has_short_rows    ? min_row_count
                                     : stores_conflict ? info.vector_bytes / 8
                                                       : kMaxTileRows;
  std::int64_t row_count =
      std::clamp(kCacheLineBytes / loaded_size, min_row_count, std::max(min_row_count, max_row_count));

  std::int64_t element_count = sweep.step;
  for (const int inner_axis : std::span(sweep.axes).subspan(1)) element_count *= info.GetExtent(inner_axis);
  const std::int64_t row_cost =
      CeilDiv(element_count, info.lane_count) * CeilDiv(std::ssize(stage.graph.nodes()), kNodesPerCostUnit);
  while (row_count * row_cost > kMaxTileCost && row_count > min_row_count) row_count /= 2;
  if (info.schedule.transpose_rows > 0) row_count = info.schedule.transpose_rows;
  return TransposeTile{std::move(sweep), axis, row_count, has_short_rows};
}

}  // namespace shapejit::codegen::x86
