#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace shapejit::test {
namespace {

class PropertyTest : public TargetTest {
 protected:
  using Generator = RandomProgram (*)(std::uint64_t seed, std::int64_t max_elements);

  // The seeds below this form tests of their own, which are quick enough for `./dev sanitize`.
  static constexpr int kQuickSeedCount = 40;

  // A CUDA kernel takes far longer to compile.
  int GetSeedCount() const { return target() == Target::kCuda ? 100 : 500; }

  // Random schedules make these small tensors reach the paths of large ones.
  void ExpectSmallProgramsMatch(Generator generate, int first_seed, int end_seed) const {
    for (int seed = first_seed; seed < end_seed; ++seed) {
      const auto fault = FindFault(generate(seed, 2000), {target()});
      ASSERT_FALSE(fault) << "seed " << seed << ": " << *fault;
    }
  }

  // Uses the default schedule, on inputs that it tiles, splits and runs on several threads.
  void ExpectLargeProgramsMatch(Generator generate) const {
    if (IsSlow(target())) GTEST_SKIP() << "these sizes take too long on the simulated GPU";
    constexpr int kProgramCount = 12;
    constexpr std::int64_t kMinInputBytes = 512 << 10;  // Two chunks of a split reduction on x86.
    for (int seed = 0, program_count = 0; program_count < kProgramCount; ++seed) {
      RandomProgram program = generate(seed, 300'000);
      if (program.inputs[0].shape().ByteSize() < kMinInputBytes) continue;
      ++program_count;
      program.uses_default_schedule = true;
      const auto fault = FindFault(program, {target()});
      ASSERT_FALSE(fault) << "seed " << seed << ": " << *fault;
    }
  }
};
SHAPEJIT_TEST_ON(PropertyTest, GetCompiledTargets());

TEST_P(PropertyTest, FirstReductionsMatchTheReference) { ExpectSmallProgramsMatch(RandomFold, 0, kQuickSeedCount); }
TEST_P(PropertyTest, FirstProgramsMatchTheReference) { ExpectSmallProgramsMatch(RandomMix, 0, kQuickSeedCount); }

TEST_P(PropertyTest, ManyReductionsMatchTheReference) {
  ExpectSmallProgramsMatch(RandomFold, kQuickSeedCount, GetSeedCount());
}
TEST_P(PropertyTest, ManyProgramsMatchTheReference) {
  ExpectSmallProgramsMatch(RandomMix, kQuickSeedCount, GetSeedCount());
}

TEST_P(PropertyTest, LargeReductionsMatchTheReference) { ExpectLargeProgramsMatch(RandomFold); }
TEST_P(PropertyTest, LargeProgramsMatchTheReference) { ExpectLargeProgramsMatch(RandomMix); }

}  // namespace
}  // namespace shapejit::test
