#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <stdexcept>

#include "shapejit/check.h"
#include "shapejit/error.h"
#include "tests/tune/fixture.h"
#include "tune/checker.h"

namespace shapejit::tune {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class TunerTest : public TuneFixture {};

const Trial& FindTrial(const Result& result, const std::string& schedule) {
  for (const Trial& trial : result.search.trials()) {
    if (result.search.space().Describe(trial.point) == schedule) return trial;
  }
  throw std::runtime_error("no trial of " + schedule);
}

TEST_F(TunerTest, FindsTheFastestAndCachesOnlyItAndTheDefault) {
  environment_.seconds = {{"unroll=5", 50e-6}, {"unroll=6", 80e-6}};
  const Result result = Run();
  EXPECT_EQ(result.schedule, "unroll=5");
  EXPECT_NEAR(result.Speedup(), 2, 1e-9);
  EXPECT_EQ(result.stop, Stop::kExhausted);
  EXPECT_EQ(CacheManager().List().size(), 2);
  const Executable later = Compile(module_, compile_);
  EXPECT_EQ(later.options().schedule, "unroll=5");
  EXPECT_EQ(later.stats().compiled, 0);
}

TEST_F(TunerTest, RejectsAWrongCandidateWithoutTimingIt) {
  for (const int size : {4096, 1 << 18}) {  // With the reference, and too large for it.
    module_ = MakeElementwise("add", size);
    environment_.seconds = {{"unroll=5", 1e-5}, {"unroll=6", 80e-6}};
    environment_.injected["unroll=5"] = [&] {
      return Compile(MakeElementwise("subtract", size), {.schedule = "unroll=5"});
    };
    const Result result = Run();
    EXPECT_EQ(FindTrial(result, "unroll=5").outcome, Outcome::kWrong);
    EXPECT_THAT(FindTrial(result, "unroll=5").error, HasSubstr("result 0"));
    EXPECT_THAT(environment_.timed_schedules, Not(Contains("unroll=5")));
    EXPECT_EQ(GetActiveSchedule(), "unroll=6");
    EXPECT_THAT(ToT4(result), HasSubstr(R"("invalidity":"correctness")"));
  }
}

TEST_F(TunerTest, RejectsUnwrittenElementsAndOverruns) {
  constexpr int kSize = (1 << 18) + 3;
  module_ = MakeElementwise("add", kSize);
  environment_.injected["unroll=5"] = [] { return Compile(MakeElementwise("add", kSize - 1)); };
  environment_.injected["unroll=6"] = [] { return Compile(MakeElementwise("add", kSize + 1)); };
  const Result result = Run();
  EXPECT_THAT(FindTrial(result, "unroll=5").error, HasSubstr("at offset " + std::to_string(kSize - 1)));
  EXPECT_THAT(FindTrial(result, "unroll=6").error, HasSubstr("writes outside result 0"));
  EXPECT_EQ(FindTrial(result, "unroll=7").outcome, Outcome::kCorrect);
}

TEST_F(TunerTest, AllowsAnotherRoundingButNotAMissingTerm) {
  const auto compile_sums = [](const std::string& columns, const std::string& schedule) {
    return Compile(ParseProgram("x = f32[64,8192] parameter(0) z = f32[] constant(0) s = f32[64," + columns +
                                "] slice(x), slice={[0:64], [0:" + columns +
                                "]} ROOT r = f32[64] reduce(s, z), dimensions={1}, to_apply=add"),
                   {.schedule = schedule});
  };
  MeasurementBuffers buffers(compile_sums("8192", ""), {}, /*cold=*/false);
  Checker checker(buffers, /*always_reference=*/false);
  ASSERT_FALSE(checker.uses_reference());
  const Executable reassociated = compile_sums("8192", "fold_lanes=1");
  const std::vector<Literal> inputs = RandomInputs(reassociated.module());
  ASSERT_NE(reassociated.Run(inputs), buffers.baseline().Run(inputs));
  EXPECT_EQ(checker.FindError(reassociated), std::nullopt);
  EXPECT_NE(checker.FindError(compile_sums("8191", "")), std::nullopt);
}

TEST_F(TunerTest, AllowsForElementsThatAmplifyRounding) {
  // Random variances near zero give a few channels a huge gain.
  const Module grad =
      ParseProgram(R"(x = f32[8,128,784] parameter(0) s = f32[128] parameter(1) m = f32[128] parameter(2)
    v = f32[128] parameter(3) dy = f32[8,128,784] parameter(4)
    ROOT r = (f32[8,128,784], f32[128], f32[128]) batch-norm-grad(x, s, m, v, dy), epsilon=0.001, feature_index=1)");
  MeasurementBuffers buffers(Compile(grad), {}, /*cold=*/false);
  Checker checker(buffers, /*always_reference=*/false);
  for (const char* schedule : {"fold_unroll=2", "fold_unroll=3", "fold_unroll=7"})
    EXPECT_EQ(checker.FindError(Compile(grad, {.schedule = schedule})), std::nullopt) << schedule;
}

TEST_F(TunerTest, ReportsAFailedCompileAndContinues) {
  environment_.seconds["unroll=7"] = 50e-6;
  environment_.injected["unroll=3"] = []() -> Executable { throw Error(ErrorCode::kInternal, "no registers"); };
  const Result result = Run();
  EXPECT_EQ(FindTrial(result, "unroll=3").outcome, Outcome::kCompileFailed);
  EXPECT_EQ(result.schedule, "unroll=7");
  EXPECT_THAT(ToHtml(result), HasSubstr("no registers"));
}

TEST_F(TunerTest, TimesIdenticalBinariesOnce) {
  options_.knobs = {{"unroll", {5}}, {"scan_taps", {2, 3, 4}}};  // There is no window.
  const Result result = Run();
  EXPECT_EQ(result.search.trials().size(), 8);
  EXPECT_EQ(result.search.evaluations(), 2);
  EXPECT_EQ(environment_.built_schedules.size(), 2);
}

TEST_F(TunerTest, OmitsIneffectiveKnobsFromTheWinner) {
  options_.knobs = {{"unroll", {5}}, {"scan_taps", {2}}};
  environment_.seconds["scan_taps=2 unroll=5"] = 50e-6;
  EXPECT_EQ(Run().schedule, "unroll=5");
}

TEST_F(TunerTest, InterleavesAndDropsSlowCandidatesEarly) {
  environment_.seconds = {{"unroll=3", 300e-6}, {"unroll=5", 105e-6}};
  options_.knobs = {{"unroll", {3, 5}}};
  const Result result = Run();
  EXPECT_EQ(FindTrial(result, "unroll=3").samples.size(), 1);
  const std::vector<std::string> order(std::ranges::find(environment_.timed_schedules, "unroll=3"),
                                       environment_.timed_schedules.end());
  EXPECT_THAT(order, ElementsAre("unroll=3", "", "unroll=5", "unroll=5", "", "", "unroll=5"));
}

TEST_F(TunerTest, NoiseAloneNeverWins) {
  std::mt19937 random(1);
  environment_.noise_factor = [&](const std::string&) { return 1 + 0.3 * static_cast<double>(random() % 1000) / 1000; };
  options_.resume = false;
  int apparent_win_count = 0;
  for (int i = 0; i < 8; ++i) {
    const Result result = Run();
    apparent_win_count += result.search.best().seconds < 0.98 * result.default_seconds ? 1 : 0;
    EXPECT_EQ(result.schedule, "");
  }
  EXPECT_GT(apparent_win_count, 0);
}

TEST_F(TunerTest, ADriftingMachineDoesNotHideTheWinner) {
  environment_.seconds["unroll=7"] = 85e-6;
  environment_.noise_factor = [slowdown = 1.0](const std::string&) mutable { return slowdown *= 1.005; };
  EXPECT_EQ(Run().schedule, "unroll=7");
}

TEST_F(TunerTest, RespectsBudgets) {
  options_ = {.strategy = "random", .evaluations = 3};
  Result result = Run();
  EXPECT_EQ(result.search.evaluations(), 3);
  EXPECT_EQ(result.stop, Stop::kBudget);

  options_ = {.strategy = "random", .seconds = 0.1, .resume = false};
  environment_.seconds[""] = 120e-6;  // So that the final measurements use part of the budget.
  result = Run();
  EXPECT_EQ(result.stop, Stop::kBudget);
  EXPECT_GT(result.search.evaluations(), 2);
  EXPECT_NEAR(result.elapsed_seconds, 0.095, 0.015);
}

TEST_F(TunerTest, StopsNearTheFloorUnlessDisabled) {
  environment_.floor_seconds = 50e-6;
  environment_.seconds["unroll=3"] = 51e-6;
  const Result result = Run();
  EXPECT_EQ(result.stop, Stop::kNearFloor);
  EXPECT_EQ(result.search.evaluations(), 2);
  options_.stop_near_floor = false;
  EXPECT_EQ(Run().stop, Stop::kExhausted);
}

TEST_F(TunerTest, ResumesAnInterruptedSearch) {
  environment_.seconds["unroll=3"] = 50e-6;
  options_.progress = [](const Progress& progress) {
    if (progress.search.evaluations() == 3) throw Error(ErrorCode::kIo, "interrupted");
  };
  ASSERT_THAT([&] { Run(); }, ThrowsMessage<Error>(::testing::StrEq("interrupted")));
  EXPECT_EQ(GetActiveSchedule(), "");
  const auto journal = std::filesystem::directory_iterator(scratch_ / "cache/tuning/searches")->path();
  WriteFile(journal, ReadFile(journal) + R"({"code":12,"sched)");  // Torn, as by a power failure.

  options_.progress = {};
  environment_.built_schedules.clear();
  const Result result = Run();
  EXPECT_EQ(result.resumed, 2);
  EXPECT_THAT(environment_.built_schedules,
              ElementsAre("", "unroll=6", "unroll=7", "unroll=3"));  // The last as a finalist.
  EXPECT_EQ(result.schedule, "unroll=3");
  EXPECT_EQ(Run().resumed, 4);

  options_.cold = true;
  EXPECT_EQ(Run().resumed, 0);
  options_.resume = false;
  EXPECT_EQ(Run().resumed, 0);
}

TEST_F(TunerTest, TunesStridedAndGivenInputs) {
  environment_.seconds["unroll=5"] = 50e-6;
  options_.inputs = {Literal::Filled(Shape(Type::kF32, {4096}), NAN), Literal(Shape(Type::kF32, {4096}))};
  EXPECT_EQ(Run().schedule, "unroll=5");
  compile_.parameter_strides = {{-1}, {0}};
  EXPECT_EQ(GetActiveSchedule(), "");
  EXPECT_THAT([&] { Run(); }, ThrowsMessage<Error>(HasSubstr("custom strides")));
  options_.inputs.clear();
  EXPECT_EQ(Run().schedule, "unroll=5");
  EXPECT_EQ(GetActiveSchedule(), "unroll=5");
}

TEST_F(TunerTest, ColdRunsNeverReuseRecentBuffers) {
  MeasurementBuffers buffers(Compile(module_), {}, /*cold=*/true);
  std::set<const std::byte*> seen;
  for (int i = 0; i < 5000; ++i) seen.insert(buffers.GetNextBlocks().inputs);
  EXPECT_EQ(seen.size(), 5000);
  EXPECT_TRUE(std::equal(*seen.begin(), *seen.begin() + buffers.input_bytes(), *seen.rbegin()));
}

TEST_F(TunerTest, AnEmptyProblemHasNothingToSearch) {
  module_ = MakeElementwise("add", 0);
  options_.knobs.clear();
  const Result result = Run();
  EXPECT_EQ(result.search.space().Size(), 1);
  EXPECT_THAT(ToHtml(result), Not(HasSubstr("nan")));
}

TEST_F(TunerTest, WithoutTheCacheNothingIsStored) {
  environment_.seconds["unroll=5"] = 50e-6;
  compile_.cache = false;
  EXPECT_EQ(Run().schedule, "unroll=5");
  EXPECT_TRUE(std::filesystem::is_empty(scratch_));
}

TEST_F(TunerTest, RejectsBadOptions) {
  const auto make_call = [&](const CompileOptions& compile, const Options& options) {
    return [this, compile, options] { Tune(module_, compile, options); };
  };
  EXPECT_THAT(make_call({.target = Target::kReference}, {}), ThrowsMessage<Error>(HasSubstr("no schedules")));
  EXPECT_THAT(make_call({.schedule = "unroll=2"}, {}), ThrowsMessage<Error>(HasSubstr("name the knobs")));
  EXPECT_THAT(make_call({}, {.strategy = "absent"}), ThrowsMessage<Error>(HasSubstr("unknown strategy 'absent'")));
  EXPECT_THAT(make_call({}, {.seconds = NAN}), ThrowsMessage<Error>(HasSubstr("positive number")));
  EXPECT_THAT(make_call({}, {.evaluations = 0}), ThrowsMessage<Error>(HasSubstr("at least 1")));
  EXPECT_THAT(make_call({}, {.knobs = {{"colour", {}}}}), ThrowsMessage<Error>(HasSubstr("no knob 'colour'")));
  EXPECT_THAT(make_call({}, {.knobs = {{"unroll", {-1}}}}), ThrowsMessage<Error>(HasSubstr("unroll is -1")));
  module_ = ParseProgram("x = f32[] parameter(0) ROOT r = f32[1000000,1000000] broadcast(x), dimensions={}");
  EXPECT_THAT(make_call({}, {.knobs = {{"unroll", {2}}}}), ThrowsMessage<Error>(HasSubstr("GB of buffers")));
}

}  // namespace
}  // namespace shapejit::tune
