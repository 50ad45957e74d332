#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reference/interpreter.h"
#include "reference/scalar.h"
#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/support/random_generator.h"
#include "tests/support/values.h"

namespace shapejit::test {
namespace {

using B = Builder;
using reference::Real;

// Returns edge values, random bit patterns, and ranges in which the functions are neither flat nor infinite.
Literal GenerateSamples(Type type, int count, std::uint64_t seed) {
  RandomGenerator random(seed);
  const std::vector<std::uint64_t>& edges = GetEdgeBits(type);
  const std::int64_t edge_count = std::ssize(edges);
  Literal samples(Shape(type, {count}));
  for (std::int64_t i = 0; i < count; ++i) {
    const double radius = random.Pick({1e-3, 1.0, 1.0, 4.0, 20.0, 110.0, 760.0, 1e6});
    const double centre = random.Pick({0, 0, 0, 1, -1});
    if (i < edge_count || i % 16 == 0) {
      reference::WriteBits(samples, i, i < edge_count ? edges[i] : random.Pick(edges));
    } else if (i % 4 == 1) {
      reference::WriteBits(samples, i, random.DrawBits());
    } else {
      reference::Write(samples, i,
                       {.real = centre + (radius * static_cast<std::int64_t>(random.DrawBits()) * 0x1p-63)});
    }
    // The result of a function on a signalling NaN is unspecified.
    if (std::isnan(reference::Read(samples, i).real)) reference::Write(samples, i, {.real = NAN});
  }
  return samples;
}

// A wrong NaN, infinity or sign of zero is an infinite error.
double ComputeUlpError(Real actual, Real expected, Type type) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) == std::isnan(expected) ? 0 : INFINITY;
  if (actual == expected) return std::signbit(actual) == std::signbit(expected) ? 0 : INFINITY;
  return std::isinf(expected) ? INFINITY
                              : static_cast<double>(std::abs(actual - expected) / reference::Ulp(expected, type));
}

