#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "shapejit/cache.h"
#include "shapejit/error.h"
#include "tune/environment.h"

namespace shapejit::tune {

using ::testing::ThrowsMessage;

// `body` is the entry computation's, and may apply `add` and `max`.
Module ParseProgram(const std::string& body);
// x + y, or another binary op. It is large enough for every unroll to generate different code.
Module MakeElementwise(const std::string& op = "add", int size = 4096);

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, const std::string& contents);

// Compiles and runs for real, but reports the configured times, and only they advance its clock.
class FakeEnvironment : public Environment {
 public:
  // The seconds of one run, by schedule.
  std::map<std::string, double> seconds;
  double other_seconds = 100e-6;
  double floor_seconds = 1e-6;
  std::function<double(const std::string& schedule)> noise_factor = [](const std::string&) { return 1.0; };
  // Replaces the compile of a schedule.
  std::map<std::string, std::function<Executable()>> injected;

  std::vector<std::string> built_schedules;
  std::vector<std::string> timed_schedules;  // The schedule of each batch of more than one run.

  Executable Build(const Module& module, const CompileOptions& options) override;
  double Now() override { return now_; }
  double Time(const std::function<void()>& work, const Executable* executable, int repeats) override;

 private:
  double now_ = 0;
};

// Gives each test an empty cache, and a search of four unrolls of MakeElementwise.
class TuneFixture : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  Result Run() { return Tune(module_, compile_, options_, environment_); }
  std::string GetActiveSchedule() const { return Compile(module_, compile_).options().schedule; }
  void UseCache(const std::string& name) const;

  std::filesystem::path scratch_;
  Module module_ = MakeElementwise();
  CompileOptions compile_ = {.threads = 1};
  Options options_ = {.strategy = "exhaustive", .knobs = {{"unroll", {3, 5, 6, 7}}}};
  FakeEnvironment environment_;

 private:
  CacheOptions old_cache_;
};

}  // namespace shapejit::tune
