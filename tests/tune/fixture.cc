#include "tests/tune/fixture.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "shapejit/error.h"

namespace shapejit::tune {

Module ParseProgram(const std::string& body) {
  return Module::Parse(R"(HloModule m
add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) }
max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] maximum(a, b) }
ge { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = pred[] compare(a, b), direction=GE }
ENTRY e {
)" + body + "\n}");
}

Module MakeElementwise(const std::string& op, int size) {
  return ParseProgram(
      fmt::format("x = f32[{0}] parameter(0) y = f32[{0}] parameter(1) ROOT r = f32[{0}] {1}(x, y)", size, op));
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void WriteFile(const std::filesystem::path& path, const std::string& contents) { std::ofstream(path) << contents; }

Executable FakeEnvironment::Build(const Module& module, const CompileOptions& options) {
  built_schedules.push_back(options.schedule);
  return injected.contains(options.schedule) ? injected[options.schedule]() : Compile(module, options);
}

double FakeEnvironment::Time(const std::function<void()>& work, const Executable* executable, int repeats) {
  work();
  double run_seconds = floor_seconds;
  if (executable != nullptr) {
    const std::string& schedule = executable->options().schedule;
    run_seconds = (seconds.contains(schedule) ? seconds[schedule] : other_seconds) * noise_factor(schedule);
    if (repeats > 1) timed_schedules.push_back(schedule);
  }
  now_ += run_seconds * repeats;
  return run_seconds * repeats;
}

void TuneFixture::SetUp() {
  std::string pattern = std::filesystem::temp_directory_path() / "shapejit-tune-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  scratch_ = pattern;
  old_cache_ = CurrentCacheOptions();
  UseCache("cache");
}

void TuneFixture::TearDown() {
  ConfigureCache(old_cache_);
  std::filesystem::remove_all(scratch_);
}

void TuneFixture::UseCache(const std::string& name) const { ConfigureCache({.directory = scratch_ / name}); }

}  // namespace shapejit::tune
