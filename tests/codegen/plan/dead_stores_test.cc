#include "codegen/plan/dead_stores.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

TEST(DeadStoresTest, RemovesAChainThatReachesNoResult) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter({8});
  const int live = pipeline.AddIntermediate({8});
  const int dead = pipeline.AddIntermediate({8});
  const int result = pipeline.AddResult({8});
  pipeline.AddCopy(input, {kI0}, dead);
  pipeline.AddCopy(input, {kI0}, live);
  pipeline.AddCopy(dead, {kI0}, pipeline.AddIntermediate({8}));
  pipeline.AddCopy(live, {kI0}, result);
  EliminateDeadStores(pipeline);
  ASSERT_EQ(pipeline.steps.size(), 2);
  EXPECT_EQ(pipeline.steps[0].stage.stores[0].access.buffer, live);
  EXPECT_EQ(pipeline.steps[1].stage.stores[0].access.buffer, result);
}

TEST(DeadStoresTest, RemovesTheLoadsThatOnlyADeadStoreNeeds) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter({8});
  const int dead_source = pipeline.AddIntermediate({8});
  const int dead_destination = pipeline.AddIntermediate({8});
  pipeline.AddCopy(input, {kI0}, dead_source);
  pipeline.AddCopy(input, {kI0}, pipeline.AddResult({8}));
  Stage& stage = pipeline.steps[1].stage;
  stage.stores.push_back({pipeline.MakeIdentityAccess(dead_destination),
                          stage.graph.Load(Type::kF32, pipeline.MakeIdentityAccess(dead_source))});
  EliminateDeadStores(pipeline);
  ASSERT_EQ(pipeline.steps.size(), 1);
  EXPECT_EQ(pipeline.steps[0].stage.stores.size(), 1);
  EXPECT_EQ(GetOnlyLoad(pipeline.steps[0].stage).buffer, input);
}

}  // namespace
}  // namespace shapejit::codegen
