#include "codegen/plan/fusion_group.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

using AxisMapping = TilingAxis::AxisMapping;

// Step 0 copies a parameter of 64 x 64 to `intermediate_`. Each test adds its consumer.
class FusionGroupTest : public ::testing::Test {
 protected:
  void SetUp() override { pipeline_.AddCopy(input_, {kI0, kI1}, intermediate_); }

  FusionGroup GroupFirstTwoSteps() const {
    FusionGroup group(pipeline_, 0);
    group.Add(1);
    return group;
  }

  TestPipeline pipeline_;
  const int input_ = pipeline_.AddParameter({64, 64});
  const int intermediate_ = pipeline_.AddIntermediate({64, 64});
};

TEST_F(FusionGroupTest, AReductionRemovesTheAxisThatItReduces) {
  pipeline_.AddSum(intermediate_, {kI1, kI0}, 64, pipeline_.AddResult({64}));
  EXPECT_EQ(FusionGroup(pipeline_, 0).tiling_axes().size(), 2);
  const FusionGroup group = GroupFirstTwoSteps();
  ASSERT_EQ(group.tiling_axes().size(), 1);
  EXPECT_THAT(group.tiling_axes()[0].stages, ElementsAre(AxisMapping{1, 1}, AxisMapping{0, 1}));
  EXPECT_EQ(group.tiling_axes()[0].arrays.at(intermediate_), (AxisMapping{1, 1}));
}

TEST_F(FusionGroupTest, AStrideMultipliesTheStepOfTheProducer) {
  pipeline_.AddSum(intermediate_, {kI0, (kI1 * 2) + kI2}, 2, pipeline_.AddResult({64, 32}));
  const FusionGroup group = GroupFirstTwoSteps();
  ASSERT_EQ(group.tiling_axes().size(), 2);
  EXPECT_THAT(group.tiling_axes()[0].stages, ElementsAre(AxisMapping{0, 1}, AxisMapping{0, 1}));
  EXPECT_THAT(group.tiling_axes()[1].stages, ElementsAre(AxisMapping{1, 2}, AxisMapping{1, 1}));
}

TEST_F(FusionGroupTest, AReversedAxisCannotBeTiled) {
  pipeline_.AddCopy(intermediate_, {Affine(63) - kI0, kI1}, pipeline_.AddResult({64, 64}));
  const FusionGroup group = GroupFirstTwoSteps();
  ASSERT_EQ(group.tiling_axes().size(), 1);
  EXPECT_EQ(group.tiling_axes()[0].stages[0].index, 1);
}

TEST_F(FusionGroupTest, LoadsThatDisagreeLeaveNoAxis) {
  pipeline_.AddCopy(intermediate_, {kI1, kI0}, pipeline_.AddResult({64, 64}));
  EXPECT_EQ(GroupFirstTwoSteps().tiling_axes().size(), 2);
  Stage& stage = pipeline_.steps[1].stage;
  const NodeId untransposed = stage.graph.Load(Type::kF32, pipeline_.MakeIdentityAccess(intermediate_));
  stage.stores[0].value = stage.graph.Op(Opcode::kAdd, stage.stores[0].value, untransposed);
  EXPECT_THAT(GroupFirstTwoSteps().tiling_axes(), IsEmpty());
}

TEST_F(FusionGroupTest, AnIndependentStepFollowsASharedInput) {
  pipeline_.AddSum(input_, {kI0, kI1}, 64, pipeline_.AddResult({64}));
  const FusionGroup group = GroupFirstTwoSteps();
  ASSERT_EQ(group.tiling_axes().size(), 1);
  EXPECT_THAT(group.tiling_axes()[0].stages, ElementsAre(AxisMapping{0, 1}, AxisMapping{0, 1}));
}

TEST_F(FusionGroupTest, AnIntermediateOfAClosedGroupIsPrivateIfAllItsUsersAreMembers) {
  const int result = pipeline_.AddResult({64, 64});
  pipeline_.AddCopy(intermediate_, {kI0, kI1}, result);
  FusionGroup group = GroupFirstTwoSteps();
  group.Close();
  EXPECT_TRUE(group.IsPrivate(intermediate_));
  EXPECT_FALSE(group.IsPrivate(input_));
  EXPECT_FALSE(group.IsPrivate(result));
  pipeline_.AddCopy(intermediate_, {kI0, kI1}, pipeline_.AddResult({64, 64}));
  EXPECT_FALSE(group.IsPrivate(intermediate_));
  EXPECT_TRUE(GroupFirstTwoSteps().IsPrivate(intermediate_));
}

}  // namespace
}  // namespace shapejit::codegen
