#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "cache/trusted_directory.h"
#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum Origin;

class CacheFaultTest : public CacheFixture {
 protected:
  // Kernel 0 has been corrupt.
  void ExpectEntryIsRecompiled() {
    EXPECT_EQ(MakeManager().Verify().damaged.size(), 1);
    EXPECT_EQ(GetKernelFromNewCache(0), kCompiled);
    EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
    EXPECT_THAT(MakeManager().Verify().damaged, IsEmpty());
  }

  // Kernels 0 to 4 must compile, with one warning in all.
  void ExpectOneWarning(const std::string& cause) {
    const std::string log = CaptureStderr([&] {
      Cache cache(options_);
      for (int n = 0; n < 5; ++n) EXPECT_EQ(GetKernel(cache, n), kCompiled);
      EXPECT_EQ(GetKernel(cache, 0), kMemory);
    });
    EXPECT_EQ(CountLines(log), 1) << log;
    EXPECT_THAT(log, HasSubstr(cause));
  }
};

TEST_F(CacheFaultTest, SixteenProcessesShareAColdDirectory) {
  constexpr int kKernels = 40;
  options_.directory /= "a/b";
  std::array<int, 2> start_pipe{};
  ASSERT_EQ(pipe(start_pipe.data()), 0);
  std::vector<pid_t> children(16);
  for (pid_t& child : children) {
    child = ForkChild([&] {
      close(start_pipe[1]);
      char byte = 0;
      EXPECT_EQ(read(start_pipe[0], &byte, 1), 0);
      EXPECT_EQ(CaptureStderr([&] { FillCache(kKernels); }), "");
    });
  }
  for (const int end : start_pipe) close(end);
  for (const pid_t child : children) EXPECT_TRUE(WaitForSuccess(child));
  EXPECT_EQ(MakeManager().Verify().sound, kKernels);
  EXPECT_THAT(ListFiles(options_.directory / "staging"), IsEmpty());
}

TEST_F(CacheFaultTest, AWriterKilledMidStoreLeavesNoEntry) {
  FillCache(1);
  const fs::path staging = options_.directory / "staging";
  const pid_t writer = ForkChild([&] {
    for (;; fs::remove(GetEntryPath(1))) {
      Cache(options_).GetOrCompile(
          MakeCacheKey(1), [] { return MakeLabel(1); }, [] { return Compiled{Bytes(8 << 20)}; });
    }
  });
  // Stop it until it is caught with a partial file.
  for (int status = 0;; kill(writer, SIGCONT), usleep(200)) {
    kill(writer, SIGSTOP);
    ASSERT_TRUE(waitpid(writer, &status, WUNTRACED) == writer && WIFSTOPPED(status));
    if (!fs::is_empty(staging)) break;
  }
  kill(writer, SIGKILL);
  EXPECT_FALSE(WaitForSuccess(writer));

  EXPECT_THAT(MakeManager().Verify().damaged, IsEmpty());
  EXPECT_EQ(GetKernelFromNewCache(1), kCompiled);
  ASSERT_EQ(ListFiles(staging).size(), 1) << "a fresh partial file may have a live writer";
  SetAge(staging / ListFiles(staging)[0], std::chrono::hours(2));
  EXPECT_EQ(GetKernelFromNewCache(2), kCompiled);
  EXPECT_THAT(ListFiles(staging), IsEmpty());
}

TEST_F(CacheFaultTest, EmptiedTruncatedAndExtendedEntries) {
  FillCache(1);
  const std::size_t size = fs::file_size(GetEntryPath(0));
  for (const std::size_t length : std::vector<std::size_t>{0, 1, 63, 64, size / 2, size - 1, size + 1}) {
    SCOPED_TRACE(length);
    fs::resize_file(GetEntryPath(0), length);
    ExpectEntryIsRecompiled();
  }
}

TEST_F(CacheFaultTest, AFlippedBitAnywhere) {
  FillCache(1);
  const std::string original = ReadFile(GetEntryPath(0));
  // Every byte of the header, the key and the label, and a sample of the binary.
  for (std::size_t i = 0; i < original.size(); i += i < 160 ? 1 : 41) {
    SCOPED_TRACE(i);
    std::string corrupt = original;
    corrupt[i] = static_cast<char>(corrupt[i] ^ (1 << i % 8));
    WriteFile(GetEntryPath(0), corrupt);
    ExpectEntryIsRecompiled();
  }
}

TEST_F(CacheFaultTest, AMisnamedEntry) {
  FillCache(2);
  fs::rename(GetEntryPath(1), GetEntryPath(0));
  ExpectEntryIsRecompiled();
}

TEST_F(CacheFaultTest, AFifoALinkOrAHugeFileInPlaceOfAnEntry) {
  FillCache(1);
  CaptureStderr([&] {
    fs::rename(GetEntryPath(0), scratch_ / "outside");
    fs::create_symlink(scratch_ / "outside", GetEntryPath(0));
    ExpectEntryIsRecompiled();
    fs::remove(GetEntryPath(0));
    EXPECT_EQ(mkfifo(GetEntryPath(0).c_str(), S_IRWXU), 0);
    ExpectEntryIsRecompiled();
    fs::resize_file(GetEntryPath(0), kMaxFileBytes + 1);
    ExpectEntryIsRecompiled();
  });
}

