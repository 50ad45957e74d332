// Each mapping of work to threads, at sizes with partial tiles. Each run is made aligned and misaligned.

#include <gmock/gmock.h>

#include "shapejit/device.h"
#include "tests/cuda/programs.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

using ::testing::ContainsRegex;

struct Case {
  const char* name;
  std::string lines;
  const char* schedule;
  const char* expected_source;  // A pattern that shows that the case reaches the code it is meant for.
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

constexpr const char* kRows =
    "x = f32[37,1000] parameter(0) ROOT y = f32[37] reduce(x, zero), dimensions={1}, to_apply=add";
constexpr const char* kColumns =
    "x = f32[301,44] parameter(0) ROOT y = f32[44] reduce(x, lowest), dimensions={0}, to_apply=max";
constexpr const char* kRowScan =
    "x = f32[5,1500] parameter(0) ROOT y = f32[5,1500] reduce-window(x, zero), window={size=1x1500 pad=0_0x1499_0}, "
    "to_apply=add";
constexpr const char* kColumnScan =
    "x = f32[203,12] parameter(0) ROOT y = f32[203,12] reduce-window(x, lowest), window={size=203x1 pad=0_202x0_0}, "
    "to_apply=max";
constexpr const char* kTranspose = "x = f32[132,200] parameter(0) ROOT y = f32[200,132] transpose(x), dimensions={1,0}";

std::vector<Case> MakeCases() {
  const std::string softmax = MakeSoftmaxLines(70, 516);
  return {
      {"MapWithRaggedVector", "x = bf16[4099] parameter(0) ROOT y = bf16[4099] negate(x)", "unroll=3", "LoadClipped<8"},
      {"ReversedRows", "x = s16[9,128] parameter(0) ROOT y = s16[9,128] reverse(x), dimensions={1}", "", "Load<8>"},
      {"MirroredPixels", "x = u8[300,64,3] parameter(0) ROOT y = u8[300,64,3] reverse(x), dimensions={1}",
       "lanes=3 strip=8", "Load<8>"},
      {"Transpose", kTranspose, "", "Scratch<f32>"},
      {"TransposeOnFewBlocks", kTranspose, "max_blocks=2 transpose_run=16", "RunTiles<2, "},
      {"ThinTranspose", "x = f64[700,9] parameter(0) ROOT y = f64[9,700] transpose(x), dimensions={1,0}",
       "transpose_run=64", "Stage0 : Map"},
      {"TwoTransposedOperands",
       "a = u8[6,70,90] parameter(0) b = u8[90,6,70] parameter(1) s = u8[90,70,6] transpose(a), dimensions={2,1,0} "
       "t = u8[90,70,6] transpose(b), dimensions={0,2,1} u = u8[90,70,6] add(s, t) "
       "ROOT y = u8[70,6,90] transpose(u), dimensions={1,2,0}",
       "", "Scratch<u8>"},
      {"ShortRows", "x = f32[1001,3] parameter(0) ROOT y = f32[1001] reduce(x, lowest), dimensions={1}, to_apply=max",
       "", "Stage0 : Map"},
      {"RowsOnPartOfAWarp", kRows, "team=4", "kGroupSize = 4, kRankStride = 1"},
      {"RowsOnAWarp", kRows, "team=32", "kGroupSize = 32, kRankStride = 1"},
      {"RowsOnSeveralWarps", kRows, "team=128 max_blocks=3", "kGroupSize = 128, kRankStride = 1"},
      {"RowsInLevels", kRows, "team=1 segments=1 fold_lanes=1 unroll=1", "kRoundCount = 1000"},
      {"RowOnSeveralBlocks",
       "x = f32[100003] parameter(0) ROOT y = f32[] reduce(x, zero), dimensions={0}, to_apply=add", "",
       "kTicketOffset"},
      {"ColumnsWithinAWarp", kColumns, "block_threads=32 lanes=4 team=8", "kGroupSize = 8, kRankStride = 4"},
      {"ColumnsAcrossWarps", kColumns, "block_threads=1024 lanes=1 team=32", "kGroupSize = 32, kRankStride = 32"},
      {"FoldInOrder",
       "x = f32[40,7,30] parameter(0) ROOT y = f32[7] reduce(x, zero), dimensions={0,2}, to_apply=half_and_add",
       "team=8", "kGroupSize = 1,"},
      {"Argmax",
       "x = f32[6,3001] parameter(0) i = s32[6,3001] iota(), iota_dimension=1 first = s32[] constant(0) "
       "ROOT y = (f32[6], s32[6]) reduce(x, i, lowest, first), dimensions={1}, to_apply=argmax",
       "team=64", "kGroupSize = 64"},
      {"StripsOfWindows",
       "x = f32[3,29,40] parameter(0) ROOT y = f32[3,15,20] reduce-window(x, lowest), "
       "window={size=1x3x3 stride=1x2x2 pad=0_0x1_1x1_1}, to_apply=max",
       "lanes=4 strip=4", "tiles of .1, 4, 4, 3, 3"},
      {"SlidingSum", MakeSquareWindowLines(150, 260, 9, "add"), "", "Stage0 : Slide"},
      {"SlidingMaximumOfOddRows", MakeSquareWindowLines(61, 131, 5, "max"), "strip=2", "Stage0 : Slide"},
      {"SeparableWindow",
       "x = f32[150,260] parameter(0) ROOT y = f32[75,260] reduce-window(x, zero), "
       "window={size=9x9 stride=2x1 pad=4_4x4_4}, to_apply=add",
       "fewest_tiles=1", "RunTiles<.*Stage1"},
      {"LongWindow",
       "x = f32[9000] parameter(0) ROOT y = f32[8751] reduce-window(x, lowest), window={size=250}, to_apply=max",
       "fewest_tiles=1", "Stage1 : Scan"},
      {"ScanOnPartOfAWarp", kRowScan, "team=2 fold_lanes=4", "kGroupSize = 2, kRankStride = 1"},
      {"ScanOnSeveralWarps", kRowScan, "team=128", "kGroupSize = 128, kRankStride = 1"},
      {"ScanDownColumns", kColumnScan, "lanes=4 team=32", "kGroupSize = 32, kRankStride = 4"},
      {"ScanOnSeveralBlocks",
       "x = f32[20000] parameter(0) ROOT y = f32[20000] reduce-window(x, lowest), window={size=20000 pad=19999_0}, "
       "to_apply=max",
       "", "kTreeLevelCount = 1"},
      {"ScanOfOddRows", MakeCumsumLines(5, 1501, 1), "", "shift"},
      {"LookBackInThreeLevels", MakeCumsumLines(3, 1500, 1), "team=4 segments=2 unroll=2", "kTreeLevelCount = 3"},
      {"LookBackDownColumns", MakeCumsumLines(300, 24, 0), "team=8 segments=2 unroll=2", "kTreeLevelCount"},
      {"LookBackOnFewBlocks", MakeCumsumLines(2, 1500, 1), "team=64 segments=2 unroll=1 max_blocks=3",
       "SpreadStage<3, .*"},
      {"SegmentsOnFewBlocks", kColumns, "team=4 segments=7 max_blocks=2", "kSegmentCount = 7"},
      {"SumsOfOddRows", "x = f32[9,1001] parameter(0) ROOT y = f32[9] reduce(x, zero), dimensions={1}, to_apply=add",
       "", "shift"},
      {"RowsInRegisters", softmax, "", "RowStorage::kRegisters"},
      {"RowsInSharedMemory", softmax, "row_storage=2", "RowStorage::kSharedMemory"},
      {"RowsInGlobalMemory", softmax, "row_storage=3", "RowStorage::kGlobalMemory"},
      {"RowsOnFewSmallBlocks", softmax, "max_blocks=3 block_threads=64", "RunRows<Rows, 3>"},
      {"OddRowsInRegisters", MakeSoftmaxLines(70, 197), "", "shift.*RunRows"},
      {"OddRowsInSharedMemory", MakeSoftmaxLines(5, 2051), "row_storage=2", "kSharedMemory.*shift"},
      {"RowsAndColumns", MakeNormGradientLines(2304, 260), "", "RowColumns<"},
  };
}

class SkeletonTest : public ::testing::TestWithParam<Case> {};
INSTANTIATE_TEST_SUITE_P(, SkeletonTest, ::testing::ValuesIn(MakeCases()), ::testing::PrintToStringParamName());

TEST_P(SkeletonTest, MatchesTheReference) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  const Module module = Program(GetParam().lines);
  const CompileOptions options{.target = Target::kCuda, .schedule = GetParam().schedule};
  EXPECT_THAT(Emit(module, Stage::kCuda, options), ContainsRegex(GetParam().expected_source));
  EXPECT_TRUE(MatchesReference(module, options));
}

