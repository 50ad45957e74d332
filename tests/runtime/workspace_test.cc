#include "runtime/cpu/workspace.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <chrono>
#include <thread>

namespace shapejit {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

// Returns the address of a workspace that has been written and released.
std::byte* UseWorkspace(std::size_t bytes) {
  const Workspace workspace(Workspace::Use::kArena, bytes);
  if (bytes > 0) workspace.data()[0] = workspace.data()[bytes - 1] = std::byte{1};
  return workspace.data();
}

// New pages are zero.
bool IsWorkspaceReused(std::size_t bytes) { return Workspace(Workspace::Use::kArena, bytes).data()[0] == std::byte{1}; }

bool IsResident(std::byte* address) {
  unsigned char residency = 0;
  std::byte* page = address - (reinterpret_cast<std::uintptr_t>(address) % 4096);
  return mincore(page, 1, &residency) == 0 && (residency & 1) != 0;
}

void CountSmallRuns(int count) {
  for (int i = 0; i < count; ++i) UseWorkspace(0);
}

TEST(WorkspaceTest, RepeatedRunsReuseTheirPages) {
  for (const std::size_t bytes : {3 * kMebibyte, 5 * kMebibyte}) {  // A thread's block, and the pool's.
    UseWorkspace(bytes);
    EXPECT_TRUE(IsWorkspaceReused(bytes));
  }
}

TEST(WorkspaceTest, ALargeBlockIsUnmappedWhileTheProcessIsIdle) {
  std::byte* data = UseWorkspace(32 * kMebibyte);
  EXPECT_TRUE(IsResident(data));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (IsResident(data) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_FALSE(IsResident(data));
}

TEST(WorkspaceTest, SmallRunsEvictALargeBlockUnlessItKeepsBeingUsed) {
  constexpr std::size_t kBytes = 100 * kMebibyte;
  std::byte* data = UseWorkspace(kBytes);
  CountSmallRuns(1000);
  EXPECT_FALSE(IsResident(data));
  UseWorkspace(kBytes);
  CountSmallRuns(1000);
  EXPECT_TRUE(IsWorkspaceReused(kBytes));
}

}  // namespace
}  // namespace shapejit
