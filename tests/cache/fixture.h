#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "shapejit/error.h"

namespace shapejit::cache {

namespace fs = std::filesystem;
using ::testing::ThrowsMessage;

// Kernel `n` has a key, a label and a binary that no other has.
std::string MakeCacheKey(int n);
Bytes MakeBinary(int n);
CacheLabel MakeLabel(int n);

// Fails the test unless the binary is that of kernel `n`.
Origin GetKernel(Cache& cache, int n);

std::string ReadFile(const fs::path& path);
void WriteFile(const fs::path& path, const std::string& contents);
void SetAge(const fs::path& path, std::chrono::seconds age);
// The files at any depth, relative and sorted.
std::vector<std::string> ListFiles(const fs::path& path);

std::string CaptureStderr(const std::function<void()>& action);
int CountLines(const std::string& text);

// Runs `body` in a child process. A failed expectation, an exception or a hang makes WaitForSuccess return false.
pid_t ForkChild(const std::function<void()>& body);
bool WaitForSuccess(pid_t child);

inline constexpr uid_t kOtherUser = 65534;

// Gives each test a scratch directory, and options for a cache directory inside it that does not exist yet.
class CacheFixture : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Through a new Cache, as another process would.
  Origin GetKernelFromNewCache(int n) const;
  void FillCache(int count) const;
  fs::path GetEntryPath(int n) const;
  CacheManager MakeManager() const { return CacheManager(options_); }

  fs::path scratch_;
  CacheOptions options_;

 private:
  mode_t old_umask_ = 0;
};

}  // namespace shapejit::cache
