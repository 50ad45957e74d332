#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/xla/arrays.h"

namespace shapejit::test {
namespace {

class BroadcastTest : public TargetTest {
 protected:
  void ExpectBroadcast(const Literal& input, const Dims& dims, const Literal& expected) {
    Builder b;
    const Op constant = b.Broadcast(b.Constant(input), expected.shape().dims(), dims);
    EXPECT_TRUE(Produces(b.Build(constant), options(), {}, {expected}));
    // A constant may be folded away before any kernel sees it.
    const Op parameter = b.Broadcast(b.Parameter(input.shape()), expected.shape().dims(), dims);
    EXPECT_TRUE(Produces(b.Build(parameter), options(), {input}, {expected}));
  }

  void ExpectMatchesIndexing(const Literal& input, const Dims& dims, const Dims& result_dims) {
    ExpectBroadcast(input, dims, TabulateArray(Shape(Type::kF32, result_dims), [&](const Dims& index) {
                      Dims input_index;
                      for (const std::int64_t d : dims) input_index.push_back(index[d]);
                      return input.Get(input_index);
                    }));
  }

  const Literal matrix_ = MakeF32({2, 2}, {1, 2, 3, 4});
};
SHAPEJIT_TEST_ON(BroadcastTest, GetAllTargets());

TEST_P(BroadcastTest, Scalar) {
  ExpectBroadcast(MakeF32({}, {42}), {}, MakeF32({}, {42}));
  ExpectBroadcast(MakeF32({}, {42}), {}, MakeF32({2, 2}, {42, 42, 42, 42}));
  ExpectBroadcast(MakeF32({}, {1}), {}, Literal::Filled(Shape(Type::kF32, {64, 64, 3, 3}), 1));
}

TEST_P(BroadcastTest, VectorBothWaysInATuple) {
  Builder b;
  const Op x = b.Constant(MakeF32({3}, {1, 2, 3}));
  EXPECT_TRUE(Produces(b.Build(b.Tuple({b.Broadcast(x, {3, 2}, {0}), b.Broadcast(x, {2, 3}, {1})})), options(), {},
                       {MakeF32({3, 2}, {1, 1, 2, 2, 3, 3}), MakeF32({2, 3}, {1, 2, 3, 1, 2, 3})}));
}

TEST_P(BroadcastTest, MatrixToItself) { ExpectBroadcast(matrix_, {0, 1}, matrix_); }

TEST_P(BroadcastTest, MatrixToItsTranspose) { ExpectBroadcast(matrix_, {1, 0}, MakeF32({2, 2}, {1, 3, 2, 4})); }

TEST_P(BroadcastTest, MatrixAroundANewDimension) {
  ExpectBroadcast(matrix_, {0, 2}, MakeF32({2, 3, 2}, {1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4}));
}

TEST_P(BroadcastTest, ToRankFour) {
  ExpectMatchesIndexing(MakeF32({2}, {1, 2}), {1}, {2, 2, 3, 3});
  ExpectMatchesIndexing(MakeSequence(Shape(Type::kF32, {1025}), 0), {3}, {3, 3, 3, 1025});
  ExpectMatchesIndexing(Literal::Filled(Shape(Type::kF32, {64}), 42), {1}, {32, 64, 7, 7});
  ExpectMatchesIndexing(matrix_, {2, 3}, {3, 3, 2, 2});
  ExpectMatchesIndexing(SampleNormal(Shape(Type::kF32, {2, 3, 4}), 0, 1), {0, 1, 2}, {2, 3, 4, 5});
}

}  // namespace
}  // namespace shapejit::test
