// Injects faults into small kernels, to show that the simulator detects each.

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "tests/cuda/simulator_fixture.h"

namespace shapejit::cuda {
namespace {

using test::ThrowsError;
using ::testing::HasSubstr;

constexpr const char* kKernels = R"(
SJ_DEVICE void Rotate(u32* data, bool with_barrier) {
  WriteWord(GetSharedWords() + GetThreadIndex(), GetThreadIndex());
  if (with_barrier) Barrier();
  WriteWord(data + GetThreadIndex(), ReadWord(GetSharedWords() + (GetThreadIndex() + 1) % 64));
}
SJ_DEVICE void CallBarrier() { Barrier(); }
SJ_KERNEL(64, 1) rotates(u32* data) { Rotate(data, true); }
SJ_KERNEL(64, 1) no_barrier(u32* data) { Rotate(data, false); }
SJ_KERNEL(64, 1) write_after_read(u32* data) { Rotate(data, true); WriteWord(GetSharedWords() + GetThreadIndex(), 0); }
SJ_KERNEL(64, 1) writes_distinct_bytes(u32* data) { u32 word = 0; Write<1>(SharedMemory() + GetThreadIndex(), &word); }
SJ_KERNEL(64, 1) byte_races_with_word(u32* data) {
  u32 word = 0;
  if (GetThreadIndex() == 0) WriteWord(GetSharedWords() + 1, 0);
  if (GetThreadIndex() == 1) Read<1>(SharedMemory() + 7, &word);
}
SJ_KERNEL(64, 1) reads_past_end(u32* data) { ReadWord(data + GetThreadIndex() + 1); }
SJ_KERNEL(64, 1) writes_before_start(u32* data) { WriteWord(data + GetThreadIndex() - 1, 0); }
SJ_KERNEL(64, 1) misaligned_vector(u32* data) { u32 words[4]; Read<16>(data + 2, words); }
SJ_KERNEL(64, 1) some_skip_barrier(u32*) { if (GetThreadIndex() < 63) Barrier(); }
SJ_KERNEL(64, 1) two_barriers(u32*) { if (GetThreadIndex() < 32) { CallBarrier(); } else { GetThreadIndex(); CallBarrier(); } }
SJ_KERNEL(64, 1) some_skip_shuffle(u32*) { if (GetThreadIndex() % 2 == 0) ShuffleXor(0, 2); }
SJ_KERNEL(64, 1) stores_thread_index(u32* data) { WriteWord(data, GetThreadIndex()); }
SJ_KERNEL(64, 1) stores_block_index(u32* data) { WriteWord(data, GetBlockIndex()); }
SJ_KERNEL(64, 1) reads_unwritten(u32* data) { WriteWord(data, ReadWord(GetSharedWords())); }

SJ_DEVICE void SyncCluster() { ArriveAtCluster(); WaitForCluster(); }
// Thread 0 writes the block's index to the next block of a cluster of 4.
SJ_DEVICE void SendIndex(int index = 0) {
  if (GetThreadIndex() == 0) WriteToBlock(GetSharedWords() + index, (GetBlockIndex() + 1) % 4, GetBlockIndex());
}
SJ_DEVICE void ReceiveIndex(u32* data) { WriteWord(data + GetBlockIndex(), ReadWord(GetSharedWords())); }
SJ_CLUSTER_KERNEL(64, 1, 4) exchanges(u32* data) { SyncCluster(); SendIndex(); SyncCluster(); ReceiveIndex(data); }
SJ_CLUSTER_KERNEL(64, 1, 4) peer_not_arrived(u32*) { ArriveAtCluster(); SendIndex(); WaitForCluster(); SyncCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) peer_exited(u32*) { SyncCluster(); SendIndex(); }
SJ_CLUSTER_KERNEL(64, 1, 4) peer_only_arrives(u32*) { SyncCluster(); SendIndex(); ArriveAtCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) reads_before_wait(u32* data) {
  SyncCluster(); SendIndex(); ArriveAtCluster(); ReceiveIndex(data); WaitForCluster();
}
SJ_CLUSTER_KERNEL(64, 1, 4) remote_write_after_read(u32* data) {
  SyncCluster(); SendIndex(); SyncCluster(); ReceiveIndex(data); Barrier(); SendIndex(); SyncCluster();
}
SJ_CLUSTER_KERNEL(64, 1, 4) remote_overrun(u32*) { SyncCluster(); SendIndex(64); SyncCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) invalid_rank(u32*) { SyncCluster(); WriteToBlock(GetSharedWords(), 4, 0); SyncCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) block_skips_cluster_barrier(u32*) { if (GetBlockIndex() != 2) SyncCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) thread_skips_arrival(u32*) { if (GetThreadIndex() > 0) ArriveAtCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) arrives_twice(u32*) { ArriveAtCluster(); SyncCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 4) waits_without_arrival(u32*) { WaitForCluster(); }
SJ_CLUSTER_KERNEL(64, 1, 16) oversized_cluster(u32*) {}
SJ_KERNEL(64, 1) implicit_cluster(u32*) { SyncCluster(); }

SJ_DEVICE void StartCopy(u32* data) { if (GetThreadIndex() < 16) CopyAsync(GetSharedWords() + 4 * GetThreadIndex(), data + 4 * GetThreadIndex()); }
SJ_KERNEL(64, 1) copies(u32* data) {
  StartCopy(data); WaitForCopies(); Barrier();
  WriteWord(data + GetThreadIndex(), ReadWord(GetSharedWords() + 63 - GetThreadIndex()));
}
SJ_KERNEL(64, 1) reads_own_copy(u32* data) { StartCopy(data); WaitForCopies(); if (GetThreadIndex() == 0) ReadWord(GetSharedWords()); }
SJ_KERNEL(64, 1) reads_pending_copy(u32* data) { StartCopy(data); if (GetThreadIndex() == 0) ReadWord(GetSharedWords()); }
SJ_KERNEL(64, 1) barrier_before_wait(u32* data) { StartCopy(data); Barrier(); WaitForCopies(); ReadWord(GetSharedWords()); }
SJ_KERNEL(64, 1) reads_other_copy(u32* data) { StartCopy(data); WaitForCopies(); if (GetThreadIndex() == 1) ReadWord(GetSharedWords()); }
SJ_KERNEL(1, 1) misaligned_copy_source(u32* data) { CopyAsync(GetSharedWords(), data + 2); }
SJ_KERNEL(1, 1) misaligned_copy_destination(u32* data) { CopyAsync(GetSharedWords() + 2, data); }

// data[0] is a counter. Mailbox i starts at data[2 + 2 * i].
SJ_DEVICE u64* GetMailbox(u32* data, u32 index) { return reinterpret_cast<u64*>(data) + 1 + index; }
SJ_DEVICE void ForwardCount(u32* data, u32 index) {
  PublishWord(GetMailbox(data, index), index == 0 ? 0 : WaitForWord(GetMailbox(data, index - 1)) + 1);
}
SJ_KERNEL(1, 1) chains_by_ticket(u32* data) { ForwardCount(data, IncrementCounter(data)); }
SJ_KERNEL(1, 1) chains_by_block_index(u32* data) { ForwardCount(data, GetBlockIndex()); }
SJ_KERNEL(1, 1) publishes(u32* data) { PublishWord(GetMailbox(data, 0), 1); }
SJ_KERNEL(1, 1) waits(u32* data) { WaitForWord(GetMailbox(data, 0)); }

// Thread 1 of each of 8 blocks writes a word. In the last block to increment the counter, thread 2 sums them.
SJ_DEVICE void SumBlocks(u32* data, bool barrier_before, bool barrier_after) {
  if (GetThreadIndex() == 1) WriteWord(data + 8 + GetBlockIndex(), GetBlockIndex());
  if (barrier_before) Barrier();
  u32 ticket = GetThreadIndex() == 0 ? IncrementCounter(data) : 0;
  if (barrier_after) Barrier();
  if (ShuffleFrom(ticket, 0) != 7 || GetThreadIndex() != 2) return;
  u32 sum = 0;
  for (int i = 0; i < 8; ++i) sum += i % 2 == 0 ? ReadWord(data + 8 + i) : ReadCoherent(data + 8 + i);
  WriteWord(data + 1, sum);
}
SJ_KERNEL(64, 1) sums_blocks(u32* data) { SumBlocks(data, true, true); }
SJ_KERNEL(64, 1) no_barrier_before_increment(u32* data) { SumBlocks(data, false, true); }
SJ_KERNEL(64, 1) no_barrier_after_increment(u32* data) { SumBlocks(data, true, false); }
SJ_KERNEL(1, 1) no_counter(u32* data) { WriteWord(data + GetBlockIndex(), 0); ReadWord(data + (GetBlockIndex() ^ 1)); }
SJ_KERNEL(1, 1) separate_counters(u32* data) {
  WriteWord(data + 8 + GetBlockIndex(), 0);
  IncrementCounter(data + GetBlockIndex());
  ReadWord(data + 8 + (GetBlockIndex() ^ 1));
}

// Stores the number of increments by other blocks between this block's two.
SJ_KERNEL(64, 1) counts_overlaps(u32* data) {
  const u32 first = GetThreadIndex() == 0 ? IncrementCounter(data) : 0;
  Barrier();
  if (GetThreadIndex() == 0) WriteWord(data + 1 + GetBlockIndex(), IncrementCounter(data) - first - 1);
}

SJ_KERNEL(1, 1) computes_special_values(u32* data) {
  const f32 nan = FromBits<f32>(0xffc00001);
  const u32 results[] = {ToBits(Maximum(-0.f, 0.f)), ToBits(Maximum(0.f, -0.f)), ToBits(Minimum(-0.f, 0.f)),
                         ToBits(Minimum(0.f, -0.f)), ToBits(Maximum(1.f, nan)), ToBits(Minimum(nan, 1.f)),
                         RoundPairToF16(nan, -2.f), RoundPairToBF16(1.01171875f, nan),
                         FunnelShiftRight(0x44332211, 0x88776655, 8)};
  for (int i = 0; i < 9; ++i) WriteWord(data + i, results[i]);
}
)";

class SimulatorTest : public SimulatorFixture {
 protected:
  SimulatorTest() : SimulatorFixture(kKernels) {}
};

class SimulatorClusterTest : public SimulatorTest {
 protected:
  void SetUp() override {
    SimulatorTest::SetUp();
    if (!IsSkipped() && IsSm80()) GTEST_SKIP() << "sm_80 has no clusters";
  }
};

TEST_F(SimulatorTest, RunsACorrectKernel) {
  EXPECT_NO_THROW(Run("rotates", {.blocks = 3}));
  for (unsigned i = 0; i < 64; ++i) EXPECT_EQ(words_[i], (i + 1) % 64);
}

TEST_F(SimulatorTest, EnforcesLaunchLimits) {
  EXPECT_THAT(BindRun("rotates", {.threads = 65}), ThrowsError("a block of 65 threads"));
  EXPECT_THAT(BindRun("rotates", {.threads = 0}), ThrowsError("a block of 0 threads"));
  EXPECT_THAT(BindRun("rotates", {.blocks = 0}), ThrowsError("a grid of 0 blocks"));
  EXPECT_THAT(BindRun("rotates", {.blocks = 1U << 31}), ThrowsError("a grid of 2147483648 blocks"));
}

TEST_F(SimulatorTest, EnforcesSharedMemoryLimits) {
  EXPECT_NO_THROW(Run("rotates", {.shared_bytes = 48 << 10}));
  EXPECT_THAT(BindRun("rotates", {.shared_bytes = (48 << 10) + 1}), ThrowsError("too much shared memory"));
  const Device::Scope scope(Device::Get(0));
  const int limit = (IsSm80() ? 163 : 227) << 10;
  EXPECT_EQ(GetDriver().cuKernelSetAttribute(kFunctionMaxDynamicShared, limit, GetFunction("rotates"), 0), 0);
  EXPECT_NE(GetDriver().cuKernelSetAttribute(kFunctionMaxDynamicShared, limit + 1, GetFunction("rotates"), 0), 0);
}

TEST_F(SimulatorTest, DetectsOverruns) {
  EXPECT_THAT(BindRun("reads_past_end"), ThrowsError("an overrun: 4 bytes at offset 256 of an allocation of 256"));
  EXPECT_THAT(BindRun("writes_before_start"), ThrowsError("an overrun: 4 bytes at offset -4"));
  EXPECT_THAT(BindRun("rotates", {.shared_bytes = 252}), ThrowsError("at offset 252 of 252 of shared memory"));
}

TEST_F(SimulatorTest, DetectsAMisalignedVector) {
  EXPECT_THAT(BindRun("misaligned_vector"), ThrowsError("a misaligned access of 16 bytes"));
}

TEST_F(SimulatorTest, SeparatesAddressSpaces) {
  EXPECT_THAT(BindRun("rotates", {.data = words_.data()}), ThrowsError("is not device memory"));
  const DeviceBuffer on_other_gpu(256, 1);
  EXPECT_THAT(BindRun("rotates", {.data = on_other_gpu.data()}), ThrowsError("GPU 0 accesses memory of GPU 1"));
  void* freed = DeviceBuffer(256).data();
  EXPECT_THAT(BindRun("rotates", {.data = freed}), ThrowsError("memory that is freed"));
  EXPECT_DEATH(*static_cast<volatile char*>(buffer_.data()) = 0, "");
}

TEST_F(SimulatorTest, DetectsDivergence) {
  EXPECT_THAT(BindRun("some_skip_barrier"), ThrowsError("a divergent barrier: thread 63 of block 0 has returned"));
  EXPECT_THAT(BindRun("two_barriers"), ThrowsError("a divergent barrier: thread 32 of block 0 waits at another"));
  EXPECT_THAT(BindRun("some_skip_shuffle"), ThrowsError("a divergent shuffle: only 16 lanes"));
}

TEST_F(SimulatorTest, DetectsAMissingBarrier) {
  EXPECT_THAT(BindRun("no_barrier"), ThrowsError("a race"));
  EXPECT_THAT(BindRun("write_after_read"), ThrowsError("a race"));
  EXPECT_THAT(BindRun("byte_races_with_word"), ThrowsError("a race"));
  EXPECT_NO_THROW(Run("writes_distinct_bytes"));
}

TEST_F(SimulatorTest, VariesTheOrderOfThreadsAndBlocks) {
  for (const char* name : {"stores_thread_index", "stores_block_index"}) {
    std::set<unsigned> last_writers;
    for (int i = 0; i < 8; ++i) {
      ASSERT_NO_THROW(Run(name, {.blocks = 64}));
      last_writers.insert(words_[0]);
    }
    EXPECT_GE(last_writers.size(), 4U) << name;
  }
}

TEST_F(SimulatorTest, PoisonsUnwrittenMemory) {
  ASSERT_NO_THROW(Run("reads_unwritten"));
  EXPECT_EQ(words_[0], ~0U);
  EXPECT_EQ(words_[1], ~0U);
}

TEST_F(SimulatorTest, ModelsSpecialValuesOfPtx) {
  ASSERT_NO_THROW(Run("computes_special_values", {.threads = 1}));
  EXPECT_THAT(
      std::vector(words_.begin(), words_.begin() + 9),
      ::testing::ElementsAre(0, 0, 0x80000000, 0x80000000, 0x7fffffff, 0x7fffffff, 0xc0007fff, 0x7fff3f82, 0x55443322));
}

TEST_F(SimulatorClusterTest, ExchangesThroughDistributedSharedMemory) {
  ASSERT_NO_THROW(Run("exchanges", {.blocks = 64}));
  for (unsigned i = 0; i < 64; ++i) EXPECT_EQ(words_[i], (i / 4 * 4) + ((i + 3) % 4));
}

TEST_F(SimulatorClusterTest, DetectsAWriteOutsideThePeersLifetime) {
  EXPECT_THAT(BindRun("peer_not_arrived", {.blocks = 4}), ThrowsError("may not have arrived"));
  EXPECT_THAT(BindRun("peer_exited", {.blocks = 4}), ThrowsError("may have exited"));
  EXPECT_THAT(BindRun("peer_only_arrives", {.blocks = 4}), ThrowsError("may have exited"));
}

TEST_F(SimulatorClusterTest, DetectsRacesAndOverrunsInDistributedSharedMemory) {
  for (const char* name : {"reads_before_wait", "remote_write_after_read"}) {
    EXPECT_THAT(BindRun(name, {.blocks = 4}), ThrowsError("at offset 0 of distributed shared memory")) << name;
  }
  EXPECT_THAT(BindRun("remote_overrun", {.blocks = 4}), ThrowsError("an overrun: 4 bytes at offset 256 of 256"));
  EXPECT_THAT(BindRun("invalid_rank", {.blocks = 4}), ThrowsError("block rank 4 of a cluster of 4"));
}

TEST_F(SimulatorClusterTest, DetectsADivergentClusterBarrier) {
  EXPECT_THAT(BindRun("block_skips_cluster_barrier", {.blocks = 8}),
              ThrowsError("only 192 of the 256 threads of cluster 0 arrive"));
  EXPECT_THAT(BindRun("thread_skips_arrival", {.blocks = 4}), ThrowsError("only 252 of the 256 threads"));
  EXPECT_THAT(BindRun("arrives_twice", {.blocks = 4}), ThrowsError("two arrivals with no wait"));
  EXPECT_THAT(BindRun("waits_without_arrival", {.blocks = 4}), ThrowsError("a wait with no arrival"));
}

TEST_F(SimulatorClusterTest, EnforcesClusterSizes) {
  EXPECT_THAT(BindRun("exchanges", {.blocks = 6}),
              ThrowsError("a grid of 6 blocks is not a multiple of the cluster size 4"));
  EXPECT_THAT(BindRun("oversized_cluster", {.blocks = 16}),
              ThrowsError("a cluster of 16 blocks exceeds the limit of 8"));
}

// The driver reads CUDA_SIM_ARCH once, so this runs in a new process.
TEST_F(SimulatorClusterTest, RejectsClustersOnSm80) {
  const auto run_on_sm80 = [&] {
    setenv("CUDA_SIM_ARCH", "80", 1);  // NOLINT(concurrency-mt-unsafe)
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execl("/proc/self/exe", "sm80",
          "--gtest_filter=SimulatorTest.HasClustersOnlyOnSm90:SimulatorTest.EnforcesSharedMemoryLimits", nullptr);
  };
  EXPECT_EXIT(run_on_sm80(), ::testing::ExitedWithCode(0), HasSubstr("[  PASSED  ] 2 tests."));
}

TEST_F(SimulatorTest, HasClustersOnlyOnSm90) {
  EXPECT_THAT(GetDeviceArch(0), ::testing::StartsWith(IsSm80() ? "sm_80" : "sm_90"));
  if (IsSm80()) {
    EXPECT_THAT(BindRun("exchanges", {.blocks = 4}), ThrowsError("a cluster of 4 blocks needs sm_90"));
    EXPECT_THAT(BindRun("implicit_cluster"), ThrowsError("a cluster barrier needs sm_90"));
  } else {
    EXPECT_NO_THROW(Run("exchanges", {.blocks = 4}));
    EXPECT_NO_THROW(Run("implicit_cluster"));
  }
}

TEST_F(SimulatorTest, CopiesAsynchronously) {
  std::iota(words_.begin(), words_.end(), 0);
  buffer_.CopyFromHost(words_.data());
  ASSERT_NO_THROW(Run("copies"));
  for (unsigned i = 0; i < 64; ++i) EXPECT_EQ(words_[i], 63 - i);
  EXPECT_NO_THROW(Run("reads_own_copy"));
}

TEST_F(SimulatorTest, DetectsAnEarlyReadOfAnAsynchronousCopy) {
  EXPECT_THAT(BindRun("reads_pending_copy"), ThrowsError("before WaitForCopies"));
  for (const char* name : {"reads_other_copy", "barrier_before_wait"}) {
    for (int i = 0; i < 8; ++i) {
      EXPECT_THAT(BindRun(name), ::testing::ThrowsMessage<Error>(::testing::AnyOf(HasSubstr("a barrier is missing"),
                                                                                  HasSubstr("before WaitForCopies"))))
          << name;
    }
  }
}

TEST_F(SimulatorTest, DetectsAMisalignedAsynchronousCopy) {
  for (const char* name : {"misaligned_copy_source", "misaligned_copy_destination"}) {
    EXPECT_THAT(BindRun(name, {.threads = 1}), ThrowsError("a misaligned access of 16 bytes")) << name;
  }
}

TEST_F(SimulatorTest, DetectsAWaitForABlockThatHasNotStarted) {
  ASSERT_NO_THROW(Run("chains_by_ticket", {.blocks = 31, .threads = 1, .zeroed_words = 64}));
  for (unsigned i = 0; i < 31; ++i) EXPECT_EQ(words_[2 + (2 * i)], i);
  EXPECT_THAT(BindRun("chains_by_block_index", {.blocks = 31, .threads = 1, .zeroed_words = 64}),
              ThrowsError("a deadlock"));
}

TEST_F(SimulatorTest, DetectsACounterOrMailboxThatWasNotZeroed) {
  EXPECT_THAT(BindRun("sums_blocks", {.blocks = 8}), ThrowsError("was not zeroed: it starts at 4294967295"));
  ASSERT_NO_THROW(Run("sums_blocks", {.blocks = 8, .zeroed_words = 1}));
  EXPECT_THAT(BindRun("sums_blocks", {.blocks = 8}), ThrowsError("was not zeroed: it starts at 8"));

  EXPECT_THAT(BindRun("publishes", {.threads = 1}), ThrowsError("was not zeroed: it starts at 0xffffffffffffffff"));
  ASSERT_NO_THROW(Run("publishes", {.threads = 1, .zeroed_words = 4}));
  EXPECT_THAT(BindRun("waits", {.threads = 1}), ThrowsError("was not zeroed: it starts at 0x100000001"));
  EXPECT_THAT(BindRun("publishes", {.blocks = 2, .threads = 1, .zeroed_words = 4}), ThrowsError("is published twice"));
}

TEST_F(SimulatorTest, DetectsARaceBetweenBlocksInGlobalMemory) {
  ASSERT_NO_THROW(Run("sums_blocks", {.blocks = 8, .zeroed_words = 1}));
  EXPECT_EQ(words_[1], 28U);
  for (const char* name : {"no_barrier_before_increment", "no_barrier_after_increment"}) {
    EXPECT_THAT(BindRun(name, {.blocks = 8, .zeroed_words = 1}), ThrowsError("a race in global memory")) << name;
  }
  for (const char* name : {"no_counter", "separate_counters"}) {
    EXPECT_THAT(BindRun(name, {.blocks = 2, .threads = 1, .zeroed_words = 2}), ThrowsError("a race in global memory"))
        << name;
  }
}

TEST_F(SimulatorTest, InterleavesBlocks) {
  ASSERT_NO_THROW(Run("counts_overlaps", {.blocks = 63, .zeroed_words = 1}));
  EXPECT_EQ(words_[0], 2U * 63);
  EXPECT_GT(std::count_if(words_.begin() + 1, words_.end(), [](unsigned count) { return count > 0; }), 16);
}

TEST_F(SimulatorTest, NeedsACurrentContext) {
  Pointer memory = nullptr;
  EXPECT_THAT([&] { Check(GetDriver().cuMemAlloc_v2(&memory, 4), "allocate"); }, ThrowsError("no context"));
}

// The arch is part of every key in the cache.
TEST_F(SimulatorTest, NeverMixesItsBinariesWithRealOnes) {
  EXPECT_THAT(GetDeviceArch(0), ::testing::MatchesRegex("sm_[89]0[0-9]{5}"));
  EXPECT_THAT([] { jit::CompileWithNvrtc("", "sm_90"); }, ThrowsError("cannot compile for sm_90"));
  const Device::Scope scope(Device::Get(0));
  const std::array<char, 64> real_cubin{0x7f, 'E', 'L', 'F'};
  Handle library = nullptr;
  EXPECT_EQ(GetDriver().cuLibraryLoadData(&library, real_cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            kErrorNoBinaryForGpu);
}

}  // namespace
}  // namespace shapejit::cuda
