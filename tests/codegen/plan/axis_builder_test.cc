#include "codegen/plan/axis_builder.h"

#include <algorithm>

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

// Returns the finished stage of `axes`, with one store at each of `offsets`.
Stage FinishWithOffsets(const AxisBuilder& axes, const Index& offsets) {
  Stage stage;
  for (const Affine& offset : offsets) stage.stores.push_back({{0, offset}, stage.graph.Number(Type::kF32, 0)});
  return axes.Finish(stage);
}

TEST(AxisBuilderTest, DividesWithoutASplitIfTheRemainderStaysBelowTheDivisor) {
  AxisBuilder axes;
  const Affine row = axes.AddOutputAxis(5);
  const Affine column = axes.AddOutputAxis(3);
  const Division division = axes.Divide((row * 8) + column + 13, 4, /*ragged=*/false).value();
  EXPECT_EQ(division.quotient, (row * 2) + 3);
  EXPECT_EQ(division.remainder, column + 1);
  EXPECT_THAT(FinishWithOffsets(axes, {}).extents, ElementsAre(5, 3));
}

TEST(AxisBuilderTest, SplitsAnAxisAndKeepsEarlierIndicesValid) {
  AxisBuilder axes;
  const Affine index = axes.AddOutputAxis(12);
  const Division division = axes.Divide(index, 4, /*ragged=*/false).value();
  const Stage stage = FinishWithOffsets(axes, {index, division.quotient, division.remainder});
  EXPECT_THAT(stage.extents, ElementsAre(3, 4));
  EXPECT_THAT(stage.bounds, IsEmpty());
  EXPECT_EQ(stage.stores[0].access.offset, (kI0 * 4) + kI1);
  EXPECT_EQ(stage.stores[1].access.offset, kI0);
  EXPECT_EQ(stage.stores[2].access.offset, kI1);
}

TEST(AxisBuilderTest, ARaggedSplitNeedsPermissionAndAddsABound) {
  AxisBuilder axes;
  const Affine index = axes.AddReductionAxis(10);
  EXPECT_FALSE(axes.Divide(index + 3, 4, /*ragged=*/false));
  ASSERT_TRUE(axes.Divide(index + 3, 4, /*ragged=*/true));
  const Stage stage = FinishWithOffsets(axes, {});
  EXPECT_THAT(stage.extents, ElementsAre(4, 4));
  EXPECT_EQ(stage.reduction_axis_count, 2);
  EXPECT_THAT(stage.bounds, IsEmpty());
  EXPECT_THAT(stage.reduction.bounds, ElementsAre(BoundsCheck{(kI0 * 4) + kI1 - 3, 10}));
}

TEST(AxisBuilderTest, CannotDivideByANonMultipleOfTheScale) {
  AxisBuilder axes;
  EXPECT_FALSE(axes.Divide(axes.AddOutputAxis(12) * 3, 4, /*ragged=*/true));
}

TEST(AxisBuilderTest, NeverSplitsTheScanAxis) {
  AxisBuilder axes;
  const Index index{axes.AddOutputAxis(12), axes.AddOutputAxis(5)};
  ASSERT_TRUE(axes.ScanAlong(index, 0, 12, /*reverse=*/true));
  EXPECT_FALSE(axes.Divide(index[0], 4, /*ragged=*/true));
  const Stage stage = FinishWithOffsets(axes, index);
  EXPECT_EQ(stage.kind, StageKind::kScan);
  EXPECT_THAT(stage.extents, ElementsAre(5, 12));
  EXPECT_EQ(stage.stores[0].access.offset, Affine(11) - kI1);
}

// Enumerates the positions of the finished stage, and compares each with integer division.
void ExpectExactDivision(std::int64_t extent, std::int64_t scale, std::int64_t constant, std::int64_t divisor) {
  AxisBuilder axes;
  const Affine axis = axes.AddOutputAxis(extent);
  const Division division = axes.Divide((axis * scale) + constant, divisor, /*ragged=*/true).value();
  const Stage stage = FinishWithOffsets(axes, {axis, division.quotient, division.remainder});
  std::int64_t next_index = 0;
  for (std::int64_t position = 0; position < Product(stage.extents); ++position) {
    const std::int64_t minor_extent = stage.extents.back();
    const Index point =
        stage.extents.size() == 1 ? Index{position} : Index{position / minor_extent, position % minor_extent};
    const auto evaluate = [&](const Affine& affine) { return affine.Substitute(point).constant; };
    const auto fails = [&](const BoundsCheck& bound) {
      return evaluate(bound.index) < 0 || evaluate(bound.index) >= bound.limit;
    };
    if (std::ranges::any_of(stage.bounds, fails)) continue;
    const std::int64_t dividend = (next_index * scale) + constant;
    const std::int64_t quotient = FloorDiv(dividend, divisor);
    ASSERT_EQ(evaluate(stage.stores[0].access.offset), next_index++);
    ASSERT_EQ(evaluate(stage.stores[1].access.offset), quotient);
    ASSERT_EQ(evaluate(stage.stores[2].access.offset), dividend - (quotient * divisor));
  }
  ASSERT_EQ(next_index, extent);
}

TEST(AxisBuilderTest, RaggedDivisionIsExactAtEveryPosition) {
  for (const std::int64_t extent : {2, 5, 12}) {
    for (const std::int64_t scale : {1, -1, 2, -2}) {
      for (const std::int64_t divisor : {2, 4, 6}) {
        for (std::int64_t constant = -divisor; constant <= divisor; ++constant) {
          ASSERT_NO_FATAL_FAILURE(ExpectExactDivision(extent, scale, constant, divisor))
              << "(" << scale << " * i + " << constant << ") / " << divisor << " for i < " << extent;
        }
      }
    }
  }
}

}  // namespace
}  // namespace shapejit::codegen
