#include <archive.h>
#include <archive_entry.h>
#include <gmock/gmock.h>

#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using ::testing::HasSubstr;

struct Member {
  std::string path;
  std::string contents;
  mode_t type = AE_IFREG;
};

// After SetUp, the bundle has kernels 0 to 2 and one record, and the options name a second, cold directory.
class BundleTest : public CacheFixture {
 protected:
  void SetUp() override {
    CacheFixture::SetUp();
    bundle_ = scratch_ / "bundle.tar.gz";
    FillCache(3);
    WriteFile(options_.directory / "tuning/pool.json", "{}");
    MakeManager().Export(bundle_);
    source_ = std::exchange(options_, {.directory = scratch_ / "other/cache"});
  }

  std::vector<Member> ReadMembers() const {
    std::vector<Member> members;
    archive* in = archive_read_new();
    archive_read_support_format_tar(in);
    archive_read_support_filter_gzip(in);
    EXPECT_EQ(archive_read_open_filename(in, bundle_.c_str(), 4096), ARCHIVE_OK);
    for (archive_entry* header = nullptr; archive_read_next_header(in, &header) == ARCHIVE_OK;) {
      std::string contents(archive_entry_size(header), '\0');
      archive_read_data(in, contents.data(), contents.size());
      members.push_back({archive_entry_pathname(header), contents});
    }
    archive_read_free(in);
    return members;
  }

  void WriteMembers(const std::vector<Member>& members) const {
    archive* out = archive_write_new();
    archive_write_set_format_ustar(out);
    EXPECT_EQ(archive_write_open_filename(out, bundle_.c_str()), ARCHIVE_OK);
    for (const Member& member : members) {
      archive_entry* header = archive_entry_new();
      archive_entry_set_pathname(header, member.path.c_str());
      archive_entry_set_mode(header, member.type | 0644);
      archive_entry_set_size(header, static_cast<la_int64_t>(member.contents.size()));
      if (member.type == AE_IFLNK) archive_entry_set_symlink(header, scratch_.c_str());
      EXPECT_EQ(archive_write_header(out, header), ARCHIVE_OK);
      archive_write_data(out, member.contents.data(), member.contents.size());
      archive_entry_free(header);
    }
    archive_write_free(out);
  }

  void ExpectRejected(const std::string& cause) const {
    const auto files = ListFiles(scratch_);
    EXPECT_THAT([&] { MakeManager().Import(bundle_); }, ThrowsMessage<Error>(HasSubstr(cause)));
    EXPECT_EQ(ListFiles(scratch_), files);
  }

  fs::path bundle_;
  CacheOptions source_;
};

TEST_F(BundleTest, ContainsKernelsAndRecords) {
  const BundleResult result = MakeManager().Import(bundle_);
  EXPECT_EQ(result.kernels.entries, 3);
  EXPECT_EQ(result.tuning_records, 1);
  options_.forbid_compile = true;
  for (int n = 0; n < 3; ++n) EXPECT_EQ(GetKernelFromNewCache(n), Origin::kDisk);
  EXPECT_EQ(ReadFile(options_.directory / "tuning/pool.json"), "{}");
  MakeManager().Export(scratch_ / "again");
  EXPECT_TRUE(ReadFile(scratch_ / "again") == ReadFile(bundle_));
}

TEST_F(BundleTest, ImportKeepsLocalRecordsAndTheLimits) {
  WriteFile(options_.directory / "tuning/pool.json", "mine");
  GetKernelFromNewCache(7);
  SetAge(GetEntryPath(7), std::chrono::hours(1));
  options_.max_entries = 3;
  EXPECT_EQ(MakeManager().Import(bundle_).skipped, 1);
  EXPECT_EQ(ReadFile(options_.directory / "tuning/pool.json"), "mine");
  EXPECT_EQ(MakeManager().List().size(), 3);
  EXPECT_FALSE(fs::exists(GetEntryPath(7)));
}

TEST_F(BundleTest, ExportFiltersSkipsCorruptionAndIncludesReadOnlyDirectories) {
  for (const int n : {0, 4, 5, 6}) GetKernelFromNewCache(n);
  fs::resize_file(GetEntryPath(6), 10);
  options_.read_only_directories = {source_.directory};
  const BundleResult result = MakeManager().Export(bundle_, {.op = "reduce"});
  EXPECT_EQ(result.kernels.entries, 3);  // 0, 2 and 4.
  EXPECT_EQ(result.skipped, 1);
  EXPECT_EQ(ReadMembers().size(), 6);
}

