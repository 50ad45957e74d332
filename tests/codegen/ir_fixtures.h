#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <ostream>
#include <utility>

#include "codegen/lower/reducer.h"
#include "codegen/plan/pipeline.h"

// Small stages and pipelines of f32, for the unit tests of passes.
namespace shapejit::codegen {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The axes that the kernel printer calls i0 to i3.
inline const Affine kI0 = Affine::Axis(0);
inline const Affine kI1 = Affine::Axis(1);
inline const Affine kI2 = Affine::Axis(2);
inline const Affine kI3 = Affine::Axis(3);

inline void PrintTo(const Affine& affine, std::ostream* out) {
  for (const auto& [axis, scale] : affine.terms) *out << scale << "*i" << axis << " + ";
  *out << affine.constant;
}

inline void PrintTo(const BoundsCheck& check, std::ostream* out) {
  *out << "0 <= " << ::testing::PrintToString(check.index) << " < " << check.limit;
}

inline Stage MakeCopyStage(Dims extents, const Access& load, const Access& store) {
  Stage stage{.extents = std::move(extents)};
  stage.stores.push_back({store, stage.graph.Load(Type::kF32, load)});
  return stage;
}

// Returns a reassociable sum with the init 1 over the last `reduction_axis_count` axes.
inline Stage MakeSumStage(Dims extents, const Access& load, const Access& store, int reduction_axis_count = 1) {
  Stage stage{.kind = StageKind::kReduce, .extents = std::move(extents), .reduction_axis_count = reduction_axis_count};
  stage.reduction = {.reducer = MakeBinaryReducer(Opcode::kAdd, Type::kF32, 1),
                     .inputs = {stage.graph.Load(Type::kF32, load)},
                     .inits = {stage.graph.Number(Type::kF32, 1)}};
  stage.stores.push_back({store, stage.graph.Argument(Type::kF32, 0)});
  return stage;
}

inline const Access& GetOnlyLoad(const Stage& stage) {
  EXPECT_EQ(stage.graph.accesses().size(), 1);
  return stage.graph.accesses().at(0);
}

// A pipeline of row-major arrays.
struct TestPipeline : Pipeline {
  int AddParameter(const Dims& dims) { return AddRowMajorArray(dims, Location{Location::Space::kParameter}); }
  int AddResult(const Dims& dims) { return AddRowMajorArray(dims, Location{Location::Space::kResult}); }
  int AddIntermediate(const Dims& dims) { return AddRowMajorArray(dims, std::nullopt); }

  Access MakeIdentityAccess(int array) const { return MakeAccess(array, MakeIdentityIndex(arrays[array].dims.size())); }

  // Adds the step `destination[i] = source[index]`.
  void AddCopy(int source, const Index& index, int destination) {
    AddStep(MakeCopyStage(arrays[destination].dims, MakeAccess(source, index), MakeIdentityAccess(destination)));
  }

  // Adds a step that sums `source[index]` along one more axis than `destination` has, of extent `length`.
  void AddSum(int source, const Index& index, std::int64_t length, int destination) {
    Dims extents = arrays[destination].dims;
    extents.push_back(length);
    AddStep(MakeSumStage(extents, MakeAccess(source, index), MakeIdentityAccess(destination)));
  }

  void AddStep(Stage stage) {
    const int step = static_cast<int>(steps.size());
    ForEachAccess(stage, [&](const Access& access) { arrays[access.buffer].users.push_back(step); });
    steps.push_back({std::move(stage)});
  }

 private:
  int AddRowMajorArray(const Dims& dims, std::optional<Location> location) {
    return AddArray({Type::kF32, dims, Shape(Type::kF32, dims).Strides(), location});
  }
};

}  // namespace shapejit::codegen
