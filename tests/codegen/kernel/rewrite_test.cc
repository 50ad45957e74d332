#include "codegen/kernel/rewrite.h"

#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

// Returns b1[i0] = i0 < 10 ? b0[i0] : 5.
Stage MakePadStage() {
  const BoundsCheck check{kI0, 10};
  Stage stage = MakeCopyStage({20}, {0, kI0, {check}}, {1, kI0});
  Graph& graph = stage.graph;
  stage.stores[0].value = graph.Select(graph.InBounds(check), stage.stores[0].value, graph.Number(Type::kF32, 5));
  return stage;
}

TEST(RemapTest, SubstitutesOffsetsIndicesAndChecks) {
  Stage stage = MakeCopyStage({4, 8}, {0, (kI0 * 8) + kI1, {{kI1 - 1, 6}}, {kI0, kI1}}, {1, kI0 + (kI1 * 4)});
  stage.bounds = {{kI0, 3}};
  stage.stores.push_back({{2, (kI0 * 8) + kI1}, stage.graph.IndexValue(Type::kS32, kI1 * 2)});
  const Stage swapped = Remap(stage, {{kI1, kI0}, {8, 4}});
  EXPECT_THAT(swapped.extents, ElementsAre(8, 4));
  EXPECT_THAT(swapped.bounds, ElementsAre(BoundsCheck{kI1, 3}));
  EXPECT_EQ(GetOnlyLoad(swapped), (Access{0, (kI1 * 8) + kI0, {{kI0 - 1, 6}}, {kI1, kI0}}));
  EXPECT_EQ(swapped.stores[0].access.offset, kI1 + (kI0 * 4));
  EXPECT_EQ(swapped.graph.index(swapped.graph[swapped.stores[1].value]), kI0 * 2);
}

TEST(RemapTest, FoldsACheckThatAlwaysHolds) {
  const Stage interior = Remap(MakePadStage(), {{kI0}, {10}});
  EXPECT_EQ(interior.graph.nodes().size(), 1);
  EXPECT_THAT(GetOnlyLoad(interior).guards, IsEmpty());
  EXPECT_THAT(GetOnlyLoad(Remap(MakePadStage(), {{kI0}, {11}})).guards, ElementsAre(BoundsCheck{kI0, 10}));
}

TEST(RemapTest, RemovesALoadWhoseGuardNeverHolds) {
  const Stage border = Remap(MakePadStage(), {{kI0 + 10}, {10}});
  EXPECT_THAT(border.graph.accesses(), IsEmpty());
  EXPECT_EQ(border.graph.nodes().size(), 1);
  EXPECT_EQ(border.graph.GetConstantBits(border.stores[0].value), 0x40a00000);  // 5
}

TEST(RemapTest, FoldsACheckThatIsABoundOfTheStage) {
  Stage stage = MakePadStage();
  stage.bounds = {{kI0, 10}, {kI0, 10}};
  EXPECT_THAT(Simplify(stage).bounds, ElementsAre(BoundsCheck{kI0, 10}));
  EXPECT_THAT(GetOnlyLoad(Simplify(stage)).guards, IsEmpty());
}

TEST(RemapTest, EditsLoadsAndStores) {
  const Stage edited = Simplify(MakeCopyStage({4}, {0, kI0}, {1, kI0}), [](Access& access) { access.buffer += 5; });
  EXPECT_EQ(GetOnlyLoad(edited).buffer, 5);
  EXPECT_EQ(edited.stores[0].access.buffer, 6);
}

TEST(SplitAxisTest, AddsABoundOnlyIfTheLengthDoesNotDivideTheExtent) {
  const Stage stage = MakeCopyStage({12, 5}, {0, (kI0 * 5) + kI1}, {1, (kI0 * 5) + kI1});
  const Stage even = SplitAxis(stage, 0, 4);
  EXPECT_THAT(even.extents, ElementsAre(3, 4, 5));
  EXPECT_EQ(GetOnlyLoad(even).offset, (kI0 * 20) + (kI1 * 5) + kI2);
  EXPECT_THAT(even.bounds, IsEmpty());
  const Stage ragged = SplitAxis(stage, 1, 2);
  EXPECT_THAT(ragged.extents, ElementsAre(12, 3, 2));
  EXPECT_THAT(ragged.bounds, ElementsAre(BoundsCheck{(kI1 * 2) + kI2, 5}));
}

