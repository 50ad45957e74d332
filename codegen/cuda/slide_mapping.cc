#include "codegen/cuda/slide_mapping.h"

#include <algorithm>
#include <ranges>

#include "codegen/cuda/vector_access.h"
#include "codegen/kernel/rewrite.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

// A window of up to 4x4 taps is cheaper as one thread tile, whose strip already shares its rows.
constexpr int64_t kMinSlidingWindowTaps = 17;
// Sliding takes three combines, so it needs at least as many rows.
constexpr int64_t kMinSlidingRows = 3;
// These bound the straight-line code of one row, and of one block of rows.
constexpr int64_t kMaxRowTaps = 49;
constexpr int64_t kMaxSlidingNodes = 4 << 10;
// A strip loads its first window's rows again, which at this many windows adds a sixth to the reads of L2.
constexpr int64_t kWindowsPerStrip = 6;
// The registers that the loads of several rows may fill, to cover the latency of memory.
constexpr int64_t kSlidingWordsInFlight = 16;
// Such threads take many registers, so small blocks pack a multiprocessor better.
constexpr int64_t kSlidingBlockThreads = 128;

// Whether the inputs depend on `axis` and `tap_axis` only through their sum.
bool SlidesAlong(const Stage& stage, int axis, int tap_axis) {
  const auto depends_on_sum = [&](const Affine& index) { return index.GetScale(axis) == index.GetScale(tap_axis); };
  const auto depends_on_axis = [&](const BoundsCheck& check) { return check.index.GetScale(axis) != 0; };
  if (std::ranges::any_of(stage.bounds, depends_on_axis) ||
      !std::ranges::all_of(stage.reduction.bounds, depends_on_sum, &BoundsCheck::index))
    return false;
  for (const auto& [is_live, node] :
       std::views::zip(stage.graph.FindLiveNodes(stage.reduction.inputs), stage.graph.nodes())) {
    if (!is_live) continue;
    if (node.kind == NodeKind::kLoad) {
      const Access& load = stage.graph.access(node);
      if (!depends_on_sum(load.offset) || !std::ranges::all_of(load.guards, depends_on_sum, &BoundsCheck::index))
        return false;
    } else if (node.kind == NodeKind::kIndex || node.kind == NodeKind::kBoundsCheck) {
      if (!depends_on_sum(stage.graph.index(node))) return false;
    }
  }
  return true;
}

int64_t ChooseStripLength(int64_t extent, int64_t tap_count, int64_t windows_per_strip) {
  const int64_t strip_count = CeilDiv(extent, windows_per_strip * tap_count);
  return strip_count == 1 ? extent : RoundUp(CeilDiv(extent, strip_count), tap_count);
}

}  // namespace

std::optional<Mapping> ChooseSlideMapping(const Kernel& kernel, const Stage& stage, const Schedule& schedule,
                                          const Architecture& architecture, int64_t threads) {
  const int64_t window_taps = stage.GetReductionLength();
  if (stage.kind != StageKind::kReduce || !stage.reduction.reducer.IsReassociable() ||
      window_taps < kMinSlidingWindowTaps || schedule.threads_per_reduction > 0 || schedule.reduction_lanes > 0) {
    return std::nullopt;
  }
  // Threads are neighbours along the minor output axis, so the window slides along another: the one with the most taps.
  const int minor_axis = stage.GetFirstReductionAxis() - 1;
  const int64_t word_count = GetWordCount(stage.reduction.reducer);
  int axis = -1;
  int tap_axis = -1;
  int64_t tap_count = kMinSlidingRows - 1;
  for (int output = stage.tile_axis_count; output < minor_axis; ++output) {
    for (int tap = minor_axis + 1; tap < stage.GetAxisCount(); ++tap) {
      const int64_t extent = stage.extents[tap];
      if (extent > tap_count && extent * word_count <= kMaxSlidingWords && SlidesAlong(stage, output, tap)) {
        std::tie(axis, tap_axis, tap_count) = std::tuple(output, tap, extent);
      }
    }
  }
  const int64_t node_count =
      window_taps * (std::ssize(stage.graph.nodes()) + std::ssize(stage.reduction.reducer.graph.nodes()));
  if (axis < 0 || window_taps / tap_count > kMaxRowTaps || node_count > kMaxSlidingNodes) return std::nullopt;

  Dims shape = stage.extents;
  std::fill_n(shape.begin(), stage.GetFirstReductionAxis(), 1);
  const int64_t vector_width = kVectorBytes / SizeOf(kernel.buffers[stage.GetLeadingAccess().buffer].type);
  const int64_t max_lanes =
      FloorPow2(std::min(3 * kMaxSlidingWords / 2 / (tap_count * word_count), 2 * kMaxSlidingNodes / node_count));
  shape[minor_axis] =
      std::min({schedule.lanes > 0 ? schedule.lanes : vector_width, max_lanes, stage.extents[minor_axis]});

  Mapping mapping(stage, shape, GetDefaultCounters(stage));
  mapping.skeleton = Skeleton::kSlide;
  mapping.threads = IsSpread(kernel) && schedule.block_threads == 0 ? kSlidingBlockThreads : threads;
  mapping.sliding_axis = axis;
  mapping.tap_axis = tap_axis;
  const int64_t row_words = mapping.state_words + (window_taps / tap_count) - 1;
  mapping.unroll = std::max<int64_t>(kSlidingWordsInFlight / row_words, 1);
  // Strips shrink until they fill the GPU, which holds about half as many of these threads as of others.
  const int64_t extent = stage.extents[axis];
  const int64_t column_count = mapping.output_tile_count / extent;
  const int64_t available = IsSpread(kernel) ? architecture.GetThreadsToFill() / 2 : threads;
  const int64_t windows_to_fill =
      std::clamp<int64_t>(mapping.output_tile_count / tap_count / available, 1, kWindowsPerStrip);
  mapping.strip_length = ChooseStripLength(extent, tap_count, schedule.strip > 0 ? schedule.strip : windows_to_fill);
  mapping.tile_counts[axis] = CeilDiv(extent, mapping.strip_length);
  mapping.output_tile_count = column_count * mapping.tile_counts[axis];
  mapping.reduction_tile_count = mapping.strip_length;
  return mapping;
}

SlidingRow MakeSlidingRow(const Stage& stage, const Mapping& mapping) {
  const int64_t tap_count = stage.extents[mapping.tap_axis];
  AxisSubstitution axes{MakeIdentityIndex(stage.extents.size()), stage.extents, stage.reduction_axis_count};
  axes.old_axes[mapping.tap_axis] = 0;
  axes.extents[mapping.tap_axis] = 1;
  axes.extents[mapping.sliding_axis] += tap_count - 1;
  SlidingRow row{Remap(stage, axes), mapping};
  row.mapping.shape[mapping.tap_axis] = 1;
  row.mapping.reduction_tile_count += tap_count;
  return row;
}

}  // namespace shapejit::codegen::cuda
