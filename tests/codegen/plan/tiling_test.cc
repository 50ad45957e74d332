#include "codegen/plan/tiling.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

class TilingTest : public ::testing::Test {
 protected:
  // A copy to an intermediate, and the sum of each of its rows. With 512 columns, one row touches 2048 + 2048 + 4
  // bytes, and needs 2048 + kScratchAlignment bytes of scratch.
  void BuildRowSums(std::int64_t row_count, std::int64_t column_count) {
    const int intermediate = BuildCopy({row_count, column_count});
    pipeline_.AddSum(intermediate, {kI0, kI1}, column_count, pipeline_.AddResult({row_count}));
  }

  // A copy of 2^20 elements to an intermediate, which it returns, and a window of three taps on that.
  int BuildWindow() {
    constexpr std::int64_t kLength = 1 << 20;
    const int intermediate = BuildCopy({kLength});
    pipeline_.AddSum(intermediate, {kI0 + kI1}, 3, pipeline_.AddResult({kLength - 2}));
    return intermediate;
  }

  int BuildCopy(const Dims& dims) {
    pipeline_ = {};
    const int input = pipeline_.AddParameter(dims);
    const int intermediate = pipeline_.AddIntermediate(dims);
    pipeline_.AddCopy(input, MakeIdentityIndex(dims.size()), intermediate);
    return intermediate;
  }

  // Tiles all the steps as one group. The result is valid until the next call.
  Tiling MakeTiling(const PlanOptions& options = {}) {
    options_ = options;
    FusionGroup& group = group_.emplace(pipeline_, 0);
    for (int step = 1; step < std::ssize(pipeline_.steps); ++step) group.Add(step);
    group.Close();
    return {group, options_};
  }

  Dims CountGrownTiles(const PlanOptions& options = {}) {
    Tiling tiling = MakeTiling(options);
    tiling.Grow();
    return tiling.GetTileCounts();
  }

  TestPipeline pipeline_;
  PlanOptions options_;
  std::optional<FusionGroup> group_;
};

TEST_F(TilingTest, TheSmallestTileIsOneContiguousRun) {
  BuildRowSums(1000, 512);
  EXPECT_THAT(MakeTiling().GetTileCounts(), ElementsAre(1000));
  BuildRowSums(1000, 16);  // Eight rows are Machine::min_contiguous_bytes.
  EXPECT_THAT(MakeTiling().GetTileCounts(), ElementsAre(125));
}

TEST_F(TilingTest, TilesOfShortRowsShareNoCacheLine) {
  BuildRowSums(1024, 65);  // Two rows are a run, but only 16 rows are a multiple of 64 bytes.
  EXPECT_THAT(MakeTiling().GetTileCounts(), ElementsAre(64));
  EXPECT_THAT(MakeTiling({.machine = {.coherence_bytes = 1}}).GetTileCounts(), ElementsAre(512));
}

TEST_F(TilingTest, IsProfitableOnlyIfTheSmallestTileFitsInCache) {
  BuildRowSums(1000, 512);
  EXPECT_TRUE(MakeTiling({.machine = {.max_tile_bytes = 4100}}).IsProfitable());
  EXPECT_FALSE(MakeTiling({.machine = {.max_tile_bytes = 4099}}).IsProfitable());
  EXPECT_TRUE(MakeTiling({.machine = {.max_scratch_bytes = 2112}}).IsProfitable());
  EXPECT_FALSE(MakeTiling({.machine = {.max_scratch_bytes = 2111}}).IsProfitable());
}

TEST_F(TilingTest, IsProfitableOnlyIfLargeTilesAreNumerous) {
  BuildRowSums(4, 65536);
  EXPECT_TRUE(MakeTiling().IsProfitable());
  BuildRowSums(3, 65536);
  EXPECT_FALSE(MakeTiling().IsProfitable());
  BuildRowSums(3, 512);
  EXPECT_TRUE(MakeTiling().IsProfitable());
}

TEST_F(TilingTest, GrowsToTheTargetSizeWithinTheScratchLimit) {
  BuildRowSums(1000, 512);
  EXPECT_THAT(CountGrownTiles({.fused_tile_bytes = 8 * 4100}), ElementsAre(125));
  EXPECT_THAT(CountGrownTiles({.fused_tile_bytes = (8 * 4100) + 1}), ElementsAre(63));
  EXPECT_THAT(CountGrownTiles({.machine = {.max_scratch_bytes = 10'000}}), ElementsAre(250));
  BuildRowSums(8, 512);
  EXPECT_THAT(CountGrownTiles(), IsEmpty());
}

TEST_F(TilingTest, BoundsTheLastTile) {
  BuildRowSums(1000, 512);
  Tiling tiling = MakeTiling();
  tiling.Grow();
  const Stage sum = tiling.BuildTiledStage(1);
  EXPECT_THAT(sum.extents, ElementsAre(63, 16, 512));
  EXPECT_EQ(sum.tile_axis_count, 1);
  EXPECT_THAT(sum.bounds, ElementsAre(BoundsCheck{(kI0 * 16) + kI1, 1000}));
  EXPECT_EQ(sum.stores[0].access.offset, (kI0 * 16) + kI1);
}

TEST_F(TilingTest, TheProducerOfAWindowComputesAHalo) {
  BuildWindow();
  // With its halo, a tile of 65,536 elements would exceed PlanOptions::halo_scratch_bytes.
  const Tiling tiling = MakeTiling();
  EXPECT_TRUE(tiling.IsProfitable());
  EXPECT_THAT(tiling.BuildTiledStage(0).extents, ElementsAre(32, 32768 + 2));
  EXPECT_EQ(GetOnlyLoad(tiling.BuildTiledStage(0)).offset, (kI0 * 32768) + kI1);
  EXPECT_THAT(tiling.BuildTiledStage(1).extents, ElementsAre(32, 32768, 3));
}

TEST_F(TilingTest, AlignsBothSidesOfAHalo) {
  constexpr std::int64_t kLength = 1 << 20;
  const int intermediate = BuildCopy({kLength});
  pipeline_.AddSum(intermediate, {kI0 + kI1 - 1}, 3, pipeline_.AddResult({kLength}));
  const Stage producer = MakeTiling({.machine = {.halo_alignment_bytes = 16}}).BuildTiledStage(0);
  EXPECT_THAT(producer.extents, ElementsAre(32, 4 + 32768 + 4));
  EXPECT_THAT(producer.bounds, ElementsAre(BoundsCheck{(kI0 * 32768) + kI1 - 4, kLength}));
}

TEST_F(TilingTest, AResultHasNoHaloSinceTwoTilesWouldWriteIt) {
  const int intermediate = BuildWindow();
  pipeline_.arrays[intermediate].location = Location{Location::Space::kResult, 1};
  EXPECT_THAT(MakeTiling().GetTileCounts(), IsEmpty());
  EXPECT_FALSE(MakeTiling().IsProfitable());
}

TEST_F(TilingTest, ASingleStageHasNoTilesIfTheBackEndParallelizesIt) {
  const int output = BuildCopy({1 << 20});
  pipeline_.arrays[output].location = Location{Location::Space::kResult};
  EXPECT_THAT(CountGrownTiles(), ElementsAre(128));  // 32 KiB of input and 32 KiB of output.
  EXPECT_THAT(CountGrownTiles({.machine = {.threads_per_stage = 1024}}), IsEmpty());
}

}  // namespace
}  // namespace shapejit::codegen
