#include "codegen/plan/materialization.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

class MaterializationTest : public ::testing::Test {
 protected:
  Value AddTensor(int cost, std::vector<Use> uses, Dims dims = {100}) {
    return program_.tensors.Add(
        {.types = {Type::kF32}, .dims = std::move(dims), .uses = std::move(uses), .cost = cost});
  }
  void AddResult(std::vector<Use> uses) { program_.results.push_back(AddTensor(1, std::move(uses))); }
  bool IsMaterialized(Value value) const {
    return ChooseMaterialization(program_, Machine()).is_materialized[value.tensor];
  }

  // Adds a chain of `length` tensors that ends in a result. Returns the 1-based positions of the materialized ones.
  std::vector<int> MaterializeChain(int length, int cost) {
    Value last = input_;
    for (int i = 0; i < length; ++i) last = AddTensor(cost, {{last}});
    program_.results.push_back(last);
    const Materialization choice = ChooseMaterialization(program_, Machine());
    std::vector<int> positions;
    for (int i = 1; i <= length; ++i) {
      if (choice.is_materialized[i]) positions.push_back(i);
    }
    return positions;
  }

  TensorProgram program_;
  const Value input_ = program_.tensors.Add({.kind = Tensor::Kind::kParameter, .types = {Type::kF32}, .dims = {100}});
};

TEST_F(MaterializationTest, InlinesTensorsWithOneUser) { EXPECT_THAT(MaterializeChain(5, 12), ElementsAre(5)); }

TEST_F(MaterializationTest, LimitsTheCostOfAStage) { EXPECT_THAT(MaterializeChain(10, 100), ElementsAre(7, 10)); }

TEST_F(MaterializationTest, LimitsTheDepthOfAStage) {
  EXPECT_THAT(MaterializeChain(200, 1), ElementsAre(98, 196, 200));
}

TEST_F(MaterializationTest, RecomputesOnlyCheapTensorsInSeveralStages) {
  const Value cheap = AddTensor(4, {{input_}});
  const Value expensive = AddTensor(5, {{input_}});
  AddResult({{cheap}, {expensive}});
  AddResult({{cheap}, {expensive}});
  EXPECT_FALSE(IsMaterialized(cheap));
  EXPECT_TRUE(IsMaterialized(expensive));
}

TEST_F(MaterializationTest, UsesInOneStageShareAnEvaluationOnlyAtTheSameIndex) {
  const Value shared = AddTensor(12, {{input_}});
  const Value shifted = AddTensor(12, {{input_}});
  const Value first = AddTensor(1, {{shared}, {shifted}});
  const Value second = AddTensor(1, {{shared}, {shifted, 1}});
  AddResult({{first}, {second}});
  EXPECT_FALSE(IsMaterialized(shared));
  EXPECT_TRUE(IsMaterialized(shifted));
}

TEST_F(MaterializationTest, LimitsTheWorkThatRepeatedReadsCost) {
  const auto is_materialized_when_read = [&](int cost, std::int64_t read_count, const Dims& dims = {100}) {
    const Value tensor = AddTensor(cost, {{input_}}, dims);
    AddResult({{tensor, read_count}});
    return IsMaterialized(tensor);
  };
  EXPECT_FALSE(is_materialized_when_read(0, 1000));
  EXPECT_FALSE(is_materialized_when_read(1, 9));
  EXPECT_TRUE(is_materialized_when_read(1, 10));
  EXPECT_FALSE(is_materialized_when_read(8, 2));
  EXPECT_TRUE(is_materialized_when_read(9, 2));
  // A scalar is loop invariant, unless it is a reduction.
  EXPECT_FALSE(is_materialized_when_read(Tensor::kReductionCost - 1, 1000, {}));
  EXPECT_TRUE(is_materialized_when_read(Tensor::kReductionCost, 1000, {}));
}

TEST_F(MaterializationTest, IgnoresDeadTensorsAndSlots) {
  const Value pair = program_.tensors.Add({.types = {Type::kF32, Type::kS32}, .dims = {100}, .cost = 12});
  const Value dead = AddTensor(1000, {{pair, 50}});
  AddResult({{Value{pair.tensor, 1}}});
  EXPECT_FALSE(IsMaterialized(dead));
  EXPECT_FALSE(IsMaterialized(pair));
  EXPECT_EQ(ChooseMaterialization(program_, Machine()).live_slots[pair.tensor], (std::vector{false, true}));
}

}  // namespace
}  // namespace shapejit::codegen