TEST_F(BundleTest, AFailedExportLeavesTheOldFile) {
  const std::string old = ReadFile(bundle_);
  const auto files = ListFiles(scratch_);
  fs::permissions(source_.directory / "tuning", fs::perms::all);
  EXPECT_THAT([&] { CacheManager(source_).Export(bundle_); }, ThrowsMessage<Error>(HasSubstr("other users")));
  EXPECT_THAT([&] { MakeManager().Export(scratch_); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
  EXPECT_THAT([&] { MakeManager().Export(scratch_ / "missing/bundle"); },
              ThrowsMessage<Error>(HasSubstr("No such file")));
  EXPECT_TRUE(ReadFile(bundle_) == old);
  EXPECT_EQ(ListFiles(scratch_), files);
}

TEST_F(BundleTest, ExportReplacesOnlyABundle) {
  const auto expect_kept = [&] {
    const std::string contents = ReadFile(bundle_);
    EXPECT_THAT([&] { MakeManager().Export(bundle_); }, ThrowsMessage<Error>(HasSubstr("not a bundle")));
    EXPECT_TRUE(ReadFile(bundle_) == contents);
  };
  for (const char* contents : {"HloModule m", "x", "\x1f\x8b gzip's magic number"}) {
    WriteFile(bundle_, contents);
    expect_kept();
  }
  WriteMembers({{"format", "A4"}});
  expect_kept();
  WriteMembers({{"format", "shapejit bundle 9\n"}});
  MakeManager().Export(bundle_);
  EXPECT_EQ(ReadMembers().at(0).contents, "shapejit bundle 1\n");
}

TEST_F(BundleTest, RejectsPathsOutsideTheCacheLayout) {
  const std::vector<Member> original = ReadMembers();
  for (const std::string& path :
       std::vector<std::string>{"../escaped", "tuning/../../escaped", scratch_ / "escaped", "tuning/..", "tuning/a/b",
                                "kernels/.usage", "staging/" + std::string(32, 'a') + ".partial", "tuning"}) {
    WriteMembers({original[0], original[1], {path, "x"}, original.back()});
    ExpectRejected("neither an entry nor a tuning record");
  }
  WriteMembers({original[0], {"tuning/link", "", AE_IFLNK}, original.back()});
  ExpectRejected("not a regular file");
}

TEST_F(BundleTest, RejectsAnyChangedMember) {
  const std::vector<Member> original = ReadMembers();
  ASSERT_EQ(original.size(), 6);
  const auto expect_rejected = [&](const std::string& cause, const std::function<void(std::vector<Member>&)>& change) {
    std::vector<Member> members = original;
    change(members);
    WriteMembers(members);
    ExpectRejected(cause);
  };
  expect_rejected("another release", [](auto& members) { members[0].contents = "shapejit bundle 2\n"; });
  expect_rejected("not a shapejit bundle", [](auto& members) { members.erase(members.begin()); });
  expect_rejected("unusable: its checksum", [](auto& members) { members[3].contents.back() ^= 1; });
  expect_rejected("another key", [](auto& members) { members[3].contents = members[2].contents; });
  expect_rejected("checksum is wrong", [](auto& members) { members[4].contents = "[]"; });
  expect_rejected("it is truncated", [](auto& members) { members.pop_back(); });
  expect_rejected("members after its checksum", [](auto& members) { members.push_back(Member(members[1])); });
  WriteMembers(original);
  EXPECT_EQ(MakeManager().Import(bundle_).kernels.entries, 3);
}

TEST_F(BundleTest, RejectsTruncatedAndForeignFiles) {
  const std::string original = ReadFile(bundle_);
  for (const std::string& contents :
       {std::string(), std::string("HloModule m"), original.substr(0, original.size() / 2)}) {
    WriteFile(bundle_, contents);
    ExpectRejected("cannot import " + bundle_.native());
  }
  fs::remove(bundle_);
  ExpectRejected("No such file");
}

TEST_F(BundleTest, RejectsABundleOverTheLimits) {
  options_.max_entries = 2;
  ExpectRejected("exceeds the cache's limits");
  options_ = {.directory = options_.directory, .max_bytes = 3000};
  ExpectRejected("exceeds the cache's limits");
}

}  // namespace
}  // namespace shapejit::cache
