// Results whose intermediate values would leave the range of their type, or lose monotonicity, if reassociated naively.
#include <algorithm>
#include <array>
#include <cmath>

#include "shapejit/builder.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

class RangeTest : public TargetTest {
 protected:
  void ExpectProduct(Type type, const std::vector<double>& factors, double expected) const {
    Builder b;
    const Literal input = Literal::FromDoubles(Shape(type, {std::ssize(factors)}), factors);
    const Module module = b.Build(b.Reduce(b.Parameter(input.shape()), 1, Combiner::Mul(), {0}));
    const Literal actual = RunGuarded(module, options(), {input})[0];
    EXPECT_TRUE(Near(actual, Literal::Scalar(type, expected))) << input.ToString();
    EXPECT_TRUE(std::isnan(expected) || std::signbit(actual.Get({})) == std::signbit(expected));
  }

  // Returns y, the mean and the variance.
  std::vector<Literal> RunBatchNorm(const Literal& x) const {
    Builder b;
    const Shape features(x.shape().type(), {x.shape().dims()[1]});
    const Module module = b.Build(b.BatchNormTraining(b.Parameter(x.shape()), b.Constant(Literal::Filled(features, 1)),
                                                      b.Constant(Literal::Filled(features, 0)), 1e-3F, 1));
    return RunGuarded(module, options(), {x});
  }
};
SHAPEJIT_TEST_ON(RangeTest, GetAllTargets());

WindowSpec MakePrefixWindow(std::int64_t length, bool reverse) {
  return {.size = {length, 1},
          .padding = ExplicitPadding{{reverse ? 0 : length - 1, reverse ? length - 1 : 0}, {0, 0}}};
}

TEST_P(RangeTest, ProductLeavesTheRangeOnlyIfItsValueDoes) {
  for (const Type type : {Type::kF32, Type::kF64}) {
    const bool is_f32 = type == Type::kF32;
    const double huge = is_f32 ? 0x1p127 : 0x1p1023;
    const double subnormal = is_f32 ? 0x1p-149 : 0x1p-1074;
    std::vector<double> balanced(150, huge);
    balanced.resize(300, 1 / huge);
    ExpectProduct(type, balanced, 1);
    balanced[0] = -0.0;
    ExpectProduct(type, balanced, -0.0);
    balanced[0] = -INFINITY;
    ExpectProduct(type, balanced, -INFINITY);
    balanced[299] = 0;
    ExpectProduct(type, balanced, NAN);
    ExpectProduct(type, {subnormal, subnormal, huge, huge, 3}, 3 * (subnormal * huge) * (subnormal * huge));
    ExpectProduct(type, {huge, huge, 1 / huge, 1.5, 1}, 1.5 * huge);
    ExpectProduct(type, {huge, huge, 1 / huge, -2, 1}, -INFINITY);
    ExpectProduct(type, {subnormal, 0.25, 1, 4, 3}, 3 * subnormal);
    ExpectProduct(type, {subnormal, subnormal, subnormal, -1, 1}, -0.0);
  }
}

TEST_P(RangeTest, ProductsOfWindowsAndPrefixesStayInRange) {
  constexpr std::int64_t kLength = 400;
  for (const std::int64_t column_count : {1, 19}) {
    Literal x(Shape(Type::kF32, {kLength, column_count}));
    for (std::int64_t i = 0; float& element : x.Elements<float>())
      element = i++ / column_count % 4 < 2 ? 0x1p100F : 0x1p-100F;
    for (const std::int64_t size : {4, 12, 100}) {
      Builder b;
      const Module module = b.Build(b.ReduceWindow(b.Parameter(x.shape()), 3, Combiner::Mul(), {.size = {size, 1}}));
      EXPECT_TRUE(Produces(module, options(), {x},
                           {Literal::Filled(Shape(Type::kF32, {kLength - size + 1, column_count}), 3)}));
    }
    Literal expected(x.shape());
    for (std::int64_t i = 0; float& element : expected.Elements<float>()) {
      element = std::array{0x1p100F, INFINITY, 0x1p100F, 1.0F}[i++ / column_count % 4];
    }
    Builder b;
    const Op prefixes = b.ReduceWindow(b.Parameter(x.shape()), 1, Combiner::Mul(), MakePrefixWindow(kLength, false));
    EXPECT_TRUE(Produces(b.Build(prefixes), options(), {x}, {expected}));
  }
}

