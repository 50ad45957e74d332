#include "codegen/plan/split_reduction.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

constexpr std::int64_t kMebi = 1 << 20;

// Returns the sum or the cumulative sum of an f32 array along its last dimension.
TestPipeline MakeRowReduction(StageKind kind, const Dims& dims) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter(dims);
  const int output = pipeline.AddResult(kind == StageKind::kScan ? dims : Dims(dims.begin(), dims.end() - 1));
  pipeline.AddStep(MakeSumStage(dims, pipeline.MakeIdentityAccess(input), pipeline.MakeIdentityAccess(output)));
  pipeline.steps[0].stage.kind = kind;
  return pipeline;
}

// The default chunk is 65,536 elements of f32.
std::vector<Step> SplitAndVerify(Pipeline pipeline, const PlanOptions& options = {}) {
  SplitLongReductions(pipeline, options);
  VerifyPipeline(pipeline, "splitting reductions");
  return std::move(pipeline.steps);
}

std::size_t CountSplitSteps(StageKind kind, const Dims& dims) {
  return SplitAndVerify(MakeRowReduction(kind, dims)).size();
}

TEST(SplitReductionTest, AppliesTheInitOnlyInTheCombine) {
  const std::vector<Step> steps = SplitAndVerify(MakeRowReduction(StageKind::kReduce, {kMebi}));
  ASSERT_EQ(steps.size(), 2);
  const Stage& partial = steps[0].stage;
  const Stage& combine = steps[1].stage;
  EXPECT_THAT(partial.extents, ElementsAre(16, 65536));
  EXPECT_EQ(partial.reduction_axis_count, 1);
  EXPECT_EQ(GetOnlyLoad(partial).offset, (kI0 * 65536) + kI1);
  EXPECT_THAT(partial.reduction.inits, IsEmpty());
  EXPECT_THAT(combine.extents, ElementsAre(16));
  EXPECT_EQ(GetOnlyLoad(combine), partial.stores[0].access);
  EXPECT_EQ(combine.reduction.inits.size(), 1);
  EXPECT_FALSE(steps[1].starts_kernel);
}

TEST(SplitReductionTest, AlignsChunksAndBoundsTheLastOne) {
  const std::vector<Step> steps = SplitAndVerify(MakeRowReduction(StageKind::kReduce, {1'000'000}));
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[0].stage.extents, ElementsAre(15, 261 * 256));
  EXPECT_THAT(steps[0].stage.reduction.bounds, ElementsAre(BoundsCheck{(kI0 * 261 * 256) + kI1, 1'000'000}));
  EXPECT_THAT(steps[1].stage.reduction.bounds, IsEmpty());
}

TEST(SplitReductionTest, SplitsAReduceOfTwoChunksAndTooFewOutputs) {
  EXPECT_EQ(CountSplitSteps(StageKind::kReduce, {(2 * 65536) - 1}), 1);
  EXPECT_EQ(CountSplitSteps(StageKind::kReduce, {2 * 65536}), 2);
  EXPECT_EQ(CountSplitSteps(StageKind::kReduce, {15, kMebi}), 2);
  EXPECT_EQ(CountSplitSteps(StageKind::kReduce, {16, kMebi}), 1);
}

TEST(SplitReductionTest, NeverSplitsAnInOrderReducer) {
  for (const StageKind kind : {StageKind::kReduce, StageKind::kScan}) {
    TestPipeline pipeline = MakeRowReduction(kind, {kMebi});
    pipeline.steps[0].stage.reduction.reducer.identity.clear();
    EXPECT_EQ(SplitAndVerify(pipeline).size(), 1);
  }
}

TEST(SplitReductionTest, DoesNotSplitIfTheBackEndParallelizesWithinAStage) {
  const TestPipeline pipeline = MakeRowReduction(StageKind::kReduce, {4, kMebi});
  PlanOptions options{.machine = {.target_tile_count = 8}};
  EXPECT_THAT(SplitAndVerify(pipeline, options)[0].stage.extents, ElementsAre(4, 64, 16384));
  options.machine.threads_per_stage = 1024;
  const std::vector<Step> steps = SplitAndVerify(pipeline, options);
  ASSERT_EQ(steps.size(), 1);
  EXPECT_THAT(steps[0].stage.extents, ElementsAre(4, kMebi));
}

TEST(SplitReductionTest, SplitsAColumnSumIntoWholeRowsOnlyForAPrefetcher) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter({4096, 4096});
  pipeline.AddSum(input, {kI1, kI0}, 4096, pipeline.AddResult({4096}));
  const std::vector<Step> steps = SplitAndVerify(pipeline);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[0].stage.extents, ElementsAre(4096, 64, 64));
  EXPECT_EQ(steps[0].stage.stores[0].access.offset, kI0 + (kI1 * 4096));
  EXPECT_TRUE(steps[1].starts_kernel);
  EXPECT_EQ(SplitAndVerify(pipeline, {.machine = {.prefetch_run_count = 0}}).size(), 1);
}

TEST(SplitReductionTest, SplitsAScanIntoTotalsCarriesAndChunkScans) {
  const std::vector<Step> steps = SplitAndVerify(MakeRowReduction(StageKind::kScan, {kMebi}));
  ASSERT_EQ(steps.size(), 3);
  const Stage& totals = steps[0].stage;
  const Stage& carries = steps[1].stage;
  const Stage& apply = steps[2].stage;
  EXPECT_EQ(totals.kind, StageKind::kReduce);
  EXPECT_THAT(totals.extents, ElementsAre(16, 65536));
  // The scan of the totals is exclusive, and starts from the original init.
  EXPECT_EQ(carries.kind, StageKind::kScan);
  EXPECT_EQ(GetOnlyLoad(carries), (Access{totals.stores[0].access.buffer, kI0 - 1, {{kI0 - 1, 16}}, {kI0 - 1}}));
  EXPECT_EQ(carries.graph.GetConstantBits(carries.reduction.inits.at(0)), 0x3f800000);  // 1
  EXPECT_EQ(apply.kind, StageKind::kScan);
  EXPECT_THAT(apply.extents, ElementsAre(16, 65536));
  EXPECT_EQ(apply.graph.access(apply.graph[apply.reduction.inits.at(0)]), carries.stores[0].access);
}

TEST(SplitReductionTest, SplitsAScanOnlyIfThatRepaysTheSecondRead) {
  EXPECT_EQ(CountSplitSteps(StageKind::kScan, {(4 * 65536) - 1}), 1);
  EXPECT_EQ(CountSplitSteps(StageKind::kScan, {4 * 65536}), 3);
  EXPECT_EQ(CountSplitSteps(StageKind::kScan, {2, 32 * 65536}), 1);
  EXPECT_EQ(CountSplitSteps(StageKind::kScan, {2, 33 * 65536}), 3);
}

}  // namespace
}  // namespace shapejit::codegen
