#include <cmath>
#include <functional>
#include <string>
#include <tuple>

#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/xla/arrays.h"

namespace shapejit::test {
namespace {

std::vector<Op> AddParameters(Builder& b, const std::vector<Literal>& inputs) {
  std::vector<Op> parameters;
  for (const Literal& input : inputs) parameters.push_back(b.Parameter(input.shape()));
  return parameters;
}

class BatchNormTest : public TargetTest {
 protected:
  void ExpectResults(Op root, const std::vector<Literal>& expected, double tolerance = 1e-5,
                     const std::vector<Literal>& inputs = {}) {
    EXPECT_TRUE(Produces(b_.Build(root), options(), inputs, expected, {.absolute = tolerance}));
  }
  Op AddPair(double first, double second) { return b_.Constant(MakeF32({2}, {first, second})); }
  Op SumPerFeature(Op x) { return b_.Reduce(x, 0, Combiner::Add(), {0, 2, 3}); }
  // Three samples of two features.
  static Literal MakeSamples(const std::vector<double>& values) { return MakeF32({3, 2, 1, 1}, values); }
  Op AddInput() { return b_.Constant(MakeSamples({-1, 4.1, 2, 4.1, 5, 4.4})); }

  Builder b_;
};
SHAPEJIT_TEST_ON(BatchNormTest, GetAllTargets());

TEST_P(BatchNormTest, SubtractsAlongTheFeatures) {
  ExpectResults(b_.Sub(AddInput(), AddPair(3.14, 4.25), {1}), {MakeSamples({-4.14, -0.15, -1.14, -0.15, 1.86, 0.15})});
}

TEST_P(BatchNormTest, Squares) {
  const Op x = AddInput();
  ExpectResults(x * x, {MakeSamples({1, 16.81, 4, 16.81, 25, 19.36})});
}

TEST_P(BatchNormTest, SumsEachFeature) { ExpectResults(SumPerFeature(AddInput()), {MakeF32({2}, {6, 12.6})}); }

TEST_P(BatchNormTest, SumsSquaredDeviations) {
  const Op deviation = b_.Sub(AddInput(), AddPair(2, 4.2), {1});
  ExpectResults(SumPerFeature(deviation * deviation), {MakeF32({2}, {18, 0.06})});
}

TEST_P(BatchNormTest, TakesTheRootOfTheVariance) {
  ExpectResults(b_.Sqrt(AddPair(6, 0.02)), {MakeF32({2}, {2.44948974, 0.14142136})});
}

TEST_P(BatchNormTest, ExpandedIntoElementwiseOpsAndReductions) {
  constexpr double kEpsilon = 1e-9;
  const Op x = AddInput();
  const Op centred = b_.Sub(x, SumPerFeature(x) / 3, {1});
  const Op deviation = b_.Sqrt(SumPerFeature(centred * centred) / 3);
  const Op is_large = b_.Gt(deviation, kEpsilon);
  EXPECT_EQ(is_large.shape(), Shape(Type::kPred, {2}));
  const Op normalised = b_.Mul(centred, 1 / b_.Select(is_large, deviation, AddPair(kEpsilon, kEpsilon)), {1});
  const double first = std::sqrt(6);
  const double second = std::sqrt(0.02);
  ExpectResults(b_.Add(b_.Mul(normalised, AddPair(1, 1), {1}), AddPair(0, 0), {1}),
                {MakeSamples({-3 / first, -0.1 / second, 0, -0.1 / second, 3 / first, 0.2 / second})}, 1e-4);
}

TEST_P(BatchNormTest, TrainsOnEitherOfTheLastTwoDimensions) {
  for (const auto& [dims, feature] : {std::pair{Dims{2, 2, 1, 2}, 3}, std::pair{Dims{2, 2, 2, 1}, 2}}) {
    const Op x = b_.Constant(MakeSequence(Shape(Type::kF32, dims), 1));
    ExpectResults(b_.BatchNormTraining(x, AddPair(2, 3), AddPair(1, 2), 0.001F, feature),
                  {MakeF32(dims, {-1.6, -2, 0.1, 0.6, 1.9, 3.3, 3.7, 6}), MakeF32({2}, {4, 5}), MakeF32({2}, {5, 5})},
                  0.1);  // The expected values have one decimal.
  }
}

TEST_P(BatchNormTest, TrainsOnTheOutermostDimension) {
  const Literal x = Literal::Filled(Shape(Type::kF32, {260, 2, 2}), 1);
  const Literal ones = Literal::Filled(Shape(Type::kF32, {260}), 1);
  const std::vector<Op> parameters = AddParameters(b_, {x, ones, ones});
  ExpectResults(b_.BatchNormTraining(parameters[0], parameters[1], parameters[2], 1, 0),
                {x, ones, Literal(ones.shape())}, 1e-5, {x, ones, ones});
}

TEST_P(BatchNormTest, TakesALargeNegativeEpsilon) {
  const std::vector<Literal> inputs = {MakeF32({1, 4, 1}, {0, 10, 20, 30}), MakeF32({1}, {1}), MakeF32({1}, {0})};
  const std::vector<Op> parameters = AddParameters(b_, inputs);
  ExpectResults(b_.BatchNormTraining(parameters[0], parameters[1], parameters[2], -100, 2),
                {MakeF32({1, 4, 1}, {-3, -1, 1, 3}), MakeF32({1}, {15}), MakeF32({1}, {125})}, 1e-4, inputs);
}

TEST_P(BatchNormTest, GradientAtZero) {
  const Shape shape(Type::kF32, {2, 2, 2, 1});
  ExpectResults(b_.BatchNormGrad(b_.Constant(Literal(shape)), AddPair(1, 1), AddPair(0, 0), AddPair(1, 1),
                                 b_.Constant(MakeSequence(shape, 1)), 0, 2),
                {MakeF32(shape.dims(), {-3, -3, -1, -1, 1, 1, 3, 3}), MakeF32({2}, {0, 0}), MakeF32({2}, {16, 20})});
}

struct BatchNormCase {
  Dims dims;
  int feature;
  double mean;
  double deviation;
};

const std::vector<BatchNormCase> kBatchNormCases = {
    {{2, 2, 2, 2}, 0, 100.2, 200},       {{2, 2, 2, 2}, 3, 300, 400},         {{1, 10, 1, 1}, 0, 10.1, 20.1},
    {{10, 10, 10, 10}, 1, 3.14, 314.15}, {{10, 10, 10, 10}, 2, 666.6, 777.7}, {{10, 10, 10, 10}, 1, -666.6, 777.7},
    {{10, 10, 10, 10}, 2, 0, 777.7},     {{1, 1, 10, 130}, 2, 0, 777.7},      {{1, 1, 130, 11}, 2, 0, 777.7},
    {{1, 1, 10, 1}, 3, 888.8, 9.9},      {{24, 129, 1, 2}, 2, 10000, 10000},  {{24, 129, 1, 2}, 3, 10000, 10000},
    {{1, 2, 3, 4}, 0, 100, 100},         {{1, 0, 100, 42}, 0, 100, 100},
};

// Random inputs, against the textbook formulas in double.
class BatchNormSizesTest : public ::testing::TestWithParam<std::tuple<Target, std::size_t>> {
 protected:
  using Term = std::function<double(const Dims&)>;
  static constexpr float kEpsilon = 0.001F;
  static constexpr double kScale = 2;
  static constexpr double kOffset = 1;

