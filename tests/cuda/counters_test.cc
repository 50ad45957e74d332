// Checks the simulator's counters on kernels whose counts follow from the hardware's rules.

#include "tests/cuda_sim/counters.h"

#include "tests/cuda/simulator_fixture.h"

namespace shapejit::cuda {
namespace {

using cuda_sim::Counters;

constexpr const char* kCountedKernels = R"(
template <int kBytes>
SJ_DEVICE void ReadStrided(const void* base, int byte_stride, int byte_offset = 0) {
  u32 words[4];
  Read<kBytes>(static_cast<const u8*>(base) + byte_offset + GetThreadIndex() * byte_stride, words);
}
SJ_KERNEL(64, 1) global_words(u32* data) { ReadStrided<4>(data, 4); }
SJ_KERNEL(64, 1) global_shifted(u32* data) { ReadStrided<4>(data, 4, 4); }
SJ_KERNEL(64, 1) global_vectors(u32* data) { ReadStrided<16>(data, 16); }
SJ_KERNEL(64, 1) global_strided(u32* data) { ReadStrided<4>(data, 64); }
SJ_KERNEL(64, 1) global_broadcast(u32* data) { ReadStrided<4>(data, 0); }
SJ_KERNEL(64, 1) global_loop(u32* data) { for (int i = 0; i < 3; ++i) ReadStrided<4>(data, 4); }
SJ_KERNEL(64, 1) global_predicated(u32* data) {
  if (GetThreadIndex() % 2 == 0) ReadStrided<4>(data, 4, 1024);
  ReadStrided<4>(data, 4);
}
SJ_KERNEL(64, 1) global_stores(u32* data) { WriteWord(data + 2 * GetThreadIndex(), 0); }
SJ_KERNEL(64, 1) async_copy(u32* data) {
  CopyAsync(GetSharedWords() + 4 * GetThreadIndex(), data + 4 * GetThreadIndex());
  WaitForCopies();
}
SJ_KERNEL(64, 1) shared_words(u32*) { ReadStrided<4>(SharedMemory(), 4); }
SJ_KERNEL(64, 1) shared_bytes(u32*) { ReadStrided<1>(SharedMemory(), 1); }
SJ_KERNEL(64, 1) shared_broadcast(u32*) { ReadStrided<4>(SharedMemory(), 0); }
SJ_KERNEL(64, 1) shared_vectors(u32*) { ReadStrided<16>(SharedMemory(), 16); }
SJ_KERNEL(64, 1) shared_padded_column(u32*) { ReadStrided<4>(SharedMemory(), 132); }
SJ_KERNEL(64, 1) shared_column(u32*) { ReadStrided<4>(SharedMemory(), 128); }
SJ_KERNEL(64, 1) shared_strided_stores(u32*) { WriteWord(GetSharedWords() + 2 * GetThreadIndex(), 0); }
SJ_KERNEL(64, 1) shared_strided_vectors(u32*) { ReadStrided<16>(SharedMemory(), 32); }
)";

class SimulatorCountersTest : public SimulatorFixture {
 protected:
  SimulatorCountersTest() : SimulatorFixture(kCountedKernels) {}

  Counters CountLaunch(const char* name, unsigned blocks = 1, unsigned threads = 32) {
    const DeviceBuffer data(8192);
    const TestLaunch launch{.blocks = blocks, .threads = threads, .shared_bytes = 8192, .data = data.data()};
    return cuda_sim::CountKernels([&] { EXPECT_NO_THROW(Run(name, launch)); });
  }
};

TEST_F(SimulatorCountersTest, CountsSectorsPerWarpInstruction) {
  EXPECT_EQ(CountLaunch("global_words"), (Counters{.launch_count = 1, .read_sector_count = 4}));
  EXPECT_EQ(CountLaunch("global_words", 5, 64).read_sector_count, 40U);
  EXPECT_EQ(CountLaunch("global_shifted").read_sector_count, 5U);
  EXPECT_EQ(CountLaunch("global_vectors").read_sector_count, 16U);
  EXPECT_EQ(CountLaunch("global_strided").read_sector_count, 32U);
  EXPECT_EQ(CountLaunch("global_broadcast").read_sector_count, 1U);
  EXPECT_EQ(CountLaunch("global_loop").read_sector_count, 12U);
  EXPECT_EQ(CountLaunch("global_predicated").read_sector_count, 8U);
  EXPECT_EQ(CountLaunch("global_stores"), (Counters{.launch_count = 1, .written_sector_count = 8}));
  EXPECT_EQ(CountLaunch("async_copy"), (Counters{.launch_count = 1, .read_sector_count = 16}));
}

TEST_F(SimulatorCountersTest, CountsBankConflicts) {
  for (const char* name :
       {"shared_words", "shared_bytes", "shared_broadcast", "shared_vectors", "shared_padded_column"}) {
    EXPECT_EQ(CountLaunch(name), Counters{.launch_count = 1}) << name;
  }
  EXPECT_EQ(CountLaunch("shared_column").bank_conflict_count, 31U);
  EXPECT_EQ(CountLaunch("shared_strided_stores").bank_conflict_count, 1U);
  EXPECT_EQ(CountLaunch("shared_strided_vectors").bank_conflict_count, 4U);
}

TEST_F(SimulatorCountersTest, CountsOnlyTheLaunchesInScope) {
  ASSERT_NO_THROW(Run("global_words"));
  const Counters counters = cuda_sim::CountKernels([&] {
    for (int i = 0; i < 3; ++i) EXPECT_NO_THROW(Run("global_words"));
  });
  ASSERT_NO_THROW(Run("global_words"));
  EXPECT_EQ(counters, (Counters{.launch_count = 3, .read_sector_count = 24}));
}

}  // namespace
}  // namespace shapejit::cuda
