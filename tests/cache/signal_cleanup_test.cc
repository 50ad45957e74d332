#include "support/signal_cleanup.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/files.h"
#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using SignalCleanupTest = CacheFixture;

TEST_F(SignalCleanupTest, RemovesANamedPartialFileWhicheverThreadGetsTheSignal) {
  const pid_t child = ForkChild([&] {
    InstallSignalCleanup();
    const PartialFile file(AT_FDCWD, 0600, "output", scratch_);
    ASSERT_EQ(ListFiles(scratch_).size(), 1);
    std::thread([] { std::raise(SIGTERM); }).detach();
    pause();
  });
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(::testing::KilledBySignal(SIGTERM)(status));
  EXPECT_THAT(ListFiles(scratch_), ::testing::IsEmpty());
}

TEST_F(SignalCleanupTest, LeavesAnIgnoredSignalIgnored) {
  EXPECT_TRUE(WaitForSuccess(ForkChild([] {
    std::signal(SIGHUP, SIG_IGN);  // As under nohup.
    InstallSignalCleanup();
    std::raise(SIGHUP);
  })));
}

}  // namespace
}  // namespace shapejit::cache
