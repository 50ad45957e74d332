#include "codegen/plan/transpose_staging.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

Pipeline StageTranspose(std::int64_t row_count, std::int64_t column_count, std::int64_t conflict_stride = 4096) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter({row_count, column_count});
  pipeline.AddCopy(input, {kI1, kI0}, pipeline.AddResult({column_count, row_count}));
  StageConflictingTransposes(pipeline, {.machine = {.cache_conflict_stride = conflict_stride}});
  VerifyPipeline(pipeline, "staging transposes");
  return pipeline;
}

TEST(TransposeStagingTest, CopiesTheInputInItsOwnLayoutFirst) {
  const Pipeline pipeline = StageTranspose(2048, 1024);
  ASSERT_EQ(pipeline.steps.size(), 2);
  const Stage& copy = pipeline.steps[0].stage;
  const Access& staged = copy.stores[0].access;
  EXPECT_EQ(GetOnlyLoad(copy).buffer, 0);
  EXPECT_EQ(staged.offset, kI0 + (kI1 * 1024));
  EXPECT_FALSE(pipeline.arrays[staged.buffer].location);
  EXPECT_EQ(GetOnlyLoad(pipeline.steps[1].stage), staged);
}

TEST(TransposeStagingTest, NeedsAConflictOnBothSides) {
  EXPECT_EQ(StageTranspose(1024, 1000).steps.size(), 1);
  EXPECT_EQ(StageTranspose(1000, 1024).steps.size(), 1);
  EXPECT_EQ(StageTranspose(1024, 1024, /*conflict_stride=*/0).steps.size(), 1);
}

TEST(TransposeStagingTest, SkipsThinAndSmallArrays) {
  EXPECT_EQ(StageTranspose(63, 1024, 4).steps.size(), 1);
  EXPECT_EQ(StageTranspose(64, 1024, 4).steps.size(), 2);
  // 64 x 384 elements are exactly Machine::serial_bytes.
  EXPECT_EQ(StageTranspose(64, 384, 4).steps.size(), 1);
  EXPECT_EQ(StageTranspose(64, 385, 4).steps.size(), 2);
}

}  // namespace
}  // namespace shapejit::codegen