TEST_P(RangeTest, ScatteredProductStaysInRange) {
  Builder b;
  const Op x = b.Parameter(Shape(Type::kF32, {7}));
  const Op scattered =
      b.SelectAndScatter(x, b.Parameter(Shape(Type::kF32, {4})), 1, Combiner::Ge(), Combiner::Mul(), {.size = {4}});
  EXPECT_TRUE(Produces(b.Build(scattered), options(),
                       {Literal::Vector<float>({0, 0, 0, 9, 0, 0, 0}),
                        Literal::Vector<float>({0x1p100F, 0x1p100F, 0x1p-100F, 0x1p-99F})},
                       {Literal::Vector<float>({1, 1, 1, 2, 1, 1, 1})}));
}

TEST_P(RangeTest, ExponentSumOfALongProductDoesNotWrap) {
  if (IsSlow(target()) || target() == Target::kReference) GTEST_SKIP() << "2^26 elements take too long here";
  // Without its wide exponent, this product's would be 2^32.
  Builder b;
  const Op factors = b.Broadcast(b.Parameter(Shape(Type::kF32, {})), {1 << 26}, {});
  EXPECT_TRUE(Produces(b.Build(b.Reduce(factors, 1, Combiner::Mul(), {0})), options(), {Literal::Scalar(0x1p64F)},
                       {Literal::Scalar(INFINITY)}));
}

TEST_P(RangeTest, CumulativeSumOfNonNegativeValuesNeverDecreases) {
  if (target() == Target::kReference) GTEST_SKIP() << "the reference sums each prefix in order";
  const std::int64_t size = IsSlow(target()) ? 40'000 : 2'000'000;
  // These reach scans along the minor and the major axis, with several levels, split and unsplit.
  for (const std::int64_t column_count : {1, 3, 16, 200}) {
    for (const Dims& layout : {Dims{1, 0}, Dims{0, 1}}) {
      const std::int64_t length = (size / column_count) + 1;
      const bool reverse = column_count == 3;
      const Type type = column_count == 16 ? Type::kF64 : Type::kF32;
      // Mostly zeros, so that nothing hides a difference in rounding.
      std::vector<double> values = Literal::Random(Shape(Type::kF64, {length * column_count}), 1, -2, 1).ToDoubles();
      for (double& value : values) value = value > 0 ? std::pow(value, 8) : -0.0;
      const Literal x = Literal::FromDoubles(Shape(type, {length, column_count}, layout), values);
      Builder b;
      const Module module =
          b.Build(b.ReduceWindow(b.Parameter(x.shape()), 0.3, Combiner::Add(), MakePrefixWindow(length, reverse)));
      const std::vector<double> sums = Compile(module, options()).Run({x})[0].ToDoubles();
      std::int64_t decrease_count = 0;
      for (std::size_t i = column_count; i < sums.size(); ++i) {
        decrease_count += reverse ? sums[i] > sums[i - column_count] : sums[i] < sums[i - column_count];
      }
      EXPECT_EQ(decrease_count, 0) << module.ToString();
    }
  }
}

TEST_P(RangeTest, BatchNormOfAConstantHasNoVariance) {
  for (const auto& [type, value] : {std::pair{Type::kF32, 1e25},
                                    {Type::kF32, -3e38},
                                    {Type::kF32, 1e-42},
                                    {Type::kBF16, 1e37},
                                    {Type::kF64, 1.7e308}}) {
    const Literal x = Literal::Filled(Shape(type, {8001, 2}), value);
    const std::vector<Literal> results = RunBatchNorm(x);
    EXPECT_TRUE(Near(results[0], Literal(x.shape())));
    EXPECT_TRUE(Near(results[1], Literal::Filled(Shape(type, {2}), value)));
    EXPECT_TRUE(Near(results[2], Literal(Shape(type, {2}))));
  }
}

TEST_P(RangeTest, BatchNormVarianceIsFiniteIfItsValueIs) {
  constexpr std::int64_t kRowCount = 10'000;
  // The squares of feature 0 sum past the largest f32, and the one outlier of feature 1 squares past it.
  Literal x(Shape(Type::kF32, {kRowCount, 3}));
  for (std::int64_t row = 0; row < kRowCount; ++row) {
    x.Set({row, 0}, row % 2 == 0 ? 1e19 : -1e19);
    x.Set({row, 2}, row % 2 == 0 ? 1e-15 : -1e-15);
  }
  x.Set({kRowCount - 1, 1}, 1e21);
  EXPECT_TRUE(Near(RunBatchNorm(x)[2], Literal::Vector<float>({1e38F, 0.9999e38F, 1e-30F}), {.relative = 1e-5}));
}

}  // namespace
}  // namespace shapejit::test