TEST_F(CacheFaultTest, AFailingWrite) {
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] {
    const std::string log = CaptureStderr([&] {
      rlimit old{};
      getrlimit(RLIMIT_FSIZE, &old);
      const rlimit small{1000, old.rlim_max};  // Enough for the warning, but not for an entry.
      setrlimit(RLIMIT_FSIZE, &small);
      Cache cache(options_);
      for (int n = 0; n < 5; ++n) GetKernel(cache, n);
      setrlimit(RLIMIT_FSIZE, &old);
      EXPECT_EQ(cache.counters().unstored, 5);
    });
    EXPECT_EQ(CountLines(log), 1);
    EXPECT_THAT(log, HasSubstr("File too large"));
  })));
  EXPECT_THAT(ListFiles(options_.directory), IsEmpty());
}

TEST_F(CacheFaultTest, AReadOnlyDirectoryStillHits) {
  ASSERT_TRUE(geteuid() != 0 || chown(scratch_.c_str(), kOtherUser, kOtherUser) == 0);
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] {
    ASSERT_TRUE(geteuid() != 0 || setuid(kOtherUser) == 0);  // Permissions do not apply to root.
    GetKernelFromNewCache(7);
    const auto set_write_permission = [&](fs::perm_options change) {
      for (const char* part : {".", "kernels", "staging"}) {
        fs::permissions(options_.directory / part, fs::perms::owner_write, change);
      }
    };
    set_write_permission(fs::perm_options::remove);
    EXPECT_EQ(GetKernelFromNewCache(7), kDisk);
    ExpectOneWarning("Permission denied");
    set_write_permission(fs::perm_options::add);
  })));
}

TEST_F(CacheFaultTest, ADirectoryThatCannotBeCreated) {
  WriteFile(scratch_ / "file", "");
  options_.directory = scratch_ / "file/cache";
  ExpectOneWarning("Not a directory");
}

TEST_F(CacheFaultTest, ADirectoryThatIsDeletedDuringUse) {
  Cache cache(options_);
  GetKernel(cache, 0);
  fs::remove_all(options_.directory);
  EXPECT_EQ(GetKernel(cache, 1), kCompiled);
  EXPECT_EQ(GetKernelFromNewCache(1), kDisk);
}

TEST_F(CacheFaultTest, NothingIsLoadedFromADirectoryThatOthersCanWrite) {
  FillCache(1);
  const CacheOptions own = options_;
  const auto files = ListFiles(own.directory);
  for (const fs::path& path : {own.directory, own.directory / "kernels"}) {
    for (const fs::perms bit : {fs::perms::others_write, fs::perms::group_write}) {
      fs::permissions(path, bit, fs::perm_options::add);
      for (const CacheOptions& options : {own, CacheOptions{.read_only_directories = {own.directory}}}) {
        options_ = options;
        ExpectOneWarning("other users can write " + path.native());
        EXPECT_THAT([&] { MakeManager().Export(scratch_ / "bundle"); },
                    ThrowsMessage<Error>(HasSubstr("other users can write")));
      }
      fs::permissions(path, bit, fs::perm_options::remove);
    }
  }
  EXPECT_EQ(ListFiles(own.directory), files);
}

TEST_F(CacheFaultTest, AnEntryThatOthersCanWriteIsReplaced) {
  FillCache(1);
  fs::permissions(GetEntryPath(0), fs::perms::others_write, fs::perm_options::add);
  EXPECT_THAT(CaptureStderr([&] { ExpectEntryIsRecompiled(); }), HasSubstr("other users can write"));
}

TEST_F(CacheFaultTest, AnotherUsersDirectoryIsTrustedOnlyWhenNamedReadOnly) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can change a directory's owner";
  FillCache(1);
  for (const fs::path& path : {options_.directory, GetEntryPath(0).parent_path(), GetEntryPath(0)}) {
    ASSERT_EQ(chown(path.c_str(), kOtherUser, kOtherUser), 0);
  }
  ExpectOneWarning("belongs to another user");
  options_ = {.read_only_directories = {options_.directory}};
  EXPECT_EQ(GetKernelFromNewCache(0), kDisk);
}

TEST_F(CacheFaultTest, ANewDirectoryIsPrivateWhateverTheUmask) {
  umask(0);
  FillCache(1);
  EXPECT_EQ(fs::status(options_.directory).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(GetEntryPath(0)).permissions(), fs::perms(0600));
}

TEST_F(CacheFaultTest, AReadableDirectoryGetsReadableEntries) {
  fs::create_directory(options_.directory);
  FillCache(1);
  EXPECT_EQ(fs::status(GetEntryPath(0).parent_path()).permissions(), fs::perms(0755));
  EXPECT_EQ(fs::status(GetEntryPath(0)).permissions(), fs::perms(0644));
}

}  // namespace
}  // namespace shapejit::cache
