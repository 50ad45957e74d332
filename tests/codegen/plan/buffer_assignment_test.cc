#include "codegen/plan/buffer_assignment.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

// Returns the offset of each interval, then the total size, with an alignment of 64 bytes.
Dims AssignOffsets(std::vector<BufferInterval> intervals) {
  const std::int64_t total_bytes = AssignBufferOffsets(intervals, 64);
  Dims offsets;
  for (const BufferInterval& interval : intervals) offsets.push_back(interval.offset);
  offsets.push_back(total_bytes);
  return offsets;
}

TEST(BufferAssignmentTest, NoBufferNeedsNoMemory) { EXPECT_THAT(AssignOffsets({}), ElementsAre(0)); }

TEST(BufferAssignmentTest, AlignsBuffersThatAreLiveTogether) {
  EXPECT_THAT(AssignOffsets({{65, 0, 2}, {64, 0, 2}, {1, 1, 2}}), ElementsAre(0, 128, 192, 256));
}

TEST(BufferAssignmentTest, ReusesMemoryOnlyAfterTheLastUse) {
  EXPECT_THAT(AssignOffsets({{64, 0, 1}, {64, 1, 2}, {64, 2, 3}, {64, 3, 4}}), ElementsAre(0, 64, 0, 64, 128));
}

TEST(BufferAssignmentTest, TakesTheFirstGapThatFits) {
  // After step 0 there is a gap of 128 bytes at offset 64.
  const auto assign_with_last = [](std::int64_t bytes) {
    return AssignOffsets({{64, 0, 1}, {128, 0, 0}, {64, 0, 1}, {bytes, 1, 1}});
  };
  EXPECT_THAT(assign_with_last(128), ElementsAre(0, 64, 192, 64, 256));
  EXPECT_THAT(assign_with_last(129), ElementsAre(0, 64, 192, 256, 448));
}

TEST(BufferAssignmentTest, AssignsInOrderOfFirstUse) {
  EXPECT_THAT(AssignOffsets({{64, 5, 6}, {128, 0, 5}}), ElementsAre(128, 0, 192));
}

}  // namespace
}  // namespace shapejit::codegen
