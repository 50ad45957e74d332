#include "shapejit/builder.h"

#include <cmath>

#include "ir/module.h"
#include "reference/interpreter.h"
#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

using Values = std::vector<double>;

class BuilderTest : public ::testing::Test {
 protected:
  // Goes through text, so that the printer and the parser see every op too.
  Values Run(Op root) { return reference::Evaluate(Module::Parse(b_.Build(root).ToString()).ir(), {})[0].ToDoubles(); }
  Op MakeF32Constant(Dims dims, const Values& values) {
    return b_.Constant(Literal::FromDoubles(Shape(Type::kF32, std::move(dims)), values));
  }

  Builder b_;
  const Op x_ = MakeF32Constant({2, 3}, {1, 2, 3, 4, 5, 6});
  const Op one_ = b_.Constant(Type::kS32, 1);
};

TEST_F(BuilderTest, EachElementwiseMethodMakesItsOp) {
  const auto get_last_opcode = [&](Op op) {
    return NameOf(b_.Build(op).ir().computations.back().instructions.back().opcode);
  };
  EXPECT_EQ(get_last_opcode(b_.Expm1(x_)), "exponential-minus-one");
  EXPECT_EQ(get_last_opcode(b_.Clz(one_)), "count-leading-zeros");
  EXPECT_EQ(get_last_opcode(b_.ShiftRightLogical(one_, 1)), "shift-right-logical");
  EXPECT_EQ(Run(b_.Rem(x_, 4)), (Values{1, 2, 3, 0, 1, 2}));
  EXPECT_EQ(Run(b_.Le(3, x_)), (Values{0, 0, 1, 1, 1, 1}));
  EXPECT_EQ(Run(b_.LtTotalOrder(b_.Constant(Type::kF32, -0.0), 0)), Values{1});
  EXPECT_EQ(Run(b_.Convert(x_ / 2, Type::kU8)), (Values{0, 1, 1, 2, 2, 3}));
  EXPECT_EQ(Run(b_.BitcastConvert(one_, Type::kU8)), (Values{1, 0, 0, 0}));
  EXPECT_EQ(Run(b_.ReducePrecision(x_, 8, 1)), (Values{1, 2, 3, 4, 4, 6}));
  EXPECT_EQ(Run(b_.Select(b_.Gt(x_, 4), x_, 0)), (Values{0, 0, 0, 0, 5, 6}));
  EXPECT_EQ(Run(b_.Clamp(2, x_, 4)), (Values{2, 2, 3, 4, 4, 4}));
  EXPECT_EQ(Run(10 - -x_ * 2), (Values{12, 14, 16, 18, 20, 22}));
}

TEST_F(BuilderTest, ComputesFmaAndMulHi) {
  EXPECT_EQ(Run(b_.Fma(x_, 2, x_)), (Values{3, 6, 9, 12, 15, 18}));
  EXPECT_EQ(Run(b_.Fma(2, 3, x_)), (Values{7, 8, 9, 10, 11, 12}));
  EXPECT_EQ(Run(b_.MulHi(b_.Constant(Type::kU8, 200), 200)), Values{156});
  EXPECT_EQ(Run(b_.MulHi(b_.Constant(Type::kS8, -100), 100)), Values{-40});
  EXPECT_EQ(Run(b_.MulHi(b_.Constant(Type::kS64, INT64_MIN), 6)), Values{-3});
  EXPECT_EQ(Run(b_.MulHi(b_.Constant(Type::kU64, UINT64_MAX), 6)), Values{5});
}

TEST_F(BuilderTest, ComparesInTheWeakOrder) {
  const Op x = MakeF32Constant({5}, {-0.0, -NAN, -NAN, INFINITY, -1});
  const Op y = MakeF32Constant({5}, {0.0, NAN, INFINITY, -NAN, 1});
  EXPECT_EQ(Run(b_.EqWeakOrder(x, y)), (Values{1, 1, 0, 0, 0}));
  EXPECT_EQ(Run(b_.LtWeakOrder(x, y)), (Values{0, 0, 0, 1, 1}));
  EXPECT_EQ(Run(b_.GtWeakOrder(x, y)), (Values{0, 0, 1, 0, 0}));
}

