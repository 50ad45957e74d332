// Where a result is rounded: once in an fma, and at the same point in equal expressions.
#include <algorithm>
#include <cmath>
#include <functional>

#include "reference/scalar.h"
#include "shapejit/builder.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

class RoundingTest : public TargetTest {
 protected:
  std::vector<double> EvaluateRoot(const Builder& b, Op root, const std::vector<Literal>& inputs) const {
    return RunGuarded(b.Build(root), options(), inputs)[0].ToDoubles();
  }
};
SHAPEJIT_TEST_ON(RoundingTest, GetAllTargets());

TEST_P(RoundingTest, FmaRoundsOnce) {
  for (const Type type : {Type::kF16, Type::kBF16, Type::kF32, Type::kF64}) {
    const reference::FloatFormat format = reference::FormatOf(type);
    const double ulp = std::ldexp(1.0, -format.mantissa_bits);
    const double tiny = std::ldexp(ulp, 1 - format.bias());
    // 12 (1 + ulp) is halfway between two floats, so the smallest addend decides which is nearest. Then
    // (1 + ulp)^2 - (1 + 2 ulp) is the part of the product that a separate multiply loses.
    const Shape shape(type, {3});
    const std::vector<Literal> inputs{Literal::FromDoubles(shape, {12, 12, 1 + ulp}), Literal::Filled(shape, 1 + ulp),
                                      Literal::FromDoubles(shape, {-tiny, tiny, -1 - (2 * ulp)})};
    Builder b;
    const Op x = b.Parameter(shape);
    const Op y = b.Parameter(shape);
    EXPECT_EQ(EvaluateRoot(b, b.Fma(x, y, b.Parameter(shape)), inputs),
              (std::vector<double>{12 + (8 * ulp), 12 + (16 * ulp), ulp * ulp}))
        << NameOf(type);
  }
}

TEST_P(RoundingTest, EqualExpressionsCancel) {
  using DataMovement = std::function<Op(Builder&, Op)>;
  const std::vector<DataMovement> movements{
      [](Builder&, Op x) { return x; },
      [](Builder& b, Op x) { return b.Transpose(x, {1, 0}); },
      [](Builder& b, Op x) { return b.Reshape(b.Reverse(x, {1}), {45}); },
      [](Builder& b, Op x) { return b.Broadcast(x, {5, 2, 9}, {0, 2}); },
      [](Builder& b, Op x) { return b.Slice(x, {1, 0}, {5, 9}, {1, 2}); },
      [](Builder& b, Op x) { return b.Concatenate({x, b.Reverse(x, {0})}, 1); },
  };
  for (const Type type : {Type::kF32, Type::kBF16}) {
    const Shape shape(type, {5, 9});
    const std::vector<Literal> inputs{Literal::Random(shape, 1), Literal::Random(shape, 2), Literal::Random(shape, 3)};
    for (const DataMovement& apply_movement : movements) {
      for (const bool has_addend : {false, true}) {
        Builder b;
        const Op x = b.Parameter(shape);
        const Op w = b.Parameter(shape);
        const Op c = b.Parameter(shape);
        const Op moved_last = has_addend ? (x * w) + c : x * w;
        const Op moved_first = has_addend ? apply_movement(b, c) + (apply_movement(b, w) * apply_movement(b, x))
                                          : apply_movement(b, w) * apply_movement(b, x);
        // The second use of one side would round that side alone.
        const Op difference = moved_first - apply_movement(b, moved_last);
        const std::vector<double> actual =
            EvaluateRoot(b, has_addend ? b.Tuple({difference, x * w}) : difference, inputs);
        EXPECT_EQ(actual, std::vector<double>(actual.size())) << b.Build(difference).ToString();
      }
    }
  }
}

TEST_P(RoundingTest, ProductMinusItsMaximumIsZeroAtTheMaximum) {
  const Shape shape(Type::kF32, {4, 33});
  Builder b;
  const Op x = b.Parameter(shape);
  const Op w = b.Parameter(shape);
  const Op maximum = b.Reduce(b.Transpose(x, {1, 0}) * b.Transpose(w, {1, 0}), -INFINITY, Combiner::Max(), {0});
  EXPECT_EQ(EvaluateRoot(b, b.Reduce(b.Sub(w * x, maximum, {0}), -INFINITY, Combiner::Max(), {1}),
                         {Literal::Random(shape, 1, -1e11, 1e11), Literal::Random(shape, 2)}),
            std::vector<double>(4));
}

TEST_P(RoundingTest, F64BatchNormKeepsItsEpsilon) {
  Builder b;
  const Op x = b.Parameter(Shape(Type::kF64, {1}));
  const Op zero = x - x;
  const Module module = Module::Parse(b.Build(b.BatchNormInference(x, x, zero, zero, zero, 0.1, 0)).ToString());
  EXPECT_NEAR(RunGuarded(module, options(), {Literal::Vector<double>({1})})[0].Get({0}), 1 / std::sqrt(0.1), 1e-14);
}

}  // namespace
}  // namespace shapejit::test
