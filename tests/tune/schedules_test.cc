// The spaces of real modules, on every back end.

#include "shapejit/check.h"
#include "tests/support/harness.h"
#include "tests/tune/fixture.h"
#include "tune/candidates.h"
#include "tune/checker.h"
#include "tune/space.h"

namespace shapejit::tune {
namespace {

using ::testing::Contains;
using ::testing::Field;
using ::testing::Not;

const std::map<std::string, std::string> kSkeletons = {
    {"map", "x = f32[70,130] parameter(0) t = f32[130,70] transpose(x), dimensions={1,0} ROOT r = f32[130,70] abs(t)"},
    {"rows",
     "x = f32[9,1100] parameter(0) z = f32[] constant(1) ROOT r = f32[9] reduce(x, z), dimensions={1}, to_apply=add"},
    {"columns",
     "x = f32[300,37] parameter(0) z = f32[] constant(1) ROOT r = f32[37] reduce(x, z), dimensions={0}, to_apply=add"},
    {"window",
     "x = f32[30,70] parameter(0) z = f32[] constant(-inf) "
     "ROOT r = f32[28,70] reduce-window(x, z), window={size=3x13 pad=0_0x6_6}, to_apply=max"},
    {"scan",
     "x = f32[5,200] parameter(0) z = f32[] constant(0) "
     "ROOT r = f32[5,200] reduce-window(x, z), window={size=1x200 pad=0_0x199_0}, to_apply=add"},
    {"select-and-scatter",
     "x = f32[21,21,8] parameter(0) s = f32[10,10,8] parameter(1) z = f32[] constant(0) "
     "ROOT r = f32[21,21,8] select-and-scatter(x, s, z), window={size=3x3x1 stride=2x2x1}, select=ge, scatter=add"},
    {"batch-norm",
     "x = f32[4,6,150] parameter(0) s = f32[6] parameter(1) o = f32[6] parameter(2) "
     "ROOT r = (f32[4,6,150], f32[6], f32[6]) batch-norm-training(x, s, o), epsilon=0.001, feature_index=1"},
};

class SchedulesTest : public test::TargetTest {
 protected:
  Space DeriveModuleSpace(const Module& module) const {
    return Candidates(module, Compile(module, options()).options()).DeriveSpace({});
  }
};
SHAPEJIT_TEST_ON(SchedulesTest, test::GetCompiledTargets());

TEST_P(SchedulesTest, SamplesOfEverySkeletonAreCorrectAndPassTheTunersCheck) {
  RandomEngine random(7);
  for (const auto& [name, body] : kSkeletons) {
    const Module module = ParseProgram(body);
    const Executable baseline = Compile(module, options());
    const Space space = DeriveModuleSpace(module);
    ASSERT_GT(space.Size(), 4) << name;
    MeasurementBuffers buffers(baseline, {}, /*cold=*/false);
    Checker checker(buffers, /*always_reference=*/false);
    const std::vector<Literal> inputs = RandomInputs(module);
    for (int i = 0; i < (target() == Target::kCuda ? 2 : 12); ++i) {
      const Settings settings = GetSettings(space, SamplePoint(space, random));
      SCOPED_TRACE(name + ": " + ToString(settings));
      const Executable candidate = Compile(module, WithSettings(options(), settings));
      EXPECT_EQ(FindMismatch(module, inputs, test::RunGuarded(candidate, inputs)), std::nullopt);
      EXPECT_EQ(checker.FindError(candidate), std::nullopt);
    }
  }
}

TEST_P(SchedulesTest, AnInjectedErrorIsDetected) {
  MeasurementBuffers buffers(Compile(MakeElementwise("add", 500), options()), {}, /*cold=*/false);
  Checker checker(buffers, /*always_reference=*/false);
  EXPECT_NE(checker.FindError(Compile(MakeElementwise("add", 499), options())), std::nullopt);
}

TEST_P(SchedulesTest, OnlyKnobsThatChangeTheCodeAreSearched) {
  const auto has = [](const char* name) { return Contains(Field(&Knob::name, name)); };
  const Space map = DeriveModuleSpace(MakeElementwise());
  EXPECT_THAT(map.knobs, Not(has("pass_taps")));
  EXPECT_THAT(map.knobs, Not(has("fold_lanes")));
  EXPECT_THAT(DeriveModuleSpace(ParseProgram(kSkeletons.at("window"))).knobs, has("pass_taps"));
  EXPECT_THAT(DeriveModuleSpace(ParseProgram(kSkeletons.at("rows"))).knobs, has("fold_lanes"));
}

TEST_P(SchedulesTest, EqualCodeHashesImplyEqualText) {
  const Module module = ParseProgram(kSkeletons.at("rows"));
  Candidates candidates(module, Compile(module, options()).options());
  const Space space = candidates.DeriveSpace({});
  std::map<std::uint64_t, std::string> texts;
  RandomEngine random(1);
  for (int i = 0; i < 60; ++i) {
    const Settings settings = GetSettings(space, MutatePoint(space, space.Default(), 1, random));
    const std::string text =
        Emit(module, target() == Target::kCuda ? Stage::kCuda : Stage::kAsm, WithSettings(options(), settings));
    EXPECT_EQ(texts.try_emplace(candidates.ComputeCodeHash(settings), text).first->second, text) << ToString(settings);
  }
  EXPECT_GT(texts.size(), 4);
}

class GpuTunerTest : public TuneFixture {};

TEST_F(GpuTunerTest, RecordsAWinnerForThisGpuOnly) {
  SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda);
  module_ = MakeElementwise("add", 500);
  compile_ = {.target = Target::kCuda};
  options_.knobs = {{"block_threads", {32}}};
  environment_.other_seconds = 10e-3;  // One run a batch.
  environment_.floor_seconds = 1e-3;
  environment_.seconds["block_threads=32"] = 5e-3;
  EXPECT_EQ(Run().schedule, "block_threads=32");
  EXPECT_EQ(GetActiveSchedule(), "block_threads=32");
  EXPECT_THAT(Emit(module_, Stage::kCuda), ::testing::HasSubstr("of 32 threads"));
  EXPECT_THAT(Emit(module_, Stage::kCuda, {.arch = "sm_75"}), Not(::testing::HasSubstr("of 32 threads")));
  EXPECT_EQ(Compile(module_).options().schedule, "");
}

}  // namespace
}  // namespace shapejit::tune
