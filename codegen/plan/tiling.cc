#include "codegen/plan/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>
#include <ranges>

#include "codegen/kernel/rewrite.h"

namespace shapejit::codegen {
namespace {

// The minimum tile length, in halo widths. 6 limits recomputation to one sixth. The fallbacks apply only while
// IsProfitable() is false, which would prevent fusion.
constexpr std::int64_t kMinHalosPerTile = 6;
constexpr std::array<std::int64_t, 2> kFallbackHalosPerTile{3, 1};
// A tile of at least kMinRoundedLength units is rounded up to a multiple of the widest vector's lanes, so it has no
// tail.
constexpr std::int64_t kMinRoundedLength = 256;
constexpr std::int64_t kMaxVectorLanes = 64;
// Prefetchers reach full speed only on runs of this many times Machine::min_contiguous_bytes, which is worth a tile of
// kGrowthForLongRuns times the usual size.
constexpr std::int64_t kLongRunFactor = 8;
constexpr double kGrowthForLongRuns = 4;
// A permutation of runs shorter than two cache lines revisits each line, so its tile shrinks to fit L1 several times
// over.
constexpr std::int64_t kShortRunBytes = 128;
constexpr double kShrinkForShortRuns = 32;

// Returns the values of `index` without the term of `axis`.
Interval ComputeBoundsWithoutAxis(const Stage& stage, const Affine& index, int axis) {
  return (index - Affine::Axis(axis, index.GetScale(axis))).ComputeBounds(stage.extents);
}

// The number of distinct elements is at most that of the positions, and at most that of their bounding box.
double EstimateElementsTouched(const Access& access, const Array& array, const Dims& extents) {
  const auto get_width = [&](const Affine& index) {
    const Interval values = index.ComputeBounds(extents);
    return static_cast<double>(values.high - values.low + 1);
  };
  double position_count = 1;
  for (const Affine::Term& term : access.offset.terms) position_count *= static_cast<double>(extents[term.axis]);
  double box_size = access.index.empty() ? get_width(access.offset) : 1;
  for (const auto& [index, extent] : std::views::zip(access.index, array.dims)) {
    box_size *= std::min(get_width(index), static_cast<double>(extent));
  }
  return std::min(position_count, box_size);
}

bool PermutesShortRuns(const Stage& stage, const std::vector<Array>& arrays) {
  const Access* load = stage.kind == StageKind::kMap ? stage.FindMainLoad() : nullptr;
  if (load == nullptr || std::ssize(load->offset.terms) != stage.GetAxisCount() || stage.GetAxisCount() <= 2)
    return false;
  const auto has_short_runs = [&](const Access& access) {
    return std::ranges::any_of(access.offset.terms, [&](const Affine::Term& term) {
      return std::abs(term.scale) == 1 &&
             stage.extents[term.axis] * SizeOf(arrays[access.buffer].type) < kShortRunBytes;
    });
  };
  const auto get_stride = [](const Affine::Term& term) { return std::abs(term.scale); };
  const bool permutes = !std::ranges::is_sorted(load->offset.terms, std::greater<>(), get_stride);
  return permutes && has_short_runs(*load) && has_short_runs(stage.stores[0].access);
}

}  // namespace

Tiling::Tiling(const FusionGroup& group, const PlanOptions& options)
    : group_(group), options_(options), machine_(options.machine) {
  if (group.steps().size() == 1 && machine_.threads_per_stage > 1) return;
  for (const TilingAxis& axis : group.tiling_axes()) {
    AxisTiling tiling{.axis = &axis, .stride_bytes = FindMinStrideBytes(axis)};
    if (ComputeHalos(tiling)) tilings_.push_back(std::move(tiling));
  }
  std::ranges::stable_sort(tilings_, std::greater<>(), &AxisTiling::stride_bytes);
  for (AxisTiling& tiling : tilings_)
    tiling.tile_length = tiling.halo_length > 0 ? tiling.total_length : GetMinTileLength(tiling);
  ShrinkAxesWithHalos(kMinHalosPerTile, &Tiling::MeetsHaloTargets);
  for (const std::int64_t halos_per_tile : kFallbackHalosPerTile)
    ShrinkAxesWithHalos(halos_per_tile, &Tiling::IsProfitable);
}

// Halves the tile along each axis that has a halo, major axis first, until `is_small_enough` holds.
void Tiling::ShrinkAxesWithHalos(std::int64_t min_halos_per_tile, bool (Tiling::*is_small_enough)() const) {
  for (AxisTiling& tiling : tilings_) {
    if (tiling.halo_length <= 0) continue;
    const std::int64_t alignment = GetHaloAlignment(tiling);
    const std::int64_t min_length =
        std::max({GetMinTileLength(tiling), min_halos_per_tile * tiling.halo_length, alignment});
    while (tiling.tile_length / 2 >= min_length && !(this->*is_small_enough)()) {
      tiling.tile_length = RoundUp(CeilDiv(tiling.tile_length, 2), alignment);
      if (tiling.tile_length >= kMinRoundedLength) tiling.tile_length = RoundUp(tiling.tile_length, kMaxVectorLanes);
    }
  }
}

std::int64_t Tiling::GetHaloAlignment(const AxisTiling& tiling) const {
  return CeilDiv(machine_.halo_alignment_bytes, tiling.stride_bytes);
}

std::int64_t Tiling::GetMinTileLength(const AxisTiling& tiling) const {
  const Stage& first = group_.stage(0);
  std::int64_t length = CeilDiv(machine_.GetMinRunBytes(first.kind == StageKind::kScan), tiling.stride_bytes);
  // The rows of a small overlapping window share their loads if they are in one tile.
  const int tap_axis = first.FindOverlappingAxis(tiling.axis->stages[0].index);
  if (tap_axis >= 0 && first.extents[tap_axis] <= options_.pass_taps)
    length = std::max(length, 2 * (first.extents[tap_axis] - 1));
  // Tiles of short rows must not share a cache line.
  if (tiling.stride_bytes < machine_.min_contiguous_bytes) {
    length = std::max(length, machine_.coherence_bytes / std::gcd(tiling.stride_bytes, machine_.coherence_bytes));
  }
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(length));
}

