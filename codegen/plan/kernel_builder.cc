#include "codegen/plan/kernel_builder.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "codegen/kernel/rewrite.h"
#include "codegen/plan/buffer_assignment.h"
#include "codegen/plan/tiling.h"

namespace shapejit::codegen {
namespace {

// Padding a row by up to two cache lines wastes at most a fifth of one that has this many.
constexpr std::int64_t kMinPaddedRowLines = 8;

// The part of a private array that one tile writes: a box whose origin moves with the tile.
struct ScratchRegion {
  Index origin;
  Dims strides;
  std::int64_t element_count = 1;
  BufferInterval interval;  // Its steps are the kernel's stages.
};

ScratchRegion ComputeScratchRegion(const Array& array, int array_index, const Kernel& kernel, const Machine& machine) {
  ScratchRegion region{.strides = Dims(array.dims.size()), .interval = {.first_use = -1}};
  std::vector<Interval> bounds(array.dims.size(), {INT64_MAX, INT64_MIN});  // Relative to the origin's terms.
  for (const auto& [member, stage] : std::views::enumerate(kernel.stages)) {
    ForEachAccess(stage, [&](const Access& access) {
      if (access.buffer != array_index) return;
      region.interval.last_use = static_cast<int>(member);
      if (region.interval.first_use < 0) region.interval.first_use = region.interval.last_use;
    });
    for (const Store& store : stage.stores) {
      if (store.access.buffer != array_index) continue;
      for (std::size_t dim = 0; dim < array.dims.size(); ++dim) {
        if (region.origin.size() == dim) {
          region.origin.emplace_back().terms = store.access.index[dim].terms;
          std::erase_if(region.origin[dim].terms,
                        [&](const Affine::Term& term) { return term.axis >= stage.tile_axis_count; });
        }
        const Interval values = (store.access.index[dim] - region.origin[dim]).ComputeBounds(stage.extents);
        bounds[dim] = {std::min(bounds[dim].low, values.low), std::max(bounds[dim].high, values.high)};
      }
    }
  }

  const std::int64_t line_length = machine.cache_line_bytes / SizeOf(array.type);
  bool needs_padding = !kernel.tiles.empty();
  for (const std::int64_t dim : array.GetMinorToMajor()) {
    if (region.origin[dim].IsConstant()) bounds[dim] = {0, array.dims[dim] - 1};
    region.origin[dim].constant = bounds[dim].low;
    if (needs_padding && region.element_count >= kMinPaddedRowLines * line_length) {
      region.element_count = RoundUpToOddMultiple(region.element_count, line_length);
      needs_padding = false;
    }
    region.strides[dim] = region.element_count;
    region.element_count *= bounds[dim].high - bounds[dim].low + 1;
  }
  region.interval.bytes = region.element_count * SizeOf(array.type);
  return region;
}

}  // namespace

BuiltKernel BuildKernel(const FusionGroup& group, const PlanOptions& options) {
  const std::vector<Array>& arrays = group.pipeline().arrays;
  Tiling tiling(group, options);
  tiling.Grow();
  Kernel kernel{.tiles = tiling.GetTileCounts()};

  std::vector<int> buffer_arrays;  // The pipeline's array for each of the kernel's buffers.
  for (std::size_t member = 0; member < group.steps().size(); ++member) {
    ForEachAccess(kernel.stages.emplace_back(tiling.BuildTiledStage(member)), [&](const Access& access) {
      if (!std::ranges::contains(buffer_arrays, access.buffer)) buffer_arrays.push_back(access.buffer);
    });
  }
  const auto private_arrays =
      std::ranges::stable_partition(buffer_arrays, [&](int array) { return !group.IsPrivate(array); });
  std::vector<int> arguments(buffer_arrays.begin(), private_arrays.begin());
  for (const int array : arguments) kernel.buffers.push_back(arrays[array].ToBuffer(group.Writes(array)));

  std::map<int, ScratchRegion> regions;
  std::vector<BufferInterval> intervals;
  for (const int array : private_arrays) {
    regions[array] = ComputeScratchRegion(arrays[array], array, kernel, options.machine);
    intervals.push_back(regions[array].interval);
  }
  kernel.scratch_bytes = AssignBufferOffsets(intervals, kScratchAlignment);
  for (const auto& [array, interval] : std::views::zip(private_arrays, intervals)) {
    kernel.buffers.push_back({.type = arrays[array].type,
                              .offsets = {0, regions[array].element_count - 1},
                              .written = true,
                              .scratch_offset = interval.offset});
  }

  const AccessEdit bind_to_buffer = [&](Access& access) {
    // An access with no index belongs to a group that is not tiled, where the region is the whole array.
    if (const auto region = regions.find(access.buffer); region != regions.end() && !access.index.empty()) {
      access.offset = Dot(access.index, region->second.strides) - Dot(region->second.origin, region->second.strides);
    }
    access.buffer = static_cast<int>(std::ranges::find(buffer_arrays, access.buffer) - buffer_arrays.begin());
    access.index.clear();
  };
  for (Stage& stage : kernel.stages) stage = Canonicalize(Simplify(stage, bind_to_buffer), stage.tile_axis_count);
  return {std::move(kernel), std::move(arguments), group.steps()};
}

}  // namespace shapejit::codegen