// A GPU without clusters ignores the knob.
TEST(Skeletons, RowsSpanClusters) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  for (const char* schedule :
       {"cluster_size=8 team=64", "cluster_size=2 row_storage=2", "cluster_size=4 max_blocks=8"}) {
    for (const int columns : {4096, 5003}) {
      const Module module = Program(MakeSoftmaxLines(5, columns));
      EXPECT_THAT(Emit(module, Stage::kCuda, {.target = Target::kCuda, .arch = "sm_90", .schedule = schedule}),
                  ::testing::HasSubstr("SJ_CLUSTER_KERNEL"));
      EXPECT_TRUE(MatchesReference(module, {.target = Target::kCuda, .schedule = schedule})) << schedule;
    }
  }
}

// Blocks start in a different order in each run.
TEST(Skeletons, SegmentsReturnTheSameBitsInEveryRun) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  for (const Module& module : {Program(MakeCumsumLines(1, 300000, 1)), ColumnSums(30000, 12)}) {
    EXPECT_THAT(Emit(module, Stage::kCuda, {.target = Target::kCuda}), ContainsRegex("kTicketOffset"));
    const Executable executable = Compile(module, {.target = Target::kCuda});
    const Literal input = Literal::Random(module.ParameterShapes()[0], 1);
    const std::vector<Literal> first = executable.Run({input});
    for (int run = 0; run < 3; ++run) EXPECT_EQ(executable.Run({input}), first);
  }
}

