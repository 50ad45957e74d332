#include <gmock/gmock.h>
#include <xxhash.h>

#include <cstring>

#include "cache/entry.h"
#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

using CacheManagerTest = CacheFixture;

TEST_F(CacheManagerTest, AMissingDirectoryIsEmptyAndStaysMissing) {
  EXPECT_THAT(MakeManager().List(), IsEmpty());
  EXPECT_EQ(MakeManager().Stats().at(0).usage.entries, 0);
  EXPECT_EQ(MakeManager().Verify().sound, 0);
  EXPECT_EQ(MakeManager().Clear().removed.entries, 0);
  EXPECT_FALSE(fs::exists(options_.directory));
}

TEST_F(CacheManagerTest, ListsByLastUseWithoutCountingAsOne) {
  FillCache(3);
  for (int n = 0; n < 3; ++n) SetAge(GetEntryPath(n), std::chrono::hours(n + 1));
  MakeManager().Verify();
  MakeManager().List();
  const auto entries = MakeManager().List();
  ASSERT_EQ(entries.size(), 3);
  for (int n = 0; n < 3; ++n) {
    EXPECT_EQ(entries[n].label, MakeLabel(n));
    EXPECT_EQ(entries[n].path, GetEntryPath(n));
    EXPECT_EQ(entries[n].bytes, fs::file_size(GetEntryPath(n)));
    EXPECT_EQ(std::chrono::round<std::chrono::hours>(std::chrono::system_clock::now() - entries[n].last_use).count(),
              n + 1);
  }
}

TEST_F(CacheManagerTest, FiltersCombine) {
  FillCache(13);
  EXPECT_EQ(MakeManager().List({.op = "reduce"}).size(), 7);
  EXPECT_EQ(MakeManager().List({.op = "reduce", .shapes = "[1"}).size(), 2);
  EXPECT_THAT(MakeManager().List({.target = "sm_90"}), IsEmpty());
}

TEST_F(CacheManagerTest, ShowsAnEntryByPrefix) {
  FillCache(2);
  const std::string id = GetEntryPath(1).stem();
  const CacheEntry entry = MakeManager().Show(id.substr(0, 8));
  EXPECT_EQ(entry.info.id, id);
  EXPECT_EQ(entry.key, MakeCacheKey(1));
  EXPECT_EQ(entry.source, "source 1");
  EXPECT_TRUE(entry.binary == MakeBinary(1));
  EXPECT_THAT([&] { MakeManager().Show(""); }, ThrowsMessage<Error>(HasSubstr("matches both")));
  EXPECT_THAT([&] { MakeManager().Show("../x"); }, ThrowsMessage<Error>(HasSubstr("no entry")));
  fs::resize_file(GetEntryPath(1), 100);
  EXPECT_THAT([&] { MakeManager().Show(id); }, ThrowsMessage<Error>(HasSubstr("checksum")));
}

TEST_F(CacheManagerTest, VerifyRemovesCorruptionOnlyWhenAsked) {
  FillCache(3);
  fs::resize_file(GetEntryPath(1), 100);
  const CacheVerification found = MakeManager().Verify();
  EXPECT_EQ(found.sound, 2);
  EXPECT_EQ(found.damaged.at(0).path, GetEntryPath(1));
  EXPECT_TRUE(fs::exists(GetEntryPath(1)));
  EXPECT_TRUE(MakeManager().Verify(/*remove_damaged=*/true).damaged.at(0).removed);
  EXPECT_THAT(MakeManager().Verify().damaged, IsEmpty());
}

TEST_F(CacheManagerTest, AnIntactHeaderIsStillChecked) {
  FillCache(1);
  const std::string original = ReadFile(GetEntryPath(0));
  const auto increment_and_update_checksum = [&](std::size_t offset) {
    std::string contents = original;
    ++contents[offset];
    const XXH128_hash_t checksum = XXH3_128bits(&contents[24], contents.size() - 24);
    std::memcpy(&contents[8], &checksum, sizeof checksum);
    WriteFile(GetEntryPath(0), contents);
  };
  increment_and_update_checksum(24);
  EXPECT_EQ(MakeManager().Verify().other_format, 1);
  EXPECT_THAT(MakeManager().Verify().damaged, IsEmpty());
  EXPECT_EQ(GetKernelFromNewCache(0), Origin::kCompiled);
  increment_and_update_checksum(31);
  EXPECT_EQ(MakeManager().Verify().damaged.at(0).cause, DescribeDecodeError(DecodeError::kLengths));
}

TEST_F(CacheManagerTest, ClearLeavesRecordsAndUnrelatedFiles) {
  const fs::path root = options_.directory;
  FillCache(1);
  MakeManager().Clear();
  for (const char* name : {"notes.txt", "kernels/mine.kernel", "staging/mine.partial", "tuning/pool.json"}) {
    WriteFile(root / name, "keep");
    SetAge(root / name, std::chrono::days(100));
  }
  WriteFile(GetEntryPath(9) / "inside", "keep");
  fs::create_symlink(root / "notes.txt", GetEntryPath(8));
  const auto files = ListFiles(root);

  FillCache(3);
  WriteFile(root / "staging" / (std::string(kIdDigits, 'a') + ".partial"), "");
  EXPECT_EQ(MakeManager().Stats().at(0).tuning_records, 1);
  MakeManager().Verify(/*remove_damaged=*/true);
  EXPECT_EQ(MakeManager().Clear().removed.entries, 3);
  EXPECT_EQ(ListFiles(root), files);
}

}  // namespace
}  // namespace shapejit::cache
