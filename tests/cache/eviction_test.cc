#include <gmock/gmock.h>

#include <thread>

#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using std::chrono::hours;
using enum Origin;

class EvictionTest : public CacheFixture {
 protected:
  CacheUsage GetUsage() const { return MakeManager().Stats().front().usage; }

  // Kernel 0 is the oldest, at `count` hours.
  void FillWithAges(int count) const {
    FillCache(count);
    for (int n = 0; n < count; ++n) SetAge(GetEntryPath(n), hours(count - n));
  }
};

TEST_F(EvictionTest, ShortLivedProcessesKeepTheEntryLimit) {
  options_.max_entries = 20;
  for (int n = 0; n < 70; ++n) {
    GetKernelFromNewCache(n);
    ASSERT_LE(GetUsage().entries, 20);
  }
  EXPECT_GE(GetUsage().entries, 18);
}

TEST_F(EvictionTest, KeepsTheByteLimit) {
  options_.max_bytes = 20'000;
  Cache cache(options_);
  for (int n = 0; n < 70; ++n) {
    GetKernel(cache, n);
    ASSERT_LE(GetUsage().bytes, 20'000);
  }
  EXPECT_GE(GetUsage().bytes, 16'000);
  EXPECT_EQ(cache.counters().evicted, 70 - GetUsage().entries);
}

TEST_F(EvictionTest, ALoadCountsAsAUse) {
  options_.max_entries = 5;
  FillWithAges(5);
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
  GetKernelFromNewCache(5);
  for (int n = 0; n <= 5; ++n) EXPECT_EQ(fs::exists(GetEntryPath(n)), n != 1) << n;
}

TEST_F(EvictionTest, AStoreBelowTheLimitsDoesNotScan) {
  options_.max_bytes = 100'000;
  FillWithAges(2);
  fs::resize_file(GetEntryPath(0), 200'000);  // Only a scan would notice.
  GetKernelFromNewCache(2);
  EXPECT_TRUE(fs::exists(GetEntryPath(0)));
}

TEST_F(EvictionTest, ACorruptTotalIsCountedAgain) {
  FillWithAges(10);
  options_.max_entries = 5;
  WriteFile(options_.directory / "kernels/.usage", std::string(24, '\0'));
  GetKernelFromNewCache(10);
  EXPECT_EQ(GetUsage().entries, 5);
}

TEST_F(EvictionTest, AnEntryOverTheLimitEvictsNothing) {
  options_.max_bytes = 5000;
  FillCache(2);
  const std::string log = CaptureStderr(
      [&] { Cache(options_).GetOrCompile("big", [] { return MakeLabel(0); }, [] { return Compiled{Bytes(5000)}; }); });
  EXPECT_THAT(log, ::testing::HasSubstr("exceeds the limit"));
  EXPECT_EQ(GetUsage().entries, 2);
}

TEST_F(EvictionTest, ALimitOfZeroStoresNothing) {
  options_.max_bytes = 0;
  EXPECT_EQ(CaptureStderr([&] { FillCache(2); }), "");
  EXPECT_FALSE(fs::exists(options_.directory));
}

TEST_F(EvictionTest, PrunesByAgeCountAndSize) {
  FillWithAges(10);
  const auto sum_bytes = [&](auto... n) { return (fs::file_size(GetEntryPath(n)) + ...); };
  const std::uint64_t middle_bytes = sum_bytes(2, 3, 4);
  EXPECT_EQ(MakeManager().Prune({.max_age = std::chrono::seconds::max()}).removed.entries, 0);
  EXPECT_EQ(MakeManager().Prune({.max_age = std::chrono::minutes(8 * 60 + 30)}).removed.entries, 2);
  EXPECT_EQ(MakeManager().Prune({.max_entries = 5}).removed.bytes, middle_bytes);
  EXPECT_EQ(MakeManager().Prune({.max_bytes = sum_bytes(7, 8, 9) - 1}).kept.entries, 2);
  for (int n = 0; n < 10; ++n) EXPECT_EQ(fs::exists(GetEntryPath(n)), n >= 8) << n;
}

TEST_F(EvictionTest, PruningDuringUse) {
  options_.max_entries = 10;
  options_.max_memory_bytes = 0;
  std::vector<pid_t> users(4);
  for (pid_t& user : users) {
    user = ForkChild([&] {
      Cache cache(options_);
      const std::string log = CaptureStderr([&] {
        for (int i = 0; i < 400; ++i) GetKernel(cache, i * i % 23);
      });
      EXPECT_EQ(log, "");
    });
  }
  const std::jthread pruner([&](const std::stop_token& stop) {
    do {
      MakeManager().Prune({.max_entries = 2});
      EXPECT_THAT(MakeManager().Verify().damaged, ::testing::IsEmpty());
    } while (!stop.stop_requested());
  });
  for (const pid_t user : users) EXPECT_TRUE(WaitForSuccess(user));
}

}  // namespace
}  // namespace shapejit::cache
