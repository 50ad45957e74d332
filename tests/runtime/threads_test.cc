#include "runtime/cpu/threads.h"

#include <gmock/gmock.h>
#include <oneapi/tbb/task_group.h>

#include <functional>
#include <vector>

#include "shapejit/ops.h"
#include "support/interrupt.h"
#include "support/parallel_for.h"

namespace shapejit {
namespace {

void CallInCancelledTaskGroup(const std::function<void()>& function) {
  tbb::task_group group;
  const tbb::task_group_status status = group.run_and_wait([&] {
    group.cancel();
    function();
  });
  EXPECT_EQ(status, tbb::canceled);
}

TEST(ThreadsTest, ParallelForIgnoresTheCallersCancellation) {
  std::vector<int> visit_counts(1000);
  CallInCancelledTaskGroup(
      [&] { ParallelFor(visit_counts.size(), [&](std::size_t i) { ++visit_counts[i]; }, tbb::simple_partitioner()); });
  EXPECT_THAT(visit_counts, ::testing::Each(1));
}

TEST(ThreadsTest, ARunWritesItsResultsInACancelledTaskGroup) {
  constexpr std::int64_t kCount = 1 << 22;
  const std::vector<float> ones(kCount, 1);
  float sum = 0;
  CallInCancelledTaskGroup([&] { ops::Sum({ones.data(), {kCount}}, {}, {.threads = 2}).RunInto({&sum}); });
  EXPECT_EQ(sum, kCount);
}

// The two sizes are on either side of the threshold for a PreemptibleRun.
TEST(ThreadsTest, AnInterruptHandlerThatReturnsChangesNoBits) {
  std::vector<float> row(1 << 16);
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = 1.0F / static_cast<float>(i + 1);
  for (const std::int64_t row_count : {1 << 6, 1 << 15}) {
    const ops::View rows(row.data(), Type::kF32, {row_count, std::ssize(row)}, {0, 1});
    const auto call = ops::Sum(rows, {}, {.threads = 2});
    float expected = 0;
    float actual = 0;
    call.RunInto({&expected});
    interrupt_handler = [] {};
    call.RunInto({&actual});
    interrupt_handler = nullptr;
    EXPECT_EQ(actual, expected);
  }
}

}  // namespace
}  // namespace shapejit