TEST(SplitAxisTest, ARaggedReductionAxisSkipsElementsAndKeepsTheOutput) {
  const Stage split = SplitAxis(MakeSumStage({3, 10}, {0, (kI0 * 10) + kI1}, {1, kI0}), 1, 4);
  EXPECT_THAT(split.extents, ElementsAre(3, 3, 4));
  EXPECT_EQ(split.reduction_axis_count, 2);
  EXPECT_THAT(split.bounds, IsEmpty());
  EXPECT_THAT(split.reduction.bounds, ElementsAre(BoundsCheck{(kI1 * 4) + kI2, 10}));
}

TEST(CanonicalizeTest, SortsAndMergesContiguousAxes) {
  const Affine column_major = kI0 + (kI1 * 77) + (kI2 * 4) + (kI3 * 20);
  const Stage stage = MakeCopyStage({4, 1, 5, 6}, {0, column_major, {}, MakeIdentityIndex(4)}, {1, column_major});
  const Stage merged = Canonicalize(stage, 0);
  EXPECT_THAT(merged.extents, ElementsAre(120));
  EXPECT_EQ(GetOnlyLoad(merged), (Access{0, kI0}));
  // The axes before `first_axis` stay as they are.
  EXPECT_THAT(Canonicalize(stage, 2).extents, ElementsAre(4, 1, 30));
}

TEST(CanonicalizeTest, FollowsTheStoreOfATranspose) {
  const Stage sorted = Canonicalize(MakeCopyStage({4, 8}, {0, (kI0 * 8) + kI1}, {1, kI0 + (kI1 * 4)}), 0);
  EXPECT_THAT(sorted.extents, ElementsAre(8, 4));
  EXPECT_EQ(sorted.stores[0].access.offset, (kI0 * 4) + kI1);
  EXPECT_EQ(GetOnlyLoad(sorted).offset, kI0 + (kI1 * 8));
}

TEST(CanonicalizeTest, ExtendsACheckOfTheOuterAxisToTheMergedAxis) {
  const Affine offset = (kI0 * 8) + kI1;
  const Stage merged = Canonicalize(MakeCopyStage({4, 8}, {0, offset - 8, {{kI0 - 1, 3}}}, {1, offset}), 0);
  EXPECT_THAT(merged.extents, ElementsAre(32));
  EXPECT_THAT(GetOnlyLoad(merged).guards, ElementsAre(BoundsCheck{kI0 - 8, 24}));
  // A check of the inner axis is not affine in the merged one.
  EXPECT_THAT(Canonicalize(MakeCopyStage({4, 8}, {0, offset, {{kI1, 7}}}, {1, offset}), 0).extents, ElementsAre(4, 8));
}

TEST(CanonicalizeTest, ReordersReductionAxesOnlyIfTheReducerIsReassociable) {
  Stage stage = MakeSumStage({3, 4, 5}, {0, (kI0 * 20) + kI1 + (kI2 * 4)}, {1, kI0}, 2);
  EXPECT_THAT(Canonicalize(stage, 0).extents, ElementsAre(3, 20));
  EXPECT_EQ(Canonicalize(stage, 0).reduction_axis_count, 1);
  stage.reduction.reducer.identity.clear();
  EXPECT_THAT(Canonicalize(stage, 0).extents, ElementsAre(3, 4, 5));
}

TEST(CanonicalizeTest, KeepsRowsOfOverlappingWindowsApartFrom128Elements) {
  const auto canonicalize_window = [](std::int64_t width) {
    const Affine offset = (kI0 * width) + kI1;
    return Canonicalize(MakeSumStage({10, width, 3}, {0, offset + (kI2 * width)}, {1, offset}), 0).extents;
  };
  EXPECT_THAT(canonicalize_window(127), ElementsAre(1270, 3));
  EXPECT_THAT(canonicalize_window(128), ElementsAre(10, 128, 3));
}

}  // namespace
}  // namespace shapejit::codegen
