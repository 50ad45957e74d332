// Grouping and the arena, through MakePlan.
#include <cmath>

#include "codegen/plan/plan.h"
#include "shapejit/builder.h"
#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

class GroupingTest : public ::testing::Test {
 protected:
  Op BuildSoftmax() {
    const Op exponentials = b_.Exp(b_.Sub(x_, b_.Reduce(x_, -INFINITY, Combiner::Max(), {1}), {0}));
    return b_.Div(exponentials, b_.Reduce(exponentials, 0, Combiner::Add(), {1}), {0});
  }

  Plan PlanRoot(Op root, const Machine& machine = {}) const {
    return MakePlan(b_.Build(root).ir(), {x_.shape().Strides()}, {.machine = machine});
  }

  static Dims CountStages(const Plan& plan) {
    Dims counts;
    for (const Launch& launch : plan.launches) counts.push_back(std::ssize(launch.kernel.stages));
    return counts;
  }

  Builder b_;
  const Op x_ = b_.Parameter(Shape(Type::kF32, {1000, 512}));
};

TEST_F(GroupingTest, ASoftmaxIsOneKernelWithItsIntermediatesInScratch) {
  const Plan plan = PlanRoot(BuildSoftmax());
  ASSERT_THAT(CountStages(plan), ElementsAre(4));
  EXPECT_EQ(plan.arena_bytes, 0);
  EXPECT_EQ(plan.launches[0].kernel.GetArgumentCount(), 2);
  EXPECT_EQ(plan.launches[0].kernel.buffers.size(), 5);
}

TEST_F(GroupingTest, AStepWithNoCommonTilingAxisStartsAKernel) {
  // An in-order reducer prevents a split, whose chunks of rows would be a common axis.
  const Combiner in_order = [](Builder&, Op accumulator, Op element) { return (accumulator * 0.5) + element; };
  const Op softmax = BuildSoftmax();
  EXPECT_THAT(CountStages(PlanRoot(b_.Tuple({softmax, b_.Reduce(b_.Exp(softmax), 0, in_order, {0})}))),
              ElementsAre(4, 1));
}

TEST_F(GroupingTest, WithoutScratchIntermediatesShareTheArena) {
  const Plan plan = PlanRoot(BuildSoftmax(), {.max_scratch_bytes = 0});
  EXPECT_THAT(CountStages(plan), ElementsAre(1, 1, 1, 1));
  // The sums reuse the 4096 bytes of the maxima.
  EXPECT_EQ(plan.arena_bytes, 4096 + x_.shape().ByteSize());
}

TEST_F(GroupingTest, NoKernelExceedsTheScratchCapacity) {
  const Op softmax = BuildSoftmax();
  ASSERT_GT(PlanRoot(softmax).launches[0].kernel.scratch_bytes, 9000);
  for (const std::int64_t capacity : {0, 100, 2200, 4300, 9000}) {
    for (const Launch& launch : PlanRoot(softmax, {.scratch_capacity_bytes = capacity}).launches) {
      EXPECT_LE(launch.kernel.scratch_bytes, capacity);
    }
  }
}

TEST_F(GroupingTest, AKernelHasAtMost16Stages) {
  Op y = x_;
  for (int i = 0; i < 20; ++i) y = b_.Sub(x_, b_.Reduce(y, 0, Combiner::Add(), {1}), {0});
  EXPECT_THAT(CountStages(PlanRoot(y)), ElementsAre(16, 5));
}

}  // namespace
}  // namespace shapejit::codegen