// One accumulator would be 1% off.
TEST(Skeletons, OneThreadSumsInLevels) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  const Module module = Program(R"(x = f32[1000000] parameter(0)
    sum = f32[] reduce(x, zero), dimensions={0}, to_apply=add
    sums = f32[1000000] reduce-window(x, zero), window={size=1000000 pad=999999_0}, to_apply=add
    ROOT y = (f32[], f32[1000000]) tuple(sum, sums))");
  const CompileOptions options{.target = Target::kCuda, .schedule = "team=1 block_threads=32 segments=1"};
  const std::vector<Literal> results =
      Compile(module, options).Run({Literal::Filled(module.ParameterShapes()[0], 0.1)});
  EXPECT_NEAR(results[0].Get({}), 1e5, 0.1);
  EXPECT_NEAR(results[1].Get({999999}), 1e5, 0.1);
}

TEST(Skeletons, EmitReportsASerialReducer) {
  const auto source = [](const std::string& reducer) {
    return Emit(
        Program("x = f32[5000] parameter(0) ROOT y = f32[] reduce(x, zero), dimensions={0}, to_apply=" + reducer),
        Stage::kCuda);
  };
  EXPECT_THAT(source("half_and_add"), ::testing::HasSubstr("one thread combines the 5000 elements"));
  EXPECT_THAT(source("add"), ::testing::Not(::testing::HasSubstr("one thread combines")));
}

TEST(Skeletons, IndicesAreWideOnlyPastTwoToThe31) {
  const auto source = [](const std::string& shape) {
    return Emit(Program("x = " + shape + " parameter(0) ROOT y = " + shape + " reverse(x), dimensions={0}"),
                Stage::kCuda);
  };
  EXPECT_THAT(source("u8[1000,2000000]"), ::testing::Not(::testing::HasSubstr("s64")));
  EXPECT_THAT(source("u8[3000,2000000]"), ::testing::HasSubstr("const s64 i"));
}

// The strides put the rows 2^31 bytes apart, so few elements are needed.
TEST(Skeletons, ReachOffsetsPastTwoToThe31) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 16;
  const auto copy = [](const char* lines, Dims strides) {
    return Compile(Program(lines), {.target = Target::kCuda, .parameter_strides = {std::move(strides)}});
  };
  const Literal rows = Literal::Random(Shape(Type::kU8, {2, 64}), 1);
  const DeviceBuffer source(rows);
  const DeviceBuffer far(kStride + 64);
  const DeviceBuffer result(128);
  const Executable one_row = copy("x = u8[64] parameter(0) ROOT y = u8[64] copy(x)", {});
  for (const std::int64_t row : {0, 1}) {
    one_row.Run({{static_cast<char*>(source.data()) + (64 * row)}},
                {{static_cast<char*>(far.data()) + (kStride * row)}});
  }
  const Executable both = copy("x = u8[2,64] parameter(0) ROOT y = u8[2,64] copy(x)", {kStride, 1});
  both.Run({{far.data()}}, {{result.data()}});
  Literal copied(rows.shape());
  result.CopyToHost(copied.data());
  EXPECT_EQ(copied, rows);
}

}  // namespace
}  // namespace shapejit::test