TEST_F(BuilderTest, KeepsEveryBitOfAnInteger) {
  const auto get_bits = [&](Op root) { return reference::Evaluate(b_.Build(root).ir(), {})[0].GetBits({}); };
  constexpr std::int64_t kOdd = (std::int64_t{1} << 53) + 1;
  const Op zero = b_.Constant(Type::kS64, 0);
  EXPECT_EQ(get_bits(zero + kOdd), kOdd);
  EXPECT_EQ(get_bits(kOdd - zero), kOdd);
  EXPECT_EQ(get_bits(b_.Reduce(zero, kOdd, Combiner::Max(), {})), kOdd);
  EXPECT_EQ(get_bits(b_.Constant(Type::kU64, UINT64_MAX - 1)), UINT64_MAX - 1);
  EXPECT_EQ(Literal::Filled(Shape(Type::kS64, {2}), kOdd).GetBits({1}), kOdd);
  Literal literal(Shape(Type::kU64, {}));
  literal.Set({}, kOdd);
  EXPECT_EQ(literal.GetBits({}), kOdd);
  // Just above a tie of bf16, and exactly on it as a double.
  EXPECT_EQ(Literal::Scalar(Type::kBF16, (INT64_C(257) << 52) + 1).Get({}), 258 * 0x1p52);
  EXPECT_THAT([&] { zero + (std::uint64_t{1} << 63U); }, ThrowsError("s64 cannot hold"));
}

TEST_F(BuilderTest, BroadcastsImplicitly) {
  EXPECT_EQ(Run(b_.Sub(MakeF32Constant({2}, {10, 20}), x_, {0})), (Values{9, 8, 7, 16, 15, 14}));
  EXPECT_EQ(Run(MakeF32Constant({2, 1}, {10, 20}) + MakeF32Constant({1, 3}, {1, 2, 3})),
            (Values{11, 12, 13, 21, 22, 23}));
  EXPECT_EQ(Run(b_.Add(MakeF32Constant({2, 1}, {10, 20}), MakeF32Constant({2}, {1, 2}), {1})),
            (Values{11, 12, 21, 22}));
}

