#pragma once

#include <algorithm>
#include <vector>

#include "codegen/plan/fusion_group.h"

namespace shapejit::codegen {

// How a group is split into tiles: how many units of each tiling axis one tile covers, and what each stage then
// computes.
//
// The constructor chooses the smallest tile that still reads long contiguous runs. Grouping asks whether that tile
// IsProfitable. Once a group is final, Grow doubles the tile until it amortizes its overhead.
//
// For a softmax over f32[1000,512] the only tiling axis is the rows. One row is a run of 2 KiB, so the smallest tile is
// one row: it touches 2 KiB each of the input, the exponentials and the result, and its arithmetic counts as 9 KiB.
// Grow doubles it until the larger of the two reaches PlanOptions::fused_tile_bytes, at 8 rows. While runs are too
// short for the prefetcher, that target is larger.
//
// Where a later stage reads a window of an earlier one, each tile of the earlier stage also computes a halo, which
// overlaps the neighbouring tiles. Such an axis starts unsplit, and is halved only as far as the cache and the
// parallel width require.
class Tiling {
 public:
  Tiling(const FusionGroup& group, const PlanOptions& options);

  // Whether the tiles are small enough to stay in cache, and numerous enough to run in parallel.
  bool IsProfitable() const;
  void Grow();

  // Returns the number of tiles along each tiling axis that is split.
  Dims GetTileCounts() const;
  // Returns the stage of that member of the group, with the tile axes in front of its own.
  Stage BuildTiledStage(std::size_t member) const;

 private:
  // Tile t covers [t * length + before, (t + 1) * length + after) of an axis.
  struct Halo {
    std::int64_t before = 0;
    std::int64_t after = 0;

    Halo Union(Halo other) const { return {std::min(before, other.before), std::max(after, other.after)}; }
  };
  // Lengths are in units of the tiling axis.
  struct AxisTiling {
    const TilingAxis* axis = nullptr;
    std::vector<Halo> halos;       // By member of the group, in that stage's indices.
    std::int64_t halo_length = 0;  // The widest.
    std::int64_t tile_length = 1;
    std::int64_t total_length = 1;
    std::int64_t stride_bytes = 0;  // Of one unit, in the large array where that is smallest.

    bool IsSplit() const { return tile_length < total_length; }
  };
  // Of one tile.
  struct Footprint {
    double cost = 0;  // The bytes, or their equivalent in arithmetic if that is more.
    double bytes = 0;
    double scratch_bytes = 0;
  };

  bool ComputeHalos(AxisTiling& tiling) const;
  void ShrinkAxesWithHalos(std::int64_t min_halos_per_tile, bool (Tiling::*is_small_enough)() const);
  std::int64_t FindMinStrideBytes(const TilingAxis& axis) const;
  std::int64_t GetMinTileLength(const AxisTiling& tiling) const;
  std::int64_t GetHaloAlignment(const AxisTiling& tiling) const;
  Dims GetTileExtents(std::size_t member) const;
  Footprint EstimateFootprint() const;
  bool FitsInCache(const Footprint& footprint) const;
  bool HasEnoughTiles(const Footprint& footprint, std::int64_t tile_count) const;
  bool MeetsHaloTargets() const;

  const FusionGroup& group_;
  const PlanOptions& options_;
  const Machine& machine_;
  std::vector<AxisTiling> tilings_;  // By descending stride.
};

}  // namespace shapejit::codegen