  void SetUp() override { SHAPEJIT_SKIP_UNLESS_AVAILABLE(std::get<Target>(GetParam())); }

  Literal ComputePerFeatureSum(const Term& term, double divisor) const {
    std::vector<double> sums(features_.ElementCount());
    for (std::int64_t i = 0; i < shape_.ElementCount(); ++i) {
      const Dims index = UnravelIndex(case_.dims, i);
      sums[index[case_.feature]] += term(index);
    }
    for (double& sum : sums) sum /= divisor;
    return Literal::FromDoubles(features_, sums);
  }
  double GetFeatureValue(const Literal& per_feature, const Dims& index) const {
    return per_feature.Get({index[case_.feature]});
  }
  double ComputeCentered(const Dims& index) const { return x_.Get(index) - GetFeatureValue(mean_, index); }
  double ComputeDeviation(const Dims& index) const { return std::sqrt(GetFeatureValue(variance_, index) + kEpsilon); }
  Literal ComputeNormalized() const {
    return TabulateArray(
        shape_, [&](const Dims& index) { return ComputeCentered(index) / ComputeDeviation(index) * kScale + kOffset; });
  }

  // The first result has values near 1. The others are sums, of terms as large as the inputs.
  void ExpectResults(Op root, const std::vector<Literal>& inputs, const std::vector<Literal>& expected) {
    const std::vector<Literal> results = RunGuarded(b_.Build(root), {.target = std::get<Target>(GetParam())}, inputs);
    ASSERT_EQ(results.size(), expected.size());
    for (std::size_t r = 0; r < results.size(); ++r) {
      EXPECT_TRUE(Near(results[r], expected[r], {.absolute = r == 0 ? 1e-4 : 1e-2, .relative = 1e-4}))
          << "result " << r;
    }
  }

