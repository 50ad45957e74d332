#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "shapejit/error.h"
#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using enum Origin;

using CacheTest = CacheFixture;

Origin GetKernelByKey(Cache& cache, const std::string& key) {
  return cache.GetOrCompile(key, [] { return CacheLabel{}; }, [] { return Compiled{MakeBinary(0)}; }).origin;
}

TEST_F(CacheTest, CompilesThenHitsMemoryThenDisk) {
  Cache cache(options_);
  EXPECT_EQ(GetKernel(cache, 1), kCompiled);
  EXPECT_EQ(GetKernel(cache, 1), kMemory);
  EXPECT_EQ(cache.counters().compiles, 1);
  EXPECT_EQ(cache.counters().memory_hits, 1);
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] { EXPECT_EQ(GetKernelFromNewCache(1), kDisk); })));
}

TEST_F(CacheTest, AHitNeitherDescribesNorCompiles) {
  FillCache(1);
  Cache cache(options_);
  for (const Origin origin : {kDisk, kMemory})
    EXPECT_EQ(cache.GetOrCompile(MakeCacheKey(0), nullptr, nullptr).origin, origin);
}

TEST_F(CacheTest, ChangingAnyByteOfTheKeyMisses) {
  FillCache(1);
  Cache cache(options_);
  EXPECT_EQ(GetKernelByKey(cache, MakeCacheKey(0)), kDisk);
  for (std::size_t i = 0; i < MakeCacheKey(0).size(); ++i) {
    std::string key = MakeCacheKey(0);
    key[i] ^= 1;
    EXPECT_EQ(GetKernelByKey(cache, key), kCompiled) << key;
  }
}

TEST_F(CacheTest, AMovedDirectoryStillHits) {
  FillCache(1);
  fs::rename(options_.directory, scratch_ / "moved");
  options_.directory = scratch_ / "moved";
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
}

TEST_F(CacheTest, ARelativeDirectoryIgnoresLaterChdir) {
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] {
    fs::current_path(scratch_);
    Cache cache({.directory = "cache"});
    fs::create_directory("elsewhere");
    fs::current_path("elsewhere");
    GetKernel(cache, 0);
  })));
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
}

TEST_F(CacheTest, MemoryDropsTheLeastRecentlyUsed) {
  Cache cache({.max_memory_bytes = 3000});  // Two kernels.
  const Result held = cache.GetOrCompile("held", [] { return MakeLabel(9); }, [] { return Compiled{MakeBinary(9)}; });
  for (const int n : {0, 1, 0, 2}) GetKernel(cache, n);
  EXPECT_EQ(GetKernel(cache, 0), kMemory);
  EXPECT_EQ(GetKernel(cache, 2), kMemory);
  EXPECT_EQ(GetKernel(cache, 1), kCompiled);
  EXPECT_TRUE(*held.binary == MakeBinary(9));
}

TEST_F(CacheTest, ThreadsCompileOneKernelOnce) {
  constexpr int kThreads = 16;
  Cache cache({.max_memory_bytes = 0});  // So that only the sharing of one compile can hit.
  std::atomic<int> compiles = 0;
  const auto compile = [&] {
    ++compiles;
    while (compiles == 1 && cache.counters().memory_hits < kThreads - 1) std::this_thread::yield();
    return Compiled{MakeBinary(0)};
  };
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_TRUE(*cache.GetOrCompile(MakeCacheKey(0), [] { return MakeLabel(0); }, compile).binary == MakeBinary(0));
    });
  }
  threads.clear();
  EXPECT_EQ(compiles, 1);
}

TEST_F(CacheTest, AFailedCompileReachesEveryWaiterAndIsNotKept) {
  Cache cache(options_);
  const auto fail = [&]() -> Compiled {
    while (cache.counters().memory_hits == 0) std::this_thread::yield();
    throw Error(ErrorCode::kUnavailable, "no compiler");
  };
  const auto get = [&] {
    EXPECT_THAT([&] { cache.GetOrCompile(MakeCacheKey(0), [] { return MakeLabel(0); }, fail); },
                ThrowsMessage<Error>(::testing::StrEq("no compiler")));
  };
  std::jthread other(get);
  get();
  other.join();
  EXPECT_EQ(GetKernel(cache, 0), kCompiled);
}

