#include <sstream>
#include <thread>

#include "jit/key.h"
#include "runtime/tuning/problem_id.h"
#include "runtime/tuning/record_store.h"
#include "shapejit/warm.h"
#include "tests/tune/fixture.h"
#include "tune/journal.h"

namespace shapejit::tune {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class RecordTest : public TuneFixture {
 protected:
  // Leaves a record of unroll=5.
  void SetUp() override {
    TuneFixture::SetUp();
    environment_.seconds["unroll=5"] = 50e-6;
    path_ = Run().record_path;
    ASSERT_EQ(GetActiveSchedule(), "unroll=5");
  }

  TuningRecord ReadRecord() const { return DecodeRecord(ReadFile(path_)); }

  // As if another release had made it, and it had come in a bundle.
  void ImportWith(const Settings& schedule) {
    TuningRecord record = ReadRecord();
    record.generator = "another";
    record.schedule = schedule;
    WriteFile(path_, EncodeRecord(record));
    CacheManager().Export(scratch_ / "bundle.tar.gz");
    UseCache("elsewhere");
    ASSERT_EQ(CacheManager().Import(scratch_ / "bundle.tar.gz").tuning_records, 1);
    path_ = scratch_ / "elsewhere/tuning" / path_.filename();
  }

  std::string CaptureCompileWarning() const {
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(GetActiveSchedule(), "");
    return ::testing::internal::GetCapturedStderr();
  }

