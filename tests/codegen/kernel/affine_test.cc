#include "codegen/kernel/affine.h"

#include "shapejit/error.h"
#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

TEST(AffineTest, DivisionsRoundTowardsTheInfinities) {
  EXPECT_EQ(FloorDiv(7, 2), 3);
  EXPECT_EQ(FloorDiv(-7, 2), -4);
  EXPECT_EQ(FloorDiv(7, -2), -4);
  EXPECT_EQ(FloorDiv(-8, 2), -4);
  EXPECT_EQ(CeilDiv(7, 2), 4);
  EXPECT_EQ(CeilDiv(-7, 2), -3);
  EXPECT_EQ(RoundUp(17, 16), 32);
  EXPECT_EQ(RoundUp(-17, 16), -16);
  EXPECT_EQ(RoundUpToOddMultiple(32, 16), 48);
  EXPECT_EQ(RoundUpToOddMultiple(48, 16), 48);
}

TEST(AffineTest, ProductSaturatesUnlessAFactorIsZero) {
  EXPECT_EQ(Product(Dims{}), 1);
  EXPECT_EQ(Product(Dims{3, 4, 5}), 60);
  EXPECT_EQ(Product(Dims{INT64_MAX / 2, 3}), INT64_MAX);
  EXPECT_EQ(Product(Dims{INT64_MAX / 2, 3, 0}), 0);
}

TEST(AffineTest, TermsStaySortedAndNonzero) {
  const Affine sum = (kI2 * 5) + kI0 + (kI1 * 3) + 7;
  EXPECT_THAT(sum.terms, ElementsAre(Affine::Term{0, 1}, Affine::Term{1, 3}, Affine::Term{2, 5}));
  EXPECT_EQ(sum.constant, 7);
  EXPECT_EQ(sum.GetScale(2), 5);
  EXPECT_EQ(sum.GetScale(3), 0);
  EXPECT_THAT((sum - (kI1 * 3)).terms, ElementsAre(Affine::Term{0, 1}, Affine::Term{2, 5}));
  EXPECT_EQ(sum * 0, Affine(0));
  EXPECT_TRUE(Affine::Axis(1, 0).IsConstant());
}

TEST(AffineTest, BoundsFollowTheSignOfEachScale) {
  const Interval bounds = ((kI0 * 10) - (kI1 * 3) + 2).ComputeBounds(Dims{4, 5});
  EXPECT_EQ(bounds.low, -10);
  EXPECT_EQ(bounds.high, 32);
}

TEST(AffineTest, SubstitutesAllAxesAtOnce) {
  EXPECT_EQ(((kI0 * 10) + kI1 + 1).Substitute(Index{kI1 + 2, kI0 - (kI1 * 10)}), kI0 + 21);
  EXPECT_EQ(Dot({kI1, kI0 + 1}, Dims{8, -1}), (kI1 * 8) - kI0 - 1);
}

TEST(AffineTest, RejectsOffsetsAbove2To55) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 55;
  const auto throws_overflow = ::testing::ThrowsMessage<Error>(::testing::HasSubstr("exceeds 2^55"));
  EXPECT_EQ((kI0 * kLimit).ComputeBounds(Dims{2}).high, kLimit);
  EXPECT_THAT([] { (kI0 * kLimit).ComputeBounds(Dims{3}); }, throws_overflow);
  EXPECT_THAT([] { return kI0 * (-kLimit - 1); }, throws_overflow);
  EXPECT_THAT([] { return kI0 * kLimit * kLimit; }, throws_overflow);
}

TEST(AffineTest, EvaluatesABoundsCheckAtItsEnds) {
  const BoundsCheck check{kI0, 10};
  EXPECT_EQ(check.EvaluateCheck({0, 9}), CheckResult::kAlways);
  EXPECT_EQ(check.EvaluateCheck({-1, 0}), CheckResult::kSometimes);
  EXPECT_EQ(check.EvaluateCheck({9, 10}), CheckResult::kSometimes);
  EXPECT_EQ(check.EvaluateCheck({-5, -1}), CheckResult::kNever);
  EXPECT_EQ(check.EvaluateCheck({10, 20}), CheckResult::kNever);
  EXPECT_EQ((BoundsCheck{kI0, 0}.EvaluateCheck({-1, 1})), CheckResult::kNever);
}

}  // namespace
}  // namespace shapejit::codegen
