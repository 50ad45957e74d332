#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <tuple>

#include "ir/dims.h"
#include "shapejit/builder.h"
#include "shapejit/error.h"
#include "tests/support/harness.h"
#include "tests/xla/arrays.h"
#include "tests/xla/window_oracle.h"

namespace shapejit::test {
namespace {

using enum Padding;
using Pads = ExplicitPadding;

enum Fill : std::uint8_t { kOnes, kFromZero, kFromOne, kMinorIndex, kAroundZero, kAroundTwo };
enum ReducerKind : std::uint8_t { kAdd, kMax };
// kInLayout is a parameter whose layout the result has too.
enum Source : std::uint8_t { kConstant, kParameter, kInLayout };

struct Case {
  Dims dims;
  WindowSpec window;
  ReducerKind reducer = kAdd;
  Dims layout = {};  // Row-major if empty.
};

struct Group {
  std::string name;
  Source source;
  Fill fill;
  std::vector<Case> cases;
};

// clang-format off
const std::vector<Group> kGroups = {
    {"Constant", kConstant, kAroundTwo, {
        {{1, 0, 2, 1},   {{1, 1, 2, 1}, {1, 1, 1, 1}, kSame}},
        {{1, 2, 2, 1},   {{1, 1, 2, 1}, {1, 1, 1, 1}, kSame}},
        {{1, 3, 3, 1},   {{1, 1, 1, 1}, {1, 2, 2, 1}, kSame}},
        {{3, 6, 7, 32},  {{1, 1, 7, 1}, {1, 1, 1, 1}, kSame}},
        {{9, 12, 4, 89}, {{3, 3, 1, 1}, {2, 2, 1, 1}, kSame}}}},
    {"MinorIndex", kConstant, kMinorIndex, {{{4, 4, 6, 8}, {{3, 3, 1, 1}, {1, 1, 1, 1}, kSame}}}},
    {"LongMinor", kConstant, kAroundZero, {{{6, 4, 10, 130}, {{3, 3, 1, 1}, {2, 2, 1, 1}, kSame}}}},
    {"Ones", kConstant, kOnes, {{{14, 14}, {{3, 3}, {1, 1}, kSame}}}},
    {"Permuted", kParameter, kAroundTwo, {{{13, 12, 8, 15}, {{1, 1, 7, 1}, {1, 4, 1, 1}, kSame}, kAdd, {0, 3, 2, 1}}}},
    {"SecondMinor", kParameter, kAroundZero, {
        {{2, 1, 27, 119}, {{1, 1, 1, 1}, {1, 1, 8, 1}, kSame}},
        {{3, 2, 4, 64},   {{1, 1, 3, 1}, {1, 1, 1, 1}, kSame}},
        {{1, 3, 12, 200}, {{1, 1, 8, 1}, {1, 1, 5, 1}, kSame}}}},
    {"Rank4", kInLayout, kFromOne, {
        {{1, 1, 1, 1},     {{1, 1, 1, 1}, {1, 1, 1, 1}}},
        {{9, 12, 4, 89},   {{3, 3, 1, 1}, {2, 2, 1, 1}, Pads{{4, 4}, {4, 4}, {0, 0}, {0, 0}}}},
        {{1, 0, 1, 1},     {{1, 1, 1, 1}, {1, 1, 1, 1}}},
        {{4, 6, 17, 140},  {{2, 3, 1, 1}, {1, 1, 1, 1}}},
        {{4, 6, 17, 140},  {{2, 3, 1, 1}, {1, 1, 1, 1}}, kMax},
        {{4, 10, 17, 140}, {{3, 2, 1, 1}, {2, 4, 1, 1}}},
        {{4, 6, 17, 140},  {{3, 2, 1, 1}, {2, 2, 1, 1}, Pads{{3, 0}, {2, 0}, {0, 0}, {0, 0}}}},
        {{4, 6, 17, 140},  {{3, 2, 1, 1}, {2, 2, 1, 1}, Pads{{0, 2}, {0, 3}, {0, 0}, {0, 0}}}},
        {{1, 1, 17, 140},  {{3, 3, 1, 1}, {1, 1, 1, 1}, Pads{{1, 1}, {1, 1}, {0, 0}, {0, 0}}}},
        {{1, 1, 17, 140},  {{3, 3, 1, 1}, {1, 1, 1, 1}, Pads{{4, 4}, {4, 4}, {0, 0}, {0, 0}}}},
        {{2, 0, 3, 4},     {{1, 1, 1, 1}, {1, 1, 1, 1}, Pads{{0, 0}, {1, 0}, {0, 0}, {0, 0}}}},
        {{4, 3, 17, 140},  {{3, 4, 1, 1}, {3, 1, 1, 1}, Pads{{10, 2}, {1, 3}, {0, 0}, {0, 0}}}},
        {{2, 3, 9, 127},   {{1, 1, 1, 1}, {1, 1, 1, 1}}},
        {{3, 2, 7, 129},   {{1, 1, 1, 1}, {1, 1, 1, 1}}},
        {{2, 2, 4, 16},    {{1, 1, 2, 2}, {1, 1, 2, 2}}},
        {{2, 2, 4, 16},    {{1, 1, 4, 4}, {1, 1, 2, 2}, Pads{{0, 1}, {0, 0}, {0, 0}, {0, 0}}}}}},
    {"Large", kInLayout, kFromOne, {
        {{28, 28, 256, 128},  {{3, 3, 1, 5}, {1, 1, 1, 5}, Pads{{1, 1}, {1, 1}, {0, 0}, {0, 0}}}, kMax},
        {{112, 112, 64, 128}, {{3, 3, 1, 1}, {2, 2, 1, 1}, Pads{{0, 1}, {0, 1}, {0, 0}, {0, 0}}}},
        {{1, 1, 32765, 2},    {{1, 1, 4, 1}, {1, 1, 4, 1}, Pads{{0, 0}, {0, 0}, {1, 2}, {0, 0}}}, kMax}}},
    {"AnyDims", kInLayout, kFromOne, {
        {{4, 6, 17, 140}, {{2, 3, 4, 5}, {1, 1, 1, 1}}},
        {{4, 6, 17, 140}, {{2, 3, 1, 1}, {1, 1, 1, 1}}, kMax},
        {{4, 6, 17, 140}, {{2, 3, 4, 5}, {1, 2, 3, 4}}, kAdd, {0, 3, 2, 1}},
        {{4, 6, 17, 23},  {{2, 3, 7, 9}, {1, 2, 5, 8}}, kAdd, {0, 1, 2, 3}}}},
    {"Rank3", kParameter, kOnes, {
        {{2, 1, 2},     {{1, 1, 2}, {1, 1, 1}}},
        {{4, 3, 3},     {{2, 2, 2}, {2, 2, 2}, kSame}},
        {{4, 3, 3},     {{2, 2, 2}, {2, 2, 2}}},
        {{6, 21, 3},    {{2, 3, 2}, {1, 2, 2}}},
        {{10, 21, 129}, {{2, 9, 1}, {5, 2, 1}, kSame}},
        {{6, 21, 3},    {{2, 3, 2}, {1, 2, 2}}, kAdd, {0, 1, 2}},
        {{6, 21, 3},    {{2, 3, 2}, {1, 2, 2}}, kAdd, {1, 0, 2}}}},
    {"Rank2", kParameter, kOnes, {
        {{4, 18},  {{2, 4},   {1, 2},  kSame}, kAdd, {0, 1}},
        {{2, 5},   {{2, 4},   {1, 1},  kSame}, kAdd, {0, 1}},
        {{1, 3},   {{2, 3},   {1, 1},  kSame}, kAdd, {0, 1}},
        {{3, 129}, {{1, 100}, {2, 99}, kSame}, kAdd, {0, 1}},
        {{6, 152}, {{2, 25},  {5, 4},  kSame}, kAdd, {0, 1}},
        {{6, 4},   {{4, 2},   {3, 3},  kSame}, kAdd, {0, 1}},
        {{5, 147}, {{1, 36},  {4, 5},  kSame}},
        {{4, 153}, {{2, 93},  {1, 1},  kSame}},
        {{28, 28}, {{3, 3},   {1, 1},  kSame}},
        {{4, 32},  {{2, 2},   {2, 2}}},
        {{4, 4},   {{2, 2},   {1, 1}}},
        {{8, 128}, {{8, 128}, {1, 1}}}}},
    {"Rank1", kParameter, kFromZero, {
        {{1},    {{1},  {1}}},
        {{3},    {{3},  {1}}},
        {{3},    {{2},  {1}}},
        {{5},    {{1},  {1}}, kMax},
        {{16},   {{4},  {4}}, kMax},
        {{16},   {{4},  {3}}},
        {{256},  {{30}, {27}}},
        {{2176}, {{7},  {64}}},
        {{256},  {{32}, {56}}},
        {{3},    {{2},  {1}, kSame}},
        {{5},    {{3},  {2}, kSame}},
        {{16},   {{4},  {3}, kSame}},
        {{5},    {{5},  {1}, Pads{{0, 5}}}},
        {{5},    {{5},  {1}, Pads{{5, 0}}}}}},
};
// clang-format on

Literal MakeInput(const Shape& shape, Fill fill) {
  switch (fill) {
    case kOnes:
      return Literal::Filled(shape, 1);
    case kFromZero:
    case kFromOne:
      return MakeSequence(shape, fill == kFromOne ? 1 : 0);
    case kMinorIndex:
      return TabulateArray(shape, [](const Dims& index) { return static_cast<double>(index.back()); });
    default:
      return SampleNormal(shape, fill == kAroundTwo ? 2 : 0, 2);
  }
}

struct Row {
  const Group* group;
  const Case* test_case;
};

void PrintTo(const Row& row, std::ostream* out) { *out << row.group->name << row.test_case - row.group->cases.data(); }

std::vector<Row> ListAllRows() {
  std::vector<Row> rows;
  for (const Group& group : kGroups) {
    for (const Case& test_case : group.cases) rows.push_back({&group, &test_case});
  }
  return rows;
}

const auto kTargets = ::testing::ValuesIn(GetAllTargets());
const auto kTypes = ::testing::Values(Type::kF32, Type::kBF16);

template <typename Param>
std::string FormatTargetAndType(const ::testing::TestParamInfo<Param>& info) {
  return std::string(NameOf(std::get<Target>(info.param))) + "_" + std::string(NameOf(std::get<Type>(info.param)));
}

class ReduceWindowTableTest : public ::testing::TestWithParam<std::tuple<Target, Type, Row>> {};
INSTANTIATE_TEST_SUITE_P(, ReduceWindowTableTest,
                         ::testing::Combine(kTargets, kTypes, ::testing::ValuesIn(ListAllRows())),
                         [](const auto& info) {
                           return FormatTargetAndType(info) + "_" + ::testing::PrintToString(std::get<Row>(info.param));
                         });

TEST_P(ReduceWindowTableTest, ReducesEachWindow) {
  const auto& [target, type, row] = GetParam();
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(target);
  auto [dims, window, reducer, layout] = *row.test_case;
  if (layout.empty()) layout = ir::RowMajorLayout(static_cast<int>(dims.size()));
  const bool is_large = Shape(type, dims).ElementCount() > 1 << 20;
  if (IsSlow(target) && is_large) dims = {dims[0] / 4, dims[1] / 4, 1, dims[3]};
  const Shape shape(type, dims, layout);
  const bool is_constant = row.group->source == kConstant;

  // Ones and large values hide an indexing error, so the smaller cases also run on random values.
  std::vector<Literal> inputs = {MakeInput(shape, row.group->fill)};
  if (row.group->fill < kAroundZero && !is_large) inputs.push_back(MakeInput(shape, kAroundZero));
  for (const Literal& input : inputs) {
    Builder b;
    const Op x = is_constant ? b.Constant(input) : b.Parameter(shape);
    const Op y = b.ReduceWindow(x, 0, reducer == kAdd ? Combiner::Add() : Combiner::Max(), window);
    const Module module =
        row.group->source == kInLayout ? b.Build(y, Shape(type, y.shape().dims(), layout)) : b.Build(y);
    const Literal result = RunGuarded(module, {.target = target}, std::vector(is_constant ? 0 : 1, input))[0];
    const auto combine = [is_sum = reducer == kAdd](double p, double q) { return is_sum ? p + q : std::max(p, q); };
    EXPECT_TRUE(MatchesReduceWindow(result, input, 0, combine, window)) << module.ToString().substr(0, 1000);
  }
}

class ReduceWindowValuesTest : public ::testing::TestWithParam<std::tuple<Target, Type>> {
 protected:
  void SetUp() override { SHAPEJIT_SKIP_UNLESS_AVAILABLE(std::get<Target>(GetParam())); }
  static Shape MakeShape(Dims dims) { return {std::get<Type>(GetParam()), std::move(dims)}; }
  static Literal MakeLiteral(Dims dims, const std::vector<double>& values) {
    return Literal::FromDoubles(MakeShape(std::move(dims)), values);
  }
  static void ExpectResult(const Module& module, const Literal& expected) {
    EXPECT_TRUE(Produces(module, {.target = std::get<Target>(GetParam())}, {}, {expected}));
  }
  static void ExpectResult(const Literal& input, double init, const Combiner& reducer, const WindowSpec& window,
                           const Literal& expected) {
    Builder b;
    ExpectResult(b.Build(b.ReduceWindow(b.Constant(input), init, reducer, window), expected.shape()), expected);
  }
};
INSTANTIATE_TEST_SUITE_P(, ReduceWindowValuesTest, ::testing::Combine(kTargets, kTypes),
                         FormatTargetAndType<ReduceWindowValuesTest::ParamType>);

TEST_P(ReduceWindowValuesTest, RejectsAWindowOfAnotherRank) {
  Builder b;
  const Op x = b.Constant(MakeLiteral({4}, {1, 1, 1, 1}));
  EXPECT_THAT(([&] { b.ReduceWindow(x, 0, Combiner::Add(), {{1, 2}, {1}}); }),
              ::testing::Throws<Error>(::testing::AllOf(
                  ::testing::Property(&Error::code, ErrorCode::kInvalidArgument),
                  ::testing::Property(&Error::what, ::testing::HasSubstr("the window has 2 dimensions")))));
}

TEST_P(ReduceWindowValuesTest, AScalarGetsTheInitValueOnce) {
  ExpectResult(MakeLiteral({}, {42}), 1, Combiner::Add(), {.padding = kSame}, MakeLiteral({}, {43}));
}

TEST_P(ReduceWindowValuesTest, MinimumOfThree) {
  const Literal input = MakeLiteral({5}, {10000, 1000, 100, 10, 1});
  ExpectResult(input, INFINITY, Combiner::Min(), {{3}, {2}, kValid}, MakeLiteral({2}, {100, 1}));
  ExpectResult(input, INFINITY, Combiner::Min(), {{3}, {1}, kSame}, MakeLiteral({5}, {1000, 100, 10, 1, 1}));
}

TEST_P(ReduceWindowValuesTest, SumCappedAtEight) {
  const auto capped = [](Builder& b, Op x, Op y) { return b.Min(x + y, 8); };
  ExpectResult(MakeLiteral({1, 2, 2, 1}, {1, 2, 3, 4}), 0, capped, {{1, 1, 2, 1}}, MakeLiteral({1, 2, 1, 1}, {3, 7}));
  // These values reach the cap.
  ExpectResult(MakeLiteral({1, 2, 2, 1}, {1, 2, 5, 6}), 0, capped, {{1, 1, 2, 1}}, MakeLiteral({1, 2, 1, 1}, {3, 8}));
}

TEST_P(ReduceWindowValuesTest, RankSix) {
  const Literal ones = Literal::Filled(MakeShape(Dims(6, 8)), 1);
  ExpectResult(ones, 0, Combiner::Add(), {{3, 1, 3, 3, 1, 1}},
               Literal::Filled(MakeShape({6, 8, 6, 6, 8, 8}), 27).Relayout({1, 5, 3, 2, 0, 4}));
  ExpectResult(ones, 0, Combiner::Add(), {{1, 1, 3, 3, 1, 1}}, Literal::Filled(MakeShape({8, 8, 6, 6, 8, 8}), 9));
}

TEST_P(ReduceWindowValuesTest, StrideLongerThanTheWindow) {
  ExpectResult(Literal::Filled(MakeShape({1152}), 1), 0, Combiner::Add(), {{32}, {128}},
               Literal::Filled(MakeShape({9}), 32));
}

TEST_P(ReduceWindowValuesTest, WindowOfTheWholeInput) {
  const Literal input =
      TabulateArray(MakeShape({128}), [](const Dims& index) { return static_cast<double>(index[0] % 16 + 1); });
  for (const int stride : {128, 1})
    ExpectResult(input, 0, Combiner::Add(), {{128}, {stride}}, MakeLiteral({1}, {1088}));
}

TEST_P(ReduceWindowValuesTest, WindowOfABroadcast) {
  Builder b;
  const Op ones = b.Broadcast(b.Constant(MakeLiteral({}, {1})), {6, 4});
  ExpectResult(b.Build(b.ReduceWindow(ones, 0, Combiner::Add(), {{4, 2}, {3, 3}, kSame})),
               MakeLiteral({2, 2}, {8, 4, 6, 3}));
}

class ReduceWindowTextTest : public TargetTest {
 protected:
  // The names are also opcodes, and one is used twice, as in old hand-written HLO.
  void ExpectProducts(const std::string& operand, const std::string& result, const std::string& window_text,
                      const WindowSpec& window) {
    const Module module = Module::Parse(
        "HloModule product\n"
        "mul { p = f32[] parameter(0) q = f32[] parameter(1) ROOT mul = f32[] multiply(p, q) }\n"
        "ENTRY product { operand = " +
        operand +
        " parameter(0) constant = f32[] constant(1)\n"
        "ROOT reduce-window = " +
        result + " reduce-window(operand, constant), window=" + window_text + ", to_apply=mul }");
    const Literal input = Literal::Random(module.ParameterShapes()[0], 0, 0.5, 1.5);
    EXPECT_TRUE(MatchesReduceWindow(RunGuarded(module, options(), {input})[0], input, 1, std::multiplies(), window));
  }
};
SHAPEJIT_TEST_ON(ReduceWindowTextTest, GetAllTargets());

TEST_P(ReduceWindowTextTest, ProductInBothLayouts) {
  for (const char* shape : {"f32[256,384]{1,0}", "f32[256,384]{0,1}"}) {
    ExpectProducts(shape, shape, "{size=2x3 pad=0_1x1_1}", {{2, 3}, {1, 1}, Pads{{0, 1}, {1, 1}}});
  }
}

TEST_P(ReduceWindowTextTest, ProductWithAWindowWhollyInPadding) {
  ExpectProducts("f32[2,5]{1,0}", "f32[3,5]{1,0}", "{size=2x1 pad=0_2x0_0}", {{2, 1}, {1, 1}, Pads{{0, 2}, {0, 0}}});
}

}  // namespace
}  // namespace shapejit::test