TEST_F(BuilderTest, MovesData) {
  EXPECT_EQ(Run(b_.Transpose(x_, {1, 0})), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(Run(b_.Bitcast(b_.Copy(x_, {0, 1}), Shape(Type::kF32, {6}))), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(Run(b_.Slice(x_, {0, 0}, {2, 3}, {1, 2})), (Values{1, 3, 4, 6}));
  EXPECT_EQ(Run(b_.Pad(b_.Reshape(x_, {6}), 9, {{1, -7}}, {1})), (Values{9, 1, 9, 2, 9}));
  EXPECT_EQ(Run(b_.Concatenate({x_, b_.Iota(Shape(Type::kF32, {2, 1}), 0)}, 1)), (Values{1, 2, 3, 0, 4, 5, 6, 1}));
  EXPECT_EQ(Run(b_.DynamicSlice(x_, {one_, one_}, {1, 2})), (Values{5, 6}));
  EXPECT_EQ(Run(b_.DynamicUpdateSlice(x_, MakeF32Constant({1, 1}, {0}), {one_, one_})), (Values{1, 2, 3, 4, 0, 6}));
  EXPECT_EQ(
      Run(b_.Gather(x_, one_,
                    {.offset_dims = {0}, .collapsed_slice_dims = {1}, .start_index_map = {1}, .slice_sizes = {2, 1}})),
      (Values{2, 5}));
}

TEST_F(BuilderTest, PadsAndDilatesWindows) {
  const Op row = b_.Reshape(x_, {6});
  const auto sum_windows = [&](const WindowSpec& window) {
    return Run(b_.ReduceWindow(row, 0, Combiner::Add(), window));
  };
  EXPECT_EQ(sum_windows({.size = {2}, .padding = Padding::kSame}), (Values{3, 5, 7, 9, 11, 6}));
  EXPECT_EQ(sum_windows({.size = {2}, .padding = Padding::kSame, .window_dilations = {2}}),
            (Values{2, 4, 6, 8, 10, 5}));
  EXPECT_EQ(sum_windows({.size = {3}, .strides = {4}, .base_dilations = {2}}), (Values{3, 7, 11}));
  EXPECT_EQ(sum_windows({.size = {3}, .padding = ExplicitPadding{{1, -3}}}), (Values{3, 6}));
  EXPECT_EQ(Run(b_.SelectAndScatter(row, MakeF32Constant({2}, {7, 8}), 0, Combiner::Ge(), Combiner::Add(), {{3}, {3}})),
            (Values{0, 0, 7, 0, 0, 8}));
}

TEST_F(BuilderTest, TakesReducersAndCalleesFromOtherBuilders) {
  Builder sub("sum and maximum");
  std::vector<Op> p(4);
  for (Op& parameter : p) parameter = sub.Parameter(Shape(), "same name");
  const Module reducer = sub.Build(sub.Tuple({p[0] + p[2], sub.Max(p[1], p[3])}));
  const Op both = b_.ReduceMany({x_, x_}, {0, -INFINITY}, reducer, {1});
  EXPECT_EQ(Run(b_.GetTupleElement(both, 0)), (Values{6, 15}));
  EXPECT_EQ(Run(b_.GetTupleElement(b_.OptimizationBarrier(both), 1)), (Values{3, 6}));
  EXPECT_EQ(Run(b_.GetTupleElement(b_.ReduceWindowMany({x_, x_}, {0, 0}, reducer, {{2, 2}}), 1)), (Values{5, 6}));

  Builder product;
  const Module callee = product.Build(product.Reduce(product.Parameter(x_.shape()), 1, Combiner::Mul(), {0}));
  EXPECT_EQ(Run(b_.Call(callee, {x_})), (Values{4, 10, 18}));
}

TEST_F(BuilderTest, SetsTheLayoutsOfTheCallersBuffers) {
  const Shape columns(Type::kF32, {2, 3}, {0, 1});
  const Module module = Module::Parse(b_.Build(b_.Parameter(columns) + x_, columns).ToString());
  EXPECT_EQ(module.ParameterShapes(), std::vector{columns});
  EXPECT_EQ(module.ResultShapes(), std::vector{columns});
}

TEST_F(BuilderTest, KeepsItsOwnRowMajorCopyOfAConstant) {
  Literal literal = Literal::Of<int>({2, 2}, {1, 2, 3, 4}).Relayout({0, 1});
  const Op constant = b_.Constant(literal);
  literal.Set({0, 0}, 9);
  EXPECT_EQ(Run(constant), (Values{1, 2, 3, 4}));
}

TEST_F(BuilderTest, StaysUsableAfterAnError) {
  const Op pair = MakeF32Constant({2}, {1, 2});
  Builder other("other");
  EXPECT_THAT([&] { x_ + pair; }, ThrowsError("give the matching dimension"));
  EXPECT_THAT([&] { b_.Add(x_, pair, {1}); },
              ThrowsError("dimension 0 of f32[2] does not match dimension 1 of f32[2,3]"));
  EXPECT_THAT([&] { b_.Add(x_, pair, {2}); }, ThrowsError("has no dimension 2"));
  EXPECT_THAT([&] { x_ + one_; }, ThrowsError("the element types differ"));
  EXPECT_THAT([&] { one_ * 0.5; }, ThrowsError("s32 cannot hold 0.5"));
  EXPECT_THAT([&] { b_.Add(1, 2); }, ThrowsError("two plain numbers"));
  EXPECT_THAT([&] { b_.Abs(Op()); }, ThrowsError("default-constructed"));
  EXPECT_THAT([&] { other.Abs(x_); }, ThrowsError("given to another builder"));
  EXPECT_THAT([&] { b_.Reduce(x_, 0, Combiner::Ge(), {0}); }, ThrowsError("returns pred[]"));
  EXPECT_THAT([&] { b_.ReduceWindow(pair, 0, Combiner::Add(), {{1}, {0}, Padding::kSame}); },
              ThrowsError("stride is 0"));
  EXPECT_THAT([&] { b_.Build(x_, Shape()); }, ThrowsError("the layouts given"));
  EXPECT_EQ(Run(pair + pair), (Values{2, 4}));
}

}  // namespace
}  // namespace shapejit::test
