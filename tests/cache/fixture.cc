#include "tests/cache/fixture.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "cache/entry.h"
#include "shapejit/error.h"

namespace shapejit::cache {

std::string MakeCacheKey(int n) {
  return "target avx2\ngenerator 1\nschedule unroll=4\nmap " + std::to_string(n) + "\n";
}

Bytes MakeBinary(int n) {
  Bytes binary(1000);
  std::mt19937 random(n);
  for (std::byte& byte : binary) byte = static_cast<std::byte>(random());
  return binary;
}

CacheLabel MakeLabel(int n) {
  return {n % 2 == 0 ? "reduce" : "reverse", "f32[" + std::to_string(n) + "]", "{0}", "size=3", "avx2", "test"};
}

Origin GetKernel(Cache& cache, int n) {
  const Result result = cache.GetOrCompile(
      MakeCacheKey(n), [&] { return MakeLabel(n); },
      [&] { return Compiled{MakeBinary(n), "source " + std::to_string(n)}; });
  EXPECT_TRUE(*result.binary == MakeBinary(n)) << "kernel " << n;
  return result.origin;
}

std::string ReadFile(const fs::path& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

void WriteFile(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << contents;
}

void SetAge(const fs::path& path, std::chrono::seconds age) {
  fs::last_write_time(path, fs::file_time_type::clock::now() - age);
}

std::vector<std::string> ListFiles(const fs::path& path) {
  std::vector<std::string> files;
  if (!fs::exists(path)) return files;
  for (const auto& item : fs::recursive_directory_iterator(path)) {
    if (!item.is_directory()) files.push_back(item.path().lexically_relative(path));
  }
  std::ranges::sort(files);
  return files;
}

std::string CaptureStderr(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  action();
  return ::testing::internal::GetCapturedStderr();
}

int CountLines(const std::string& text) { return static_cast<int>(std::ranges::count(text, '\n')); }

pid_t ForkChild(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw Error(ErrorCode::kIo, "cannot fork");
  if (child > 0) return child;
  alarm(120);
  EXPECT_NO_THROW(body());
  std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

bool WaitForSuccess(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

void CacheFixture::SetUp() {
  old_umask_ = umask(S_IWGRP | S_IWOTH);
  std::string name = fs::temp_directory_path() / "shapejit-cache-test-XXXXXX";
  ASSERT_NE(mkdtemp(name.data()), nullptr);
  scratch_ = name;
  options_.directory = scratch_ / "cache";
}

void CacheFixture::TearDown() {
  umask(old_umask_);
  fs::remove_all(scratch_);
}

Origin CacheFixture::GetKernelFromNewCache(int n) const {
  Cache cache(options_);
  return GetKernel(cache, n);
}

void CacheFixture::FillCache(int count) const {
  Cache cache(options_);
  for (int n = 0; n < count; ++n) GetKernel(cache, n);
}

fs::path CacheFixture::GetEntryPath(int n) const {
  return options_.directory / "kernels" / ComputeEntryName(MakeCacheKey(n));
}

}  // namespace shapejit::cache
