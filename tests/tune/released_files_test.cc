// The files of tests/fixtures/ open whole and take effect.

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "cache/cache_directory.h"
#include "runtime/tuning/device_model.h"
#include "runtime/tuning/problem_id.h"
#include "runtime/tuning/record_store.h"
#include "tests/tune/fixture.h"
#include "tune/candidates.h"
#include "tune/journal.h"

namespace shapejit::tune {
namespace {

constexpr std::string_view kReleaseDevice = "AMD EPYC (family 25, model 1)";
constexpr const char* kOneThreadId = "a19983e03b3f3820d3162c58a8350cfb";
constexpr const char* kTwoThreadId = "8b8ddc0f1ea13d577310f212b994276b";
constexpr const char* kOneThreadSchedule = "fused_tile_bytes=24576 halo_scratch_bytes=8192 unroll=7";
constexpr const char* kTwoThreadSchedule = "fused_tile_bytes=1536 halo_scratch_bytes=8192 unroll=6";

std::filesystem::path GetFixturePath(const std::string& name) {
  return std::filesystem::path(SHAPEJIT_FIXTURE_DIRECTORY) / "v1" / name;
}

std::string ReadFixtureRecord(const std::string& id) {
  return ReadFile(GetFixturePath("tuning/" + GetRecordName(id, 1)));
}

// With the strides that a compile derives from the declared layouts.
CompileOptions MakeAvx2Options(const Module& module, int thread_count) {
  CompileOptions options = {.target = Target::kAvx2, .threads = thread_count};
  for (const Shape& shape : module.ParameterShapes()) options.parameter_strides.push_back(shape.Strides());
  return options;
}

TEST(ReleasedIdTest, IsUnchangedForEveryOpcodeAndAttribute) {
  const std::map<std::string, std::string> expected_ids = {
      {"batch_norm_f32", "ee001f1e859d602ce9737feab444834f"}, {"batch_norm_f64", "d896410847112f0917a1dc86bdac89c5"},
      {"compare", "5be74c17f50a371b324470cbea830ac0"},        {"data_movement", "f2d58bbf22acf560bc216fd6ca445271"},
      {"elementwise", "37fd86ddc72d9d17cb0923ea978e2fc0"},    {"gather", "8f8cf9a4e8274d3dee36e7f4e7976784"},
      {"reductions", "b24bbe87166226dd5430bdb898677a38"},     {"structure", "5533b85d360c45c1ca888f0665eeb847"},
      {"types", "27287eceae24a7ff06506ccb3cc86d51"}};
  for (const auto& [name, expected_id] : expected_ids) {
    const Module module = Module::Load(GetFixturePath("problems/" + name + ".hlo"));
    EXPECT_EQ(ComputeProblemId(module.ir(), MakeAvx2Options(module, 3), kReleaseDevice, 3), expected_id) << name;
  }
}

TEST(ReleasedIdTest, IsUnchangedForAStridedInput) {
  const Module module = Module::Load(GetFixturePath("window_sum.hlo"));
  EXPECT_EQ(ComputeProblemId(module.ir(), {.target = Target::kAvx2, .parameter_strides = {{-2}}}, kReleaseDevice, 3),
            "7caf4ae5c7883b9930a56b1730725f5f");
}

class ReleasedFilesTest : public TuneFixture {
 protected:
  void SetUp() override {
    TuneFixture::SetUp();
    module_ = Module::Load(GetFixturePath("window_sum.hlo"));
    compile_ = MakeAvx2Options(module_, 1);
  }

  // Writes a fixture's record to the cache as the release would have on this CPU, and returns its path.
  std::string InstallRecord(const std::string& fixture_id) const {
    std::string text = ReadFixtureRecord(fixture_id);
    const std::string id =
        ComputeProblemId(module_.ir(), compile_, GetDeviceModel(compile_), DecodeRecord(text).threads);
    text.replace(text.find(fixture_id), id.size(), id);
    const std::string name = GetRecordName(id, 1);
    return cache::CacheDirectory::GetWritable(CurrentCacheOptions())
        .Write(cache::Subdirectory::kTuning, name, text)
        .GetPath(name);
  }