TEST_F(CacheTest, ACompileInOneThreadBlocksNeitherOtherKeysNorAForkedChild) {
  Cache cache(options_);
  GetKernel(cache, 0);
  std::latch started(1);
  std::latch finish(1);
  const auto compile = [&] {
    started.count_down();
    finish.wait();
    return Compiled{MakeBinary(1)};
  };
  const std::jthread compiler([&] { cache.GetOrCompile(MakeCacheKey(1), [] { return MakeLabel(1); }, compile); });
  started.wait();
  EXPECT_EQ(GetKernel(cache, 2), kCompiled);
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] {
    EXPECT_EQ(GetKernel(cache, 0), kMemory);
    EXPECT_EQ(GetKernel(cache, 1), kCompiled);
  })));
  finish.count_down();
}

TEST_F(CacheTest, SurvivesForksUnderLoad) {
  Cache cache(options_);
  GetKernel(cache, 0);
  const std::jthread busy([&, key = MakeCacheKey(0)](const std::stop_token& stop) {
    while (!stop.stop_requested()) cache.GetOrCompile(key, nullptr, nullptr);
  });
  for (int n = 1; n <= 20; ++n)
    EXPECT_TRUE(WaitForSuccess(ForkChild([&] { EXPECT_EQ(GetKernel(cache, n), kCompiled); })));
}

TEST_F(CacheTest, ForbiddenCompilesAreErrorsThatSayWhatDiffers) {
  FillCache(1);
  options_.forbid_compile = true;
  Cache cache(options_);
  EXPECT_EQ(GetKernel(cache, 0), kDisk);
  EXPECT_THAT(
      [&] { GetKernel(cache, 1); },
      ThrowsMessage<Error>(AllOf(HasSubstr("forbidden"), HasSubstr("reverse f32[1]"), HasSubstr("has no entry"))));
  EXPECT_THAT([&] { GetKernelByKey(cache, "target avx2\ngenerator 2\nschedule unroll=4\nmap 0\n"); },
              ThrowsMessage<Error>(::testing::EndsWith("cached with 'generator 1' instead of 'generator 2'")));
  EXPECT_THAT([&] { cache.CompileUncached([] { return MakeLabel(0); }, nullptr); },
              ThrowsMessage<Error>(HasSubstr("forbidden")));
}

TEST_F(CacheTest, AnUncachedCompileKeepsNothing) {
  Cache cache(options_);
  EXPECT_TRUE(*cache.CompileUncached(nullptr, [] { return Compiled{MakeBinary(0)}; }).binary == MakeBinary(0));
  EXPECT_EQ(GetKernel(cache, 0), kCompiled);
}

TEST_F(CacheTest, ReadOnlyDirectoriesHitAndAreNotModified) {
  FillCache(1);
  const fs::path shared = options_.directory;
  const fs::path entry = GetEntryPath(0);
  SetAge(entry, std::chrono::hours(5));
  const auto modified = fs::last_write_time(entry);
  const auto files = ListFiles(shared);

  options_ = {.directory = scratch_ / "own", .read_only_directories = {scratch_ / "missing", shared}};
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
  EXPECT_EQ(GetKernelFromNewCache(1), kCompiled);
  EXPECT_EQ(MakeManager().List().size(), 2);
  EXPECT_EQ(MakeManager().Clear().removed.entries, 1);
  EXPECT_EQ(ListFiles(shared), files);
  EXPECT_TRUE(fs::last_write_time(entry) == modified);
}

TEST_F(CacheTest, ConfigureMovesTheCacheAndEmptiesItsMemory) {
  Cache cache({});
  GetKernel(cache, 0);
  cache.Configure(options_);
  EXPECT_EQ(cache.options().directory, options_.directory);
  EXPECT_EQ(GetKernel(cache, 0), kCompiled);
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
}

}  // namespace
}  // namespace shapejit::cache
