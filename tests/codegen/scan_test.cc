// HLO's scan op.
#include <fmt/core.h>

#include <cmath>
#include <string>

#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/support/reducers.h"

namespace shapejit::test {
namespace {

using ScanResults = std::vector<std::vector<double>>;

class ScanOpTest : public TargetTest {
 protected:
  // Scans the rows {1, 2, 3} and {4, 5, 6}. `body` sees the elements as x, and the carries as c and d.
  ScanResults ScanRows(const std::string& body, int carry_count, bool is_reverse = false) const {
    const Module module = Module::Parse(fmt::format(
        "main {{ rows = f32[2,3] parameter(0) y = scan(rows {}{}), dimensions={{1}}, num_carries={}, is_reverse={},"
        " to_apply={{ x = f32[2] parameter(0) {} {} {} }} }}",
        carry_count > 0 ? ", f32[2] constant({10, 20})" : "", carry_count > 1 ? ", f32[2] constant({2, 5})" : "",
        carry_count, is_reverse, carry_count > 0 ? "c = f32[2] parameter(1)" : "",
        carry_count > 1 ? "d = f32[2] parameter(2)" : "", body));
    ScanResults results;
    for (const Literal& result : RunGuarded(module, options(), {Literal::Of<float>({2, 3}, {1, 2, 3, 4, 5, 6})})) {
      results.push_back(result.ToDoubles());
    }
    return results;
  }

  // A scan whose output is its one carry.
  static Module BuildCumulativeScan(const Shape& shape, std::int64_t dimension, bool is_reverse,
                                    const Combiner::Body& step) {
    Dims slice_dims = shape.dims();
    slice_dims.erase(slice_dims.begin() + dimension);
    const Shape slice(shape.type(), slice_dims);
    Builder body;
    const Op element = body.Parameter(slice);
    const Op next = step(body, element, body.Parameter(slice));
    Builder b;
    const Op x = b.Parameter(shape);
    return b.Build(b.Scan({x}, {b.Parameter(slice)}, body.Build(body.Tuple({next, next})), dimension, is_reverse));
  }
};
SHAPEJIT_TEST_ON(ScanOpTest, GetAllTargets());

TEST_P(ScanOpTest, SumsInBothDirections) {
  const std::string inclusive = "n = add(x, c) r = tuple(n, n)";
  EXPECT_EQ(ScanRows(inclusive, 1), (ScanResults{{11, 13, 16, 24, 29, 35}, {16, 35}}));
  EXPECT_EQ(ScanRows(inclusive, 1, true), (ScanResults{{16, 15, 13, 35, 31, 26}, {16, 35}}));
  const std::string exclusive = "r = tuple(c, add(x, c))";
  EXPECT_EQ(ScanRows(exclusive, 1), (ScanResults{{10, 11, 13, 20, 24, 29}, {16, 35}}));
  EXPECT_EQ(ScanRows(exclusive, 1, true), (ScanResults{{15, 13, 10, 31, 26, 20}, {16, 35}}));
}

TEST_P(ScanOpTest, RunsAnyElementwiseBody) {
  EXPECT_EQ(ScanRows("r = negate(x)", 0), (ScanResults{{-1, -2, -3, -4, -5, -6}}));
  EXPECT_EQ(ScanRows("r = add(c, multiply(x, x))", 1), (ScanResults{{24, 97}}));
  EXPECT_EQ(ScanRows("r = tuple(subtract(x, c), x)", 1), (ScanResults{{-9, 1, 1, -16, 1, 1}, {3, 6}}));
  EXPECT_EQ(ScanRows("n = add(c, c) r = tuple(add(n, x), n)", 1), (ScanResults{{21, 42, 83, 44, 85, 166}, {80, 160}}));
  EXPECT_EQ(ScanRows("h = f32[2] broadcast(f32[] constant(0.5)), dimensions={} n = fma(c, h, x) r = tuple(n, h, n)", 1),
            (ScanResults{{6, 5, 5.5, 14, 12, 12}, std::vector(6, 0.5), {5.5, 12}}));
}

TEST_P(ScanOpTest, TakesSeveralCarries) {
  EXPECT_EQ(ScanRows("m = maximum(d, x) r = tuple(m, add(c, x), m)", 2),
            (ScanResults{{2, 2, 3, 5, 5, 6}, {16, 35}, {3, 6}}));
  EXPECT_EQ(ScanRows("r = tuple(d, d, add(c, x))", 2), (ScanResults{{2, 11, 4, 5, 24, 10}, {4, 10}, {14, 30}}));
}

TEST_P(ScanOpTest, EmptyScanReturnsItsInits) {
  const Shape shape(Type::kS32, {2, 0});
  const Module module = BuildCumulativeScan(shape, 1, false, [](Builder&, Op x, Op c) { return x + c; });
  const Literal init = Literal::Vector<int>({7, 8});
  EXPECT_TRUE(RunGuarded(module, options(), {Literal(shape), init})[1] == init);
}

TEST_P(ScanOpTest, LongScansMatchTheReference) {
  const std::int64_t length = IsSlow(target()) ? 5'003 : 300'007;
  const std::vector<Combiner::Body> steps{[](Builder&, Op x, Op c) { return x + c; }, BuildLogAddExp};
  for (const Combiner::Body& step : steps) {
    for (const std::int64_t dimension : {0, 1}) {
      const Shape shape(Type::kF32, dimension == 0 ? Dims{length, 3} : Dims{3, length});
      EXPECT_TRUE(MatchesReference(BuildCumulativeScan(shape, dimension, dimension == 0, step), options(),
                                   {Literal::Random(shape, 1, 0, 1), Literal::Vector<float>({1, 2, 300})}));
    }
  }
}

TEST_P(ScanOpTest, ProductReturnsFromOutOfRange) {
  const Shape shape(Type::kF64, {40});
  Literal x = Literal::Filled(shape, 0x1p1000);
  for (int i = 20; i < 40; ++i) x.Set({i}, 0x1p-1000);
  const Module module = BuildCumulativeScan(shape, 0, false, [](Builder&, Op e, Op c) { return e * c; });
  EXPECT_EQ(RunGuarded(module, options(), {x, Literal::Scalar(3.0)})[1].Get({}), 3);
}

}  // namespace
}  // namespace shapejit::test
