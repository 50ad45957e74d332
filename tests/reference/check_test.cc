#include "shapejit/check.h"

#include <gmock/gmock.h>

#include <cmath>

#include "reference/interpreter.h"

namespace shapejit {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

Module ParseEntry(const std::string& body) {
  return Module::Parse(
      "HloModule m add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) } ENTRY e {" + body +
      "}");
}

TEST(CheckTest, DataMovementMustKeepEveryBit) {
  const Module module = ParseEntry("x = f32[2] parameter(0) r = f32[2] reverse(x), dimensions={0}");
  const std::vector<Literal> inputs = {Literal::Vector<float>({0, 1})};
  EXPECT_EQ(FindMismatch(module, inputs, {Literal::Vector<float>({1, 0})}), std::nullopt);
  EXPECT_THAT(FindMismatch(module, inputs, {Literal::Vector<float>({1, -0.0F})}), Optional(HasSubstr("at [1]")));
  EXPECT_THAT(FindMismatch(module, inputs, {Literal::Vector<float>({1})}), Optional(HasSubstr("f32[1]")));
}

TEST(CheckTest, MaximumIsExactButForTheSignOfZero) {
  const Module module = ParseEntry("x = f32[2] parameter(0) n = f32[2] negate(x) r = f32[2] maximum(x, n)");
  const std::vector<Literal> inputs = {Literal::Vector<float>({0, 1})};
  for (const float zero : {0.0F, -0.0F})
    EXPECT_EQ(FindMismatch(module, inputs, {Literal::Vector<float>({zero, 1})}), std::nullopt);
  EXPECT_NE(FindMismatch(module, inputs, {Literal::Vector<float>({0, std::nextafter(1.0F, 2.0F)})}), std::nullopt);
}

TEST(CheckTest, LargeIntegersMustBeEqual) {
  const Module module = ParseEntry("x = s64[] parameter(0) r = s64[] add(x, x)");
  constexpr std::int64_t kLarge = std::int64_t{1} << 60;
  EXPECT_NE(FindMismatch(module, {Literal::Scalar(kLarge)}, {Literal::Scalar(2 * kLarge + 1)}), std::nullopt);
}

TEST(CheckTest, SumsMayBeReassociatedButNotWrong) {
  const Module module = ParseEntry(
      "x = f32[200,64] parameter(0) z = f32[] constant(0) r = f32[200] reduce(x, z), dimensions={1}, to_apply=add");
  const std::vector<Literal> inputs = RandomInputs(module);
  Literal sums(module.ResultShapes()[0]);
  for (int i = 0; const float x : inputs[0].Elements<float>()) sums.Elements<float>()[i++ / 64] += x;
  ASSERT_FALSE(sums == reference::Evaluate(module.ir(), inputs)[0]);
  EXPECT_EQ(FindMismatch(module, inputs, {sums}), std::nullopt);

  const float correct = sums.Elements<float>()[7];
  for (const float wrong : {correct + 2e-4F, NAN, INFINITY}) {
    sums.Elements<float>()[7] = wrong;
    EXPECT_THAT(FindMismatch(module, inputs, {sums}), Optional(HasSubstr("1 of 200 elements differ; at [7]")));
  }
}

TEST(CheckTest, HalfIntermediatesMayStayWide) {
  const Module module = ParseEntry(
      "x = bf16[500] parameter(0) y = bf16[500] parameter(1) p = bf16[500] multiply(x, y) r = f32[500] convert(p)");
  const std::vector<Literal> inputs = RandomInputs(module);
  Literal products(module.ResultShapes()[0]);
  for (std::int64_t i = 0; i < 500; ++i) products.Set({i}, inputs[0].Get({i}) * inputs[1].Get({i}));
  EXPECT_EQ(FindMismatch(module, inputs, {products}), std::nullopt);
  products.Set({3}, products.Get({3}) * 1.05);
  EXPECT_NE(FindMismatch(module, inputs, {products}), std::nullopt);
}

TEST(CheckTest, AnApproximateResultDoesNotLoosenTheOthers) {
  const Module module = ParseEntry(
      "x = f32[2] parameter(0) t = call(x), to_apply={ p = f32[2] parameter(0) r = tuple(add(p, p), p) } "
      "moved = reverse(t#1), dimensions={0} r = tuple(t#0, moved, abs(x))");
  const std::vector<Literal> inputs = {Literal::Vector<float>({0, 1})};
  const auto check = [&](float sum, float moved_zero, float magnitude) {
    return FindMismatch(module, inputs,
                        {Literal::Vector<float>({0, sum}), Literal::Vector<float>({1, moved_zero}),
                         Literal::Vector<float>({0, magnitude})});
  };
  EXPECT_EQ(check(std::nextafter(2.0F, 3.0F), 0, 1), std::nullopt);
  EXPECT_THAT(check(2, -0.0F, 1), Optional(HasSubstr("result 1")));
  EXPECT_THAT(check(2, 0, std::nextafter(1.0F, 2.0F)), Optional(HasSubstr("result 2")));
}

TEST(CheckTest, ASlotOfAReducerIsLoosenedOnlyByTheSlotsThatItReads) {
  const auto check = [](const std::string& second_slot) {
    const Module module = ParseEntry(
        "x = f32[2] parameter(0) z = f32[] constant(0) r = reduce(x, x, z, z), dimensions={0}, to_apply={ "
        "a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] parameter(2) d = f32[] parameter(3) "
        "r = tuple(add(a, c), " +
        second_slot + ") }");
    return FindMismatch(module, {Literal::Vector<float>({1, 1})},
                        {Literal::Scalar(2.0F), Literal::Scalar(std::nextafter(1.0F, 2.0F))});
  };
  EXPECT_THAT(check("maximum(b, d)"), Optional(HasSubstr("result 1")));
  EXPECT_EQ(check("maximum(a, d)"), std::nullopt);
}

// Checks `actual` as the result of `definition`, in which d = x * x - y is zero up to rounding if y is 0.01 rounded.
std::optional<std::string> CheckAfterCancellation(const std::string& definition, float y, float actual) {
  const Module module =
      ParseEntry("x = f32[] parameter(0) y = f32[] parameter(1) d = subtract(multiply(x, x), y) r = " + definition);
  return FindMismatch(module, {Literal::Scalar(0.1F), Literal::Scalar(y)}, {Literal::Scalar(actual)});
}

TEST(CheckTest, ANanInANoisyRunAllowsOnlyNearbyFiniteValues) {
  const float square = 0.1F * 0.1F;
  for (const float y : {square, std::nextafter(square, 1.0F)}) {  // The reference gives 0, and then NaN.
    for (const float valid : {0.0F, 3e-5F, NAN})
      EXPECT_EQ(CheckAfterCancellation("sqrt(d)", y, valid), std::nullopt) << valid;
    EXPECT_NE(CheckAfterCancellation("sqrt(d)", y, 1), std::nullopt);
  }
}

TEST(CheckTest, APoleAllowsOnlyLargeValues) {
  const std::string reciprocal = "divide(f32[] constant(1), d)";
  const float square = 0.1F * 0.1F;  // The reference divides by zero.
  for (const float valid : {-2e9F, 1e12F, -INFINITY}) {
    EXPECT_EQ(CheckAfterCancellation(reciprocal, square, valid), std::nullopt) << valid;
  }
  EXPECT_NE(CheckAfterCancellation(reciprocal, square, 1), std::nullopt);
}

TEST(CheckTest, AnOverflowInANoisyRunAllowsOnlyLargeValues) {
  const Module module = ParseEntry("x = f32[] parameter(0) r = multiply(x, x)");
  const std::vector<Literal> inputs = {Literal::Scalar(std::nextafter(0x1p64F, 0.0F))};  // Its square is just finite.
  EXPECT_EQ(FindMismatch(module, inputs, {Literal::Scalar(INFINITY)}), std::nullopt);
  EXPECT_NE(FindMismatch(module, inputs, {Literal::Scalar(1e30F)}), std::nullopt);
}

}  // namespace
}  // namespace shapejit