// Bounds inference, from the last stage to the first: each stage must compute what the later ones load. Returns false
// if that would make two tiles write the same element of an array that outlives the kernel.
bool Tiling::ComputeHalos(AxisTiling& tiling) const {
  const TilingAxis& tiling_axis = *tiling.axis;
  std::map<int, Halo> required;  // By array, in its own indices.
  tiling.halos.resize(tiling_axis.stages.size());
  for (auto member = std::ssize(tiling_axis.stages) - 1; member >= 0; --member) {
    const Stage& stage = group_.stage(member);
    const auto [axis, step] = tiling_axis.stages[member];
    const auto get_index = [&](const Access& access) -> const Affine& {
      return access.index[tiling_axis.arrays.at(access.buffer).index];
    };

    std::optional<Halo> needed;
    bool is_live_out = false;
    for (const Store& store : stage.stores) {
      const auto requirement = required.find(store.access.buffer);
      is_live_out = is_live_out || requirement == required.end() || !group_.IsPrivate(store.access.buffer);
      if (requirement == required.end()) continue;
      const std::int64_t scale = get_index(store.access).GetScale(axis);
      const Interval rest = ComputeBoundsWithoutAxis(stage, get_index(store.access), axis);
      const Halo for_store{CeilDiv(requirement->second.before - rest.high, scale),
                           FloorDiv(requirement->second.after - 1 - rest.low, scale) + 1};
      needed = for_store.Union(needed.value_or(for_store));
    }

    Halo& halo = tiling.halos[member];
    if (is_live_out) {
      if (needed && (needed->before < 0 || needed->after > 0)) return false;
      tiling.total_length = std::max(tiling.total_length, CeilDiv(stage.extents[axis], step));
    } else if (needed) {
      const std::int64_t alignment = GetHaloAlignment(tiling);
      halo = {-RoundUp(-needed->before, alignment), RoundUp(needed->after, alignment)};
    }
    tiling.halo_length = std::max(tiling.halo_length, CeilDiv(halo.after - halo.before, step));

    for (const Access& load : stage.graph.accesses()) {
      if (!group_.Writes(load.buffer)) continue;
      const std::int64_t scale = get_index(load).GetScale(axis);
      const Interval rest = ComputeBoundsWithoutAxis(stage, get_index(load), axis);
      const Halo for_load{(scale * halo.before) + rest.low, (scale * (halo.after - 1)) + rest.high + 1};
      Halo& requirement = required.try_emplace(load.buffer, for_load).first->second;
      requirement = requirement.Union(for_load);
    }
  }
  return true;
}