class AccuracyTest : public TargetTest {
 protected:
  int GetSampleCount() const { return IsSlow(target()) ? 1000 : 20'000; }

  void ExpectWithinUlps(const Module& module, const std::vector<Literal>& inputs,
                        const std::vector<const char*>& names) {
    const std::vector<Literal> actual = RunGuarded(module, options(), inputs);
    const std::vector<Literal> expected = reference::Evaluate(module.ir(), inputs);
    const Type type = inputs[0].shape().type();
    for (std::size_t r = 0; r < expected.size(); ++r) {
      std::pair<double, std::int64_t> worst;
      for (std::int64_t i = 0, count = expected[r].shape().ElementCount(); i < count; ++i) {
        worst = std::max(
            worst,
            {ComputeUlpError(reference::Read(actual[r], i).real, reference::Read(expected[r], i).real, type), i});
      }
      const auto get_worst_element = [&](const Literal& literal) {
        return reference::Read(literal, worst.second).real;
      };
      RecordProperty(fmt::format("{}_{}", names[r], NameOf(type)), fmt::format("{}", worst.first));
      EXPECT_LE(worst.first, reference::IsHalf(type) ? 1 : 4) << fmt::format(
          "{} of {} {} (and {}) is {}, not {}", names[r], NameOf(type), get_worst_element(inputs[0]),
          get_worst_element(inputs.back()), get_worst_element(actual[r]), get_worst_element(expected[r]));
    }
  }

  // Sums 0.1, whose rounding errors all have one sign: a sequential sum of a million terms has an error of 1%.
  void ExpectAccurateSums(const Shape& shape, const std::function<Op(Builder&, Op)>& build_sum,
                          const std::function<std::int64_t(std::int64_t)>& get_term_count) const {
    Builder b;
    const Module module = b.Build(build_sum(b, b.Parameter(shape)));
    const Literal sums = Compile(module, options()).Run({Literal::Filled(shape, 0.1)})[0];
    const std::span<const float> elements = sums.Elements<float>();
    double worst = 0;
    for (std::int64_t i = std::ssize(elements) - 1; i >= 0; i -= 1 + (std::ssize(elements) / 20'011)) {
      worst = std::max(worst, std::abs((elements[i] / (static_cast<double>(get_term_count(i)) * 0.1F)) - 1));
    }
    EXPECT_LE(worst, 2e-6) << module.ToString();
  }

  std::int64_t GetSumLength() const { return IsSlow(target()) ? 20'003 : 1'000'003; }
};
SHAPEJIT_TEST_ON(AccuracyTest, GetCompiledTargets());

TEST_P(AccuracyTest, FunctionsOfOneArgument) {
  const std::vector<std::pair<const char*, Op (B::*)(Op)>> functions{
      {"acos", &B::Acos},   {"acosh", &B::Acosh},       {"asin", &B::Asin},   {"asinh", &B::Asinh},
      {"atanh", &B::Atanh}, {"cbrt", &B::Cbrt},         {"cos", &B::Cos},     {"cosh", &B::Cosh},
      {"erf", &B::Erf},     {"exp", &B::Exp},           {"expm1", &B::Expm1}, {"log", &B::Log},
      {"log1p", &B::Log1p}, {"logistic", &B::Logistic}, {"rsqrt", &B::Rsqrt}, {"sin", &B::Sin},
      {"sinh", &B::Sinh},   {"tan", &B::Tan},           {"tanh", &B::Tanh},   {"exp2", &B::Exp2},
      {"log2", &B::Log2}};
  for (const Type type : {Type::kF32, Type::kF64, Type::kF16, Type::kBF16}) {
    if (IsSlow(target()) && type != Type::kF32) continue;
    const Literal input = GenerateSamples(type, GetSampleCount() / (reference::IsHalf(type) ? 10 : 1), 1);
    Builder b;
    const Op x = b.Parameter(input.shape());
    std::vector<Op> results;
    std::vector<const char*> names;
    for (const auto& [name, function] : functions) {
      results.push_back((b.*function)(x));
      names.push_back(name);
    }
    ExpectWithinUlps(b.Build(b.Tuple(results)), {input}, names);
  }
}

TEST_P(AccuracyTest, Exp2AndLog2AreExactAtPowersOfTwo) {
  for (const Type type : {Type::kF32, Type::kF64, Type::kF16, Type::kBF16}) {
    const reference::FloatFormat format = reference::FormatOf(type);
    std::vector<double> exponents;
    std::vector<double> powers;
    for (int exponent = 1 - format.bias() - format.mantissa_bits; exponent <= format.bias(); ++exponent) {
      exponents.push_back(exponent);
      powers.push_back(std::ldexp(1.0, exponent));
    }
    const Shape shape(type, {std::ssize(powers)});
    Builder b;
    const Op exp2 = b.Exp2(b.Parameter(shape));
    const std::vector<Literal> actual =
        RunGuarded(b.Build(b.Tuple({exp2, b.Log2(b.Parameter(shape))})), options(),
                   {Literal::FromDoubles(shape, exponents), Literal::FromDoubles(shape, powers)});
    EXPECT_EQ(actual[0].ToDoubles(), powers) << NameOf(type);
    EXPECT_EQ(actual[1].ToDoubles(), exponents) << NameOf(type);
  }
}

TEST_P(AccuracyTest, FunctionsOfTwoArguments) {
  for (const Type type : {Type::kF32, Type::kF64}) {
    Literal first = GenerateSamples(type, GetSampleCount(), 2);
    Literal second = GenerateSamples(type, GetSampleCount(), 3);
    const std::vector<double> special{0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e-40, 1e30, INFINITY, -INFINITY, NAN};
    for (std::int64_t i = 0; i < std::ssize(special) * std::ssize(special); ++i) {
      first.Set({i}, special[i / special.size()]);
      second.Set({i}, special[i % special.size()]);
    }
    Builder b;
    const Op x = b.Parameter(first.shape());
    const Op y = b.Parameter(second.shape());
    ExpectWithinUlps(b.Build(b.Tuple({b.Atan2(x, y), b.Pow(x, y)})), {first, second}, {"atan2", "power"});
  }
}

TEST_P(AccuracyTest, LongSumsAlongEachAxis) {
  const std::int64_t n = GetSumLength();
  for (const auto& [dims, reduced_dims] : std::vector<std::pair<Dims, Dims>>{{{n}, {0}},
                                                                             {{3, n}, {1}},
                                                                             {{n, 3}, {0}},
                                                                             {{n / 10, 40}, {0}},
                                                                             {{2, n / 10, 17}, {1}},
                                                                             {{n / 10, 5, 7}, {0, 2}},
                                                                             {{60, 2, 60, 2, n / 10'000}, {0, 2, 4}}}) {
    std::int64_t term_count = 1;
    for (const std::int64_t d : reduced_dims) term_count *= dims[d];
    const auto sum = [&](Builder& b, Op x) { return b.Reduce(x, 0, Combiner::Add(), reduced_dims); };
    ExpectAccurateSums(Shape(Type::kF32, dims), sum, [&](std::int64_t) { return term_count; });
  }
}

TEST_P(AccuracyTest, LongWindowsAndScansAlongEachAxis) {
  for (const std::int64_t columns : {1, 3, 40}) {
    const std::int64_t n = GetSumLength() / columns;
    for (const Dims& layout : {Dims{1, 0}, Dims{0, 1}}) {
      const Shape shape(Type::kF32, {n, columns}, layout);
      const auto make_window_sum = [](WindowSpec spec) {
        return [=](Builder& b, Op x) { return b.Copy(b.ReduceWindow(x, 0, Combiner::Add(), spec), {1, 0}); };
      };
      ExpectAccurateSums(shape, make_window_sum({.size = {n, 1}, .padding = ExplicitPadding{{n - 1, 0}, {0, 0}}}),
                         [&](std::int64_t i) { return (i / columns) + 1; });
      if (IsSlow(target())) continue;
      ExpectAccurateSums(shape, make_window_sum({.size = {n, 1}, .padding = ExplicitPadding{{0, n - 1}, {0, 0}}}),
                         [&](std::int64_t i) { return n - (i / columns); });
      for (const std::int64_t stride : {std::int64_t{1}, n / 8}) {
        ExpectAccurateSums(shape, make_window_sum({.size = {n / 2, 1}, .strides = {stride, 1}}),
                           [&](std::int64_t) { return n / 2; });
      }
    }
  }
}

}  // namespace
}  // namespace shapejit::test