  std::filesystem::path path_;
};

TEST_F(RecordTest, IsKeyedByProblemButNotByNamesOrThreads) {
  const auto schedule = [](const Module& module, const CompileOptions& options) {
    return Compile(module, options).options().schedule;
  };
  EXPECT_EQ(schedule(Module::Parse(module_.ToString()), compile_), "unroll=5");
  EXPECT_EQ(
      schedule(ParseProgram("p = f32[4096] parameter(0) q = f32[4096] parameter(1) ROOT sum = f32[4096] add(p, q)"),
               compile_),
      "unroll=5");
  EXPECT_EQ(schedule(MakeElementwise("multiply"), compile_), "");
  EXPECT_EQ(schedule(MakeElementwise("add", 4097), compile_), "");
  EXPECT_EQ(schedule(module_, {.threads = 3}), "unroll=5");
  EXPECT_EQ(schedule(module_, {.threads = 1, .cache = false}), "");
  EXPECT_EQ(schedule(module_, {.threads = 1, .schedule = "unroll=2"}), "unroll=2");

  CompileOptions narrow = Compile(module_, compile_).options();
  CompileOptions wide = narrow;
  narrow.target = Target::kAvx2;
  wide.target = Target::kAvx512;
  EXPECT_NE(ComputeProblemId(module_.ir(), narrow, "model"), ComputeProblemId(module_.ir(), wide, "model"));
}

TEST_F(RecordTest, OutlivesClearAndServesWarmAndEmit) {
  CacheManager().Clear();
  UseCache("cache");
  EXPECT_EQ(CacheManager().Stats().at(0).tuning_records, 1);
  EXPECT_EQ(Precompile(module_, compile_).compiled, 2);
  EXPECT_EQ(Compile(module_, {.schedule = "unroll=5"}).stats().compiled, 0);
  EXPECT_EQ(Emit(module_, Stage::kAsm, compile_), Emit(module_, Stage::kAsm, {.schedule = "unroll=5"}));
}

TEST_F(RecordTest, IsFoundInAReadOnlyDirectory) {
  ConfigureCache({.directory = scratch_ / "own", .read_only_directories = {scratch_ / "cache"}});
  EXPECT_EQ(GetActiveSchedule(), "unroll=5");
}

TEST_F(RecordTest, MayLowerTheThreadsButNeverRaisesThem) {
  TuningRecord record = ReadRecord();
  record.schedule["threads"] = 2;
  StoreRecord(record);
  for (const int thread_count : {1, 2, 4}) {
    compile_.threads = thread_count;
    EXPECT_EQ(Compile(module_, compile_).options().threads, std::min(thread_count, 2));
    EXPECT_EQ(GetActiveSchedule(), "unroll=5");
  }
}

TEST_F(RecordTest, AWarmBundleServesEveryThreadCountWithOrWithoutTheRecord) {
  CacheManager().Clear();
  WriteFile(scratch_ / "m.hlo", module_.ToString());
  EXPECT_THAT(WarmCache(std::vector{scratch_ / "m.hlo"}, compile_).errors, ::testing::IsEmpty());
  CacheManager().Export(scratch_ / "bundle.tar.gz");
  ConfigureCache({.directory = scratch_ / "host", .forbid_compile = true});
  CacheManager().Import(scratch_ / "bundle.tar.gz");
  compile_.threads = 3;
  EXPECT_EQ(GetActiveSchedule(), "unroll=5");
  std::filesystem::remove(scratch_ / "host/tuning" / path_.filename());  // As on another model of CPU.
  EXPECT_EQ(GetActiveSchedule(), "");
}

TEST_F(RecordTest, AShortSearchKeepsTheEarlierWinner) {
  options_ = {.evaluations = 1, .resume = false};
  EXPECT_EQ(Run().schedule, "unroll=5");
}

TEST_F(RecordTest, CorruptionWarnsAndTuningRepairsIt) {
  const std::string original = ReadFile(path_);
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(original).replace(original.find(from), from.size(), to);
  };
  for (const std::string& corrupt :
       {std::string(), original.substr(0, original.size() / 2), std::string("[]"), std::string(60'000, '['),
        with(R"("unroll": 5)", R"("unroll": 1e99)"), with("unroll", "a=1 b"),
        with(R"("version": 2)", R"("version": 3)"), with(ReadRecord().problem, "other")}) {
    WriteFile(path_, corrupt);
    EXPECT_THAT(CaptureCompileWarning(), HasSubstr(path_.string() + " is not used"));
    EXPECT_EQ(ReadFile(path_), corrupt);
  }
  ::testing::internal::CaptureStderr();
  Run();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("is not used"));
  EXPECT_EQ(GetActiveSchedule(), "unroll=5");
}

TEST_F(RecordTest, ARecordFromAnotherGeneratorIsUsedIfItIsStillValid) {
  ImportWith({{"unroll", 6}});
  EXPECT_EQ(GetActiveSchedule(), "unroll=6");
}

TEST_F(RecordTest, AnImportedRecordThatIsNoLongerValidIsKeptAndCheckedAgain) {
  ImportWith({{"unroll", 5}, {"retired_knob", 3}, {"tile_bytes", -1}});
  EXPECT_THAT(CaptureCompileWarning(), HasSubstr("sets retired_knob=3 tile_bytes=-1"));
  EXPECT_EQ(ReadRecord().generator, "another");

  options_ = {.evaluations = 1};
  EXPECT_THAT(Run().notes, Contains(HasSubstr("another generator measured, without the invalid")));
  EXPECT_EQ(GetActiveSchedule(), "unroll=5");
  EXPECT_EQ(ReadRecord().generator, jit::GetGeneratorHash());
}

TEST_F(RecordTest, ARecordThatHasBecomeSlowOrWrongLosesToTheDefault) {
  options_ = {.evaluations = 1, .resume = false};
  const std::string original = ReadFile(path_);
  environment_.injected["unroll=5"] = [] { return Compile(MakeElementwise("subtract"), {.schedule = "unroll=5"}); };
  EXPECT_THAT(Run().notes, Contains(HasSubstr("rejected 'unroll=5': result 0")));
  EXPECT_EQ(GetActiveSchedule(), "");

  WriteFile(path_, original);
  environment_.injected.clear();
  environment_.seconds["unroll=5"] = 150e-6;
  EXPECT_EQ(Run().schedule, "");
  EXPECT_EQ(GetActiveSchedule(), "");
}

TEST_F(RecordTest, AnotherGeneratorsMeasurementsAreKeptAndResumedOnlyForTheSameCode) {
  const auto journal = std::filesystem::directory_iterator(scratch_ / "cache/tuning/searches")->path();
  std::istringstream lines(ReadFile(journal));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    Measurement measurement = DecodeMeasurement(line).value();
    measurement.generator = "another";
    if (measurement.schedule.at("unroll") != 3) measurement.trial.code += 2;
    text += EncodeMeasurement(measurement);
  }
  WriteFile(journal, text);
  EXPECT_EQ(Run().resumed, 1);
  EXPECT_THAT(ReadFile(journal), ::testing::StartsWith(text));
}

TEST_F(RecordTest, TwoTunersAtOnceLoseNothing) {
  UseCache("shared");
  // The second starts and ends in the middle of the first, whose own search has nothing as good.
  options_.knobs = {{"unroll", {3, 6}}};
  environment_.seconds["unroll=6"] = 80e-6;
  FakeEnvironment other = environment_;
  options_.progress = [&](const Progress& progress) {
    if (progress.search.evaluations() != 2) return;
    std::thread([&] { Tune(module_, compile_, {.knobs = {{"unroll", {5, 7}}}}, other); }).join();
  };
  EXPECT_EQ(Run().schedule, "unroll=5");
  options_ = {.knobs = {{"unroll", {3, 5, 6, 7}}}};
  EXPECT_EQ(Run().resumed, 4);
}

}  // namespace
}  // namespace shapejit::tune