std::int64_t Tiling::FindMinStrideBytes(const TilingAxis& axis) const {
  // An array of less than this fraction of the largest, such as a vector of scales, adds little traffic at any stride.
  constexpr std::int64_t kSmallArrayDivisor = 8;
  const auto for_each_argument_access = [&](auto visit) {
    for (const auto& [member, mapping] : std::views::enumerate(axis.stages)) {
      ForEachAccess(group_.stage(member), [&](const Access& access) {
        if (group_.IsPrivate(access.buffer)) return;
        const Array& array = group_.pipeline().arrays[access.buffer];
        visit(array, std::abs(access.offset.GetScale(mapping.index)) * mapping.step * SizeOf(array.type));
      });
    }
  };
  std::int64_t max_array_bytes = 0;
  for_each_argument_access(
      [&](const Array& array, std::int64_t) { max_array_bytes = std::max(max_array_bytes, array.ByteSize()); });
  std::int64_t min_stride = INT64_MAX;
  for_each_argument_access([&](const Array& array, std::int64_t stride) {
    if (stride > 0 && array.ByteSize() >= max_array_bytes / kSmallArrayDivisor)
      min_stride = std::min(min_stride, stride);
  });
  return min_stride == INT64_MAX ? machine_.min_contiguous_bytes : min_stride;
}

Dims Tiling::GetTileExtents(std::size_t member) const {
  Dims extents = group_.stage(member).extents;
  for (const AxisTiling& tiling : tilings_) {
    if (!tiling.IsSplit()) continue;
    const auto [axis, step] = tiling.axis->stages[member];
    const Halo& halo = tiling.halos[member];
    extents[axis] = std::max<std::int64_t>(1, (tiling.tile_length * step) + halo.after - halo.before);
  }
  return extents;
}

Tiling::Footprint Tiling::EstimateFootprint() const {
  Footprint footprint;
  std::map<int, double> bytes_by_array;
  for (std::size_t member = 0; member < group_.steps().size(); ++member) {
    const Stage& stage = group_.stage(member);
    const Dims extents = GetTileExtents(member);
    footprint.cost += stage.EstimateCost(extents);
    ForEachAccess(stage, [&](const Access& access) {
      const Array& array = group_.pipeline().arrays[access.buffer];
      double& bytes = bytes_by_array[access.buffer];
      bytes = std::max(bytes, EstimateElementsTouched(access, array, extents) * SizeOf(array.type));
    });
  }
  for (const auto& [array, bytes] : bytes_by_array) {
    footprint.bytes += bytes;
    if (group_.IsPrivate(array)) footprint.scratch_bytes += bytes + kScratchAlignment;
  }
  footprint.cost = std::max(footprint.cost, footprint.bytes);
  return footprint;
}