  const BatchNormCase& case_ = kBatchNormCases[std::get<1>(GetParam())];
  const Shape shape_{Type::kF32, case_.dims};
  const Shape features_{Type::kF32, {case_.dims[case_.feature]}};
  const double elements_per_feature_ =
      static_cast<double>(shape_.ElementCount()) / static_cast<double>(features_.ElementCount());
  const Literal x_ = SampleNormal(shape_, case_.mean, case_.deviation);
  const Literal scale_ = Literal::Filled(features_, kScale);
  const Literal offset_ = Literal::Filled(features_, kOffset);
  const Literal mean_ =
      ComputePerFeatureSum([this](const Dims& index) { return x_.Get(index); }, elements_per_feature_);
  const Literal variance_ = ComputePerFeatureSum(
      [this](const Dims& index) { return ComputeCentered(index) * ComputeCentered(index); }, elements_per_feature_);
  Builder b_;
};
INSTANTIATE_TEST_SUITE_P(, BatchNormSizesTest,
                         ::testing::Combine(::testing::ValuesIn(GetAllTargets()),
                                            ::testing::Range(std::size_t{0}, kBatchNormCases.size())),
                         [](const auto& info) {
                           return std::string(NameOf(std::get<0>(info.param))) + "_" +
                                  std::to_string(std::get<1>(info.param));
                         });

TEST_P(BatchNormSizesTest, Training) {
  const std::vector<Literal> inputs = {x_, scale_, offset_};
  const std::vector<Op> parameters = AddParameters(b_, inputs);
  ExpectResults(b_.BatchNormTraining(parameters[0], parameters[1], parameters[2], kEpsilon, case_.feature), inputs,
                {ComputeNormalized(), mean_, variance_});
}

TEST_P(BatchNormSizesTest, Inference) {
  const std::vector<Literal> inputs = {x_, scale_, offset_, mean_, variance_};
  const std::vector<Op> parameters = AddParameters(b_, inputs);
  ExpectResults(b_.BatchNormInference(parameters[0], parameters[1], parameters[2], parameters[3], parameters[4],
                                      kEpsilon, case_.feature),
                inputs, {ComputeNormalized()});
}

TEST_P(BatchNormSizesTest, Gradient) {
  const Literal dy = SampleNormal(shape_, case_.mean, case_.deviation, /*seed=*/1);
  const Literal d_offset = ComputePerFeatureSum([&](const Dims& index) { return dy.Get(index); }, 1);
  const Literal d_scale = ComputePerFeatureSum(
      [&](const Dims& index) { return dy.Get(index) * ComputeCentered(index) / ComputeDeviation(index); }, 1);
  const Literal dx = TabulateArray(shape_, [&](const Dims& index) {
    const double projection = (GetFeatureValue(d_offset, index) +
                               GetFeatureValue(d_scale, index) * ComputeCentered(index) / ComputeDeviation(index)) /
                              elements_per_feature_;
    return (dy.Get(index) - projection) * kScale / ComputeDeviation(index);
  });
  const std::vector<Literal> inputs = {x_, scale_, mean_, variance_, dy};
  const std::vector<Op> parameters = AddParameters(b_, inputs);
  ExpectResults(b_.BatchNormGrad(parameters[0], parameters[1], parameters[2], parameters[3], parameters[4], kEpsilon,
                                 case_.feature),
                inputs, {dx, d_scale, d_offset});
}

}  // namespace
}  // namespace shapejit::test