  void ExpectScheduleAtEveryThreadCount(const std::string& expected_schedule) const {
    for (const int thread_count : {0, 1, 2, 3, 64}) {
      EXPECT_EQ(Compile(module_, MakeAvx2Options(module_, thread_count)).options().schedule, expected_schedule)
          << thread_count << " threads";
    }
  }
};

TEST_F(ReleasedFilesTest, ARecordDecodesCompletely) {
  const TuningRecord expected = {
      .problem = kTwoThreadId,
      .generator = "25ffa65906eca944412b5aa79aaccdfa",
      .schedule = {{"fused_tile_bytes", 1536}, {"halo_scratch_bytes", 8192}, {"threads", 1}, {"unroll", 6}},
      .signature = "(f32[20000]) -> f32[19965]",
      .target = "avx2",
      .device = std::string(kReleaseDevice),
      .threads = 2,
      .caches = "warm",
      .default_us = 11.922831168831161,
      .best_us = 10.400835797209362};
  EXPECT_EQ(DecodeRecord(ReadFixtureRecord(kTwoThreadId)), expected);
}

TEST_F(ReleasedFilesTest, EveryThreadCountUsesTheRecordWithTheHighestCount) {
  ExpectScheduleAtEveryThreadCount("");
  InstallRecord(kOneThreadId);
  ExpectScheduleAtEveryThreadCount(kOneThreadSchedule);
  InstallRecord(kTwoThreadId);
  ExpectScheduleAtEveryThreadCount(kTwoThreadSchedule);
  EXPECT_EQ(Compile(module_, MakeAvx2Options(module_, 8)).options().threads, 1);
}

TEST_F(ReleasedFilesTest, ARecordAppliesFromAReadOnlyDirectoryUntilTheCacheHasItsOwn) {
  InstallRecord(kTwoThreadId);
  ConfigureCache({.directory = scratch_ / "own", .read_only_directories = {scratch_ / "cache"}});
  ExpectScheduleAtEveryThreadCount(kTwoThreadSchedule);
  InstallRecord(kOneThreadId);
  ExpectScheduleAtEveryThreadCount(kOneThreadSchedule);
}

TEST_F(ReleasedFilesTest, TuningRemeasuresARecordAndSupersedesItWithoutChangingIt) {
  const std::string path = InstallRecord(kTwoThreadId);
  const std::string contents = ReadFile(path);
  environment_.seconds = {{kTwoThreadSchedule, 50e-6}, {"unroll=5", 20e-6}};
  options_ = {.evaluations = 1};
  EXPECT_THAT(Run().schedule, ::testing::HasSubstr("fused_tile_bytes=1536"));
  options_ = {.knobs = {{"unroll", {5}}}};
  EXPECT_EQ(Run().schedule, "unroll=5");
  ExpectScheduleAtEveryThreadCount("unroll=5");
  EXPECT_EQ(ReadFile(path), contents);
}

TEST_F(ReleasedFilesTest, ACorruptRecordIsNamedOnceAndSkipped) {
  InstallRecord(kOneThreadId);
  const std::string path = InstallRecord(kTwoThreadId);
  WriteFile(path, "{");
  ::testing::internal::CaptureStderr();
  ExpectScheduleAtEveryThreadCount(kOneThreadSchedule);
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, ::testing::HasSubstr(path + " is not used"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
}

TEST_F(ReleasedFilesTest, TheBundleImportsAndItsRecordsAreFound) {
  const BundleResult result = CacheManager().Import(GetFixturePath("bundle.tar.gz"));
  EXPECT_EQ(result.kernels.entries, 2);
  EXPECT_EQ(result.tuning_records, 2);
  EXPECT_EQ(CacheManager().Verify().sound, 2);
  for (const char* id : {kOneThreadId, kTwoThreadId})
    EXPECT_EQ(ReadFile(scratch_ / "cache/tuning" / GetRecordName(id, 1)), ReadFixtureRecord(id));
  for (const int thread_count : {1, 2, 7}) {
    EXPECT_EQ(FindRecord(module_.ir(), MakeAvx2Options(module_, thread_count), kReleaseDevice),
              DecodeRecord(ReadFixtureRecord(kTwoThreadId)));
  }
  EXPECT_EQ(FindRecord(module_.ir(), compile_, "another model"), std::nullopt);
}

TEST_F(ReleasedFilesTest, ASearchResumesFromTheJournal) {
  // The generator has changed since the release. Each line gets the hash of today's code for its schedule, as if the
  // change had spared this module.
  Candidates candidates(module_, compile_);
  std::istringstream lines(ReadFile(GetFixturePath(std::string("tuning/searches/") + kOneThreadId + ".warm.jsonl")));
  std::string journal;
  std::set<std::uint64_t> codes;
  for (std::string line; std::getline(lines, line);) {
    const Measurement measurement = DecodeMeasurement(line).value();
    nlohmann::json json = nlohmann::json::parse(line);
    EXPECT_EQ(nlohmann::json::parse(EncodeMeasurement(measurement)), json);
    json["code"] = *codes.insert(candidates.ComputeCodeHash(measurement.schedule)).first;
    journal += json.dump() + "\n";
  }
  codes.erase(candidates.ComputeCodeHash({}));
  ASSERT_FALSE(codes.empty());
  const std::string id = ComputeProblemId(module_.ir(), compile_, GetDeviceModel(compile_), 1);
  const Journal creates_the_file(id, /*cold=*/false, /*resume=*/false);
  WriteFile(scratch_ / "cache/tuning/searches" / (id + ".warm.jsonl"), journal);

  options_ = {.evaluations = 1,
              .knobs = {{"unroll", {7}}, {"halo_scratch_bytes", {8192}}, {"fused_tile_bytes", {24576}}}};
  const Result result = Run();
  EXPECT_EQ(result.resumed, codes.size());
  EXPECT_LT(result.search.best().seconds, result.default_seconds);
}

TEST_F(ReleasedFilesTest, TheResultsReplay) {
  const Result recording = FromT4(ReadFile(GetFixturePath("results.json")));
  EXPECT_EQ(recording.device, kReleaseDevice);
  EXPECT_EQ(recording.search.trials().size(), 8);
  EXPECT_EQ(recording.search.best().code, 0xed9db17f0199990b);
  const Result replayed = Replay(recording, {.strategy = "exhaustive", .stop_near_floor = false});
  EXPECT_EQ(replayed.search.evaluations(), 6);
  EXPECT_EQ(replayed.schedule, kOneThreadSchedule);
  EXPECT_DOUBLE_EQ(replayed.best_seconds, 8.589036970762588e-6);
}

}  // namespace
}  // namespace shapejit::tune