Dims Tiling::GetTileCounts() const {
  Dims counts;
  for (const AxisTiling& tiling : tilings_) {
    if (tiling.IsSplit()) counts.push_back(CeilDiv(tiling.total_length, tiling.tile_length));
  }
  return counts;
}

bool Tiling::FitsInCache(const Footprint& footprint) const {
  return footprint.bytes <= static_cast<double>(machine_.max_tile_bytes) &&
         footprint.scratch_bytes <= static_cast<double>(machine_.max_scratch_bytes);
}

// Fewer than `tile_count` tiles are enough if half of one would be too small to run in parallel.
bool Tiling::HasEnoughTiles(const Footprint& footprint, std::int64_t tile_count) const {
  return Product(GetTileCounts()) >= tile_count || footprint.cost < 2.0 * static_cast<double>(machine_.serial_bytes);
}

bool Tiling::IsProfitable() const {
  const Footprint footprint = EstimateFootprint();
  return FitsInCache(footprint) && HasEnoughTiles(footprint, machine_.min_tile_count);
}

bool Tiling::MeetsHaloTargets() const {
  const Footprint footprint = EstimateFootprint();
  return footprint.scratch_bytes <= static_cast<double>(options_.halo_scratch_bytes) && FitsInCache(footprint) &&
         HasEnoughTiles(footprint, machine_.target_tile_count);
}

// Doubles the tile along the axis whose contiguous runs are shortest, until it reaches its target cost.
void Tiling::Grow() {
  const bool is_single_stage = group_.steps().size() == 1;
  auto target_cost = static_cast<double>(is_single_stage ? options_.tile_bytes : options_.fused_tile_bytes);
  if (is_single_stage && PermutesShortRuns(group_.stage(0), group_.pipeline().arrays))
    target_cost /= kShrinkForShortRuns;
  const auto get_run_bytes = [](const AxisTiling& tiling) {
    return tiling.IsSplit() ? tiling.tile_length * tiling.stride_bytes : INT64_MAX;
  };
  for (Footprint footprint = EstimateFootprint(); Product(GetTileCounts()) > 1;) {
    AxisTiling& shortest = *std::ranges::min_element(tilings_, {}, get_run_bytes);
    const bool needs_longer_runs = get_run_bytes(shortest) < kLongRunFactor * machine_.min_contiguous_bytes &&
                                   Product(GetTileCounts()) >= 2 * machine_.target_tile_count;
    if (footprint.cost >= target_cost * (needs_longer_runs ? kGrowthForLongRuns : 1)) return;
    shortest.tile_length *= 2;
    footprint = EstimateFootprint();
    if (!FitsInCache(footprint)) {
      shortest.tile_length /= 2;
      return;
    }
  }
}

Stage Tiling::BuildTiledStage(std::size_t member) const {
  const Stage& stage = group_.stage(member);
  AxisSubstitution axes{{}, GetTileCounts(), stage.reduction_axis_count};
  const auto tile_axis_count = static_cast<int>(axes.extents.size());
  if (tile_axis_count == 0) return stage;
  for (const std::int64_t extent : GetTileExtents(member)) {
    axes.old_axes.push_back(Affine::Axis(static_cast<int>(axes.extents.size())));
    axes.extents.push_back(extent);
  }
  std::vector<BoundsCheck> bounds;
  int tile_axis = 0;
  for (const AxisTiling& tiling : tilings_) {
    if (!tiling.IsSplit()) continue;
    const auto [axis, step] = tiling.axis->stages[member];
    const Affine tile_start = Affine::Axis(tile_axis++, tiling.tile_length * step) + tiling.halos[member].before;
    axes.old_axes[axis] = tile_start + axes.old_axes[axis];
    bounds.push_back({axes.old_axes[axis], stage.extents[axis]});
  }
  Stage tiled = Remap(stage, axes);
  tiled.tile_axis_count = tile_axis_count;
  tiled.bounds.append_range(bounds);
  return tiled;
}

}  // namespace shapejit::codegen
