#include "shapejit/literal.h"

#include <algorithm>

#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

TEST(ShapeTest, StridesFollowTheLayout) {
  EXPECT_EQ(Shape(Type::kF32, {2, 3, 4}).Strides(), (Dims{12, 4, 1}));
  EXPECT_EQ(Shape(Type::kF32, {2, 3, 4}, {1, 0, 2}).Strides(), (Dims{3, 1, 6}));
  EXPECT_EQ(Shape(Type::kBF16, {2, 3}).ByteSize(), 12);
}

TEST(ShapeTest, TuplesFlattenDepthFirst) {
  const Shape columns(Type::kU8, {2, 3}, {0, 1});
  const Shape tuple = Shape::Tuple({Shape::Tuple({columns, Shape::Tuple({})}), Shape()});
  EXPECT_EQ(tuple.ToString(), "((u8[2,3]{0,1}, ()), f32[])");
  EXPECT_EQ(tuple.Leaves(), (std::vector{columns, Shape()}));
}

TEST(LiteralTest, IndicesAreLogicalInEveryLayout) {
  const Literal rows = Literal::Random(Shape(Type::kS16, {2, 3, 4}), 7);
  Dims layout = {0, 1, 2};
  do {
    const Literal other = rows.Relayout(layout);
    const Dims strides = other.shape().Strides();
    EXPECT_EQ(other.Elements<std::int16_t>()[strides[0] + 2 * strides[1] + strides[2]], rows.Get({1, 2, 1}));
    EXPECT_EQ(other.ToDoubles(), rows.ToDoubles());
    EXPECT_TRUE(other == rows);
    EXPECT_TRUE(other == Literal::Random(other.shape(), 7));
    EXPECT_FALSE(other == Literal::Random(other.shape(), 8));
  } while (std::ranges::next_permutation(layout).found);
}

TEST(LiteralTest, CopiesShareAndClonesDoNot) {
  Literal original = Literal::Vector<float>({1, 2});
  const Literal copy = original;
  const Literal clone = original.Clone();
  original.Set({1}, 5);
  EXPECT_EQ(copy.Get({1}), 5);
  EXPECT_EQ(clone.GetBits({1}), 0x40000000U);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(clone.data()) % 64, 0U);
}

TEST(LiteralTest, RejectsInvalidUse) {
  const Literal literal = Literal::Of<int>({2}, {1, 2});
  EXPECT_THAT([] { Literal::Of<int>({2, 2}, {1, 2}); }, ThrowsError("has 4 elements, but 2 values"));
  EXPECT_THAT([&] { literal.Get({2}); }, ThrowsError("[2] is outside s32[2]"));
  EXPECT_THAT([&] { literal.Get({0, 0}); }, ThrowsError("outside"));
  EXPECT_THAT([&] { literal.Elements<float>(); }, ThrowsError("are not f32"));
  EXPECT_THAT([] { Literal(Shape::Tuple({})); }, ThrowsError("tuple"));
}

TEST(LiteralTest, AbbreviatesOnlyLargeArrays) {
  EXPECT_EQ(Literal::Scalar(true).ToString(), "pred[] true");
  EXPECT_EQ(Literal::Of<float>({2, 2}, {1, 2.5, 3, 4}).ToString(), "f32[2,2]\n{{1, 2.5},\n {3, 4}}");
  EXPECT_EQ(Literal::Filled(Shape(Type::kS8, {2000}), -1).ToString(), "s8[2000] {-1, -1, -1, ..., -1, -1, -1}");
  EXPECT_LT(Literal(Shape(Type::kU8, Dims(20, 2))).ToString().size(), 100'000U);
}

}  // namespace
}  // namespace shapejit::test
