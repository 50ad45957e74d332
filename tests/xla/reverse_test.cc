#include <utility>

#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/xla/arrays.h"

namespace shapejit::test {
namespace {

class ReverseTest : public TargetTest {
 protected:
  void ExpectReversedConstant(const Shape& shape, const Dims& reversed, const std::vector<double>& expected) {
    Builder b;
    const Module module = b.Build(b.Reverse(b.Constant(MakeSequence(shape, 1)), reversed));
    EXPECT_TRUE(Produces(module, options(), {}, {Literal::FromDoubles(shape, expected)}));
  }
};
SHAPEJIT_TEST_ON(ReverseTest, GetAllTargets());

TEST_P(ReverseTest, SmallAndEmptyShapes) {
  const std::vector<std::pair<Dims, Dims>> cases = {
      {{}, {}},
      {{0, 0}, {0, 1}},
      {{0, 1}, {0, 1}},
      {{1, 0}, {0, 1}},
      {{1, 1}, {0, 1}},
      {{2, 0, 4, 3}, {0, 2}},
      {{2, 0, 4, 3}, {1, 3}},
      {{1, 2, 3, 4}, {0, 3}},
      {{4, 3, 2, 1}, {0, 1}},
  };
  for (const Type type : {Type::kF32, Type::kBF16}) {
    for (const auto& [dims, reversed] : cases) {
      const Shape shape(type, dims);
      const Literal input = MakeSequence(shape, 0);
      const Literal expected = TabulateArray(shape, [&](Dims index) {
        for (const std::int64_t d : reversed) index[d] = shape.dims()[d] - 1 - index[d];
        return input.Get(index);
      });
      Builder b;
      EXPECT_TRUE(Produces(b.Build(b.Reverse(b.Parameter(shape), reversed)), options(), {input}, {expected}));
    }
  }
}

TEST_P(ReverseTest, BytesAlongTheOuterAndInnerDimensions) {
  ExpectReversedConstant(Shape(Type::kU8, {1, 2, 3, 4}), {0, 3},
                         {4, 3, 2, 1, 8, 7, 6, 5, 12, 11, 10, 9, 16, 15, 14, 13, 20, 19, 18, 17, 24, 23, 22, 21});
}

TEST_P(ReverseTest, FloatsAlongTheTwoOuterDimensions) {
  ExpectReversedConstant(Shape(Type::kF32, {4, 3, 2, 1}), {0, 1},
                         {23, 24, 21, 22, 19, 20, 17, 18, 15, 16, 13, 14, 11, 12, 9, 10, 7, 8, 5, 6, 3, 4, 1, 2});
}

}  // namespace
}  // namespace shapejit::test
