// Counts the launches, sectors and bank conflicts of generated kernels on the simulator.

#include <gtest/gtest.h>

#include "shapejit/device.h"
#include "tests/cuda/programs.h"
#include "tests/cuda_sim/counters.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

struct Traffic {
  cuda_sim::Counters counters;
  double read_ratio = 0;     // The bytes of the sectors read, over those of the inputs.
  double written_ratio = 0;  // The same for the sectors written and the results.
};

Traffic CountTraffic(const Module& module) {
  constexpr double kSectorBytes = 32;
  const Executable executable = Compile(module, {.target = Target::kCuda});
  std::vector<Literal> inputs;
  double input_bytes = 0;
  for (const Shape& shape : module.ParameterShapes()) {
    inputs.push_back(Literal::Random(shape, inputs.size()));
    input_bytes += static_cast<double>(shape.ByteSize());
  }
  double result_bytes = 0;
  const cuda_sim::Counters counters = cuda_sim::CountKernels([&] {
    for (const Literal& result : executable.Run(inputs)) result_bytes += static_cast<double>(result.shape().ByteSize());
  });
  return {counters, kSectorBytes * static_cast<double>(counters.read_sector_count) / input_bytes,
          kSectorBytes * static_cast<double>(counters.written_sector_count) / result_bytes};
}

void ExpectOnePass(const std::string& lines, double max_ratio) {
  SCOPED_TRACE(lines);
  const Traffic traffic = CountTraffic(Program(lines));
  EXPECT_EQ(traffic.counters.launch_count, 1U);
  EXPECT_GE(traffic.read_ratio, 1);
  EXPECT_LE(traffic.read_ratio, max_ratio);
  EXPECT_LE(traffic.written_ratio, max_ratio);
  EXPECT_EQ(traffic.counters.bank_conflict_count, 0U);
}

TEST(TrafficTest, SoftmaxReadsEachRowOnce) {
  ExpectOnePass(MakeSoftmaxLines(64, 1024), 1);
  ExpectOnePass(MakeSoftmaxLines(2, 131072), 1);
  ExpectOnePass(MakeSoftmaxLines(1, 32768), 1);
}

// A warp's 512 bytes then touch 17 sectors, not 16.
TEST(TrafficTest, OddRowsAddOneSectorToAVectorAccess) { ExpectOnePass(MakeSoftmaxLines(16, 5003), 1.07); }

// The look-back adds a few sectors to each segment.
TEST(TrafficTest, ScanIsOnePass) { ExpectOnePass(MakeCumsumLines(1, 1 << 19, 1), 1.02); }

TEST(TrafficTest, SplitReductionIsOneLaunch) {
  const Traffic traffic = CountTraffic(ColumnSums(1 << 15, 32));
  EXPECT_EQ(traffic.counters.launch_count, 1U);
  EXPECT_LE(traffic.read_ratio, 1.02);
}

TEST(TrafficTest, NormGradientSumsItsColumnsInTheSamePass) {
  const Traffic traffic = CountTraffic(Program(MakeNormGradientLines(8192, 256)));
  EXPECT_LE(traffic.counters.launch_count, 2U);
  EXPECT_LE(traffic.read_ratio, 1.15);
}

}  // namespace
}  // namespace shapejit::test
