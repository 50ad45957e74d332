// The Python tests compare these ops with NumPy and PyTorch. These cover the C++ interface, and each target.

#include "shapejit/ops.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>
#include <vector>

#include "shapejit/device.h"
#include "shapejit/error.h"
#include "tests/support/harness.h"

namespace shapejit::ops {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<double> GetValues(const Array& array) { return array.ToLiteral().ToDoubles(); }

std::atomic<int> compile_count = 0;

Settings MakeCountingSettings(Target target) {
  return {.host_target = target, .compile = [](const Module& module, const CompileOptions& options) {
            ++compile_count;
            return Compile(module, options);
          }};
}

class OpsTest : public test::TargetTest {
 protected:
  // Returns a view in the target's memory.
  View UploadLiteral(const Literal& literal) {
    literals_.push_back(literal);
    if (target() != Target::kCuda) return literal;
    return {buffers_.emplace_back(literal).data(), literal.shape(), 0};
  }
  Settings settings() const { return {.host_target = target() == Target::kCuda ? Target::kCpu : target()}; }

 private:
  std::vector<Literal> literals_;
  std::vector<DeviceBuffer> buffers_;
};
SHAPEJIT_TEST_ON(OpsTest, test::GetAllTargets());

TEST_P(OpsTest, ReducesAndScans) {
  const View x = UploadLiteral(Literal::Of<std::uint8_t>({2, 3}, {200, 1, 200, 4, 250, 6}));
  const Array sums = Sum(x, {.axes = -1}, settings()).Run();
  EXPECT_EQ(sums.shape(), Shape(Type::kU64, {2}));
  EXPECT_THAT(GetValues(sums), ElementsAre(401, 260));
  EXPECT_THAT(GetValues(Reduce(x, Reduction::kArgMax, {}, settings()).Run()), ElementsAre(4));
  EXPECT_THAT(GetValues(Cumulative(x, Reduction::kMin, {.axis = 1, .reverse = true}, settings()).Run()),
              ElementsAre(1, 1, 200, 4, 6, 6));
  EXPECT_THAT(GetValues(Rolling(x, Reduction::kMean, {.window = 2, .mode = RollingMode::kTrailing}, settings()).Run()),
              ElementsAre(200, 100.5, 100.5, 4, 127, 128));
}

TEST_P(OpsTest, PoolsAndComputesGradients) {
  const View x = UploadLiteral(Literal::Of<float>({1, 5}, {1, 5, 2, 8, 3}));
  const View grad = UploadLiteral(Literal::Of<float>({1, 3}, {2, 4, 8}));
  const PoolOptions ceil_options{.kernel_size = 2, .ceil_mode = true};
  const auto [maxima, indices] = MaxPoolWithIndices(x, ceil_options, settings()).Run();
  EXPECT_THAT(GetValues(maxima), ElementsAre(5, 8, 3));
  EXPECT_THAT(GetValues(indices), ElementsAre(1, 3, 4));
  EXPECT_THAT(GetValues(AvgPool(x, ceil_options, settings()).Run()), ElementsAre(3, 5, 3));
  EXPECT_THAT(GetValues(MaxPoolGrad(x, grad, ceil_options, settings()).Run()), ElementsAre(0, 2, 0, 4, 8));
  EXPECT_THAT(GetValues(AvgPoolGrad(x, grad, ceil_options, settings()).Run()), ElementsAre(1, 1, 2, 2, 8));
  EXPECT_THAT(GetValues(MaxPoolGrad(x, grad, {.kernel_size = 2, .stride = 1, .dilation = 2}, settings()).Run()),
              ElementsAre(0, 0, 2, 4, 8));
}

TEST_P(OpsTest, ResultsFeedOtherOps) {
  const Array rows = BroadcastTo(UploadLiteral(Literal::Vector<float>({1, 5})), {3, 2}, settings()).Run();
  const auto [y, mean, var] = BatchNormTraining(rows, {}, {}, {.eps = 0, .axis = 0}, settings()).Run();
  EXPECT_THAT(GetValues(mean), ElementsAre(3, 3, 3));
  EXPECT_THAT(GetValues(var), ElementsAre(4, 4, 4));
  EXPECT_THAT(GetValues(Transpose(y, {}, settings()).Run()), ElementsAre(-1, -1, -1, 1, 1, 1));
}

TEST(Ops, ReadsAnyStridesAndWritesTheCallersBuffer) {
  const std::vector<int> memory = {0, 1, 2, 3, 4, 5};
  const Call<> flip = Flip(View(&memory[1], {2, 3}, {-1, 2}), 1);
  EXPECT_EQ(flip.shape(), Shape(Type::kS32, {2, 3}, {0, 1}));
  std::vector<int> flipped(6);
  flip.RunInto({flipped.data()});
  EXPECT_THAT(flipped, ElementsAre(5, 4, 3, 2, 1, 0));
}

TEST(Ops, CompilesOnceForAllPointersAndAgainForAnyOtherChange) {
  const std::vector<float> memory(64);
  const Settings settings = MakeCountingSettings(Target::kReference);
  const auto is_miss = [&](const View& x, const ReduceOptions& options) {
    const int before = compile_count;
    Sum(x, options, settings).Run();
    return compile_count > before;
  };
  EXPECT_TRUE(is_miss({memory.data(), {3, 7}}, {}));
  EXPECT_FALSE(is_miss({&memory[1], {3, 7}}, {}));
  EXPECT_TRUE(is_miss({memory.data(), {3, 7}, {8, 1}}, {}));
  EXPECT_TRUE(is_miss({memory.data(), Type::kS32, {3, 7}}, {}));
  EXPECT_TRUE(is_miss({memory.data(), {3, 7}}, {.axes = Ints()}));
  EXPECT_TRUE(is_miss({memory.data(), {3, 7}}, {.keepdims = true}));
}

TEST(Ops, EvictsOnlyUnusedExecutables) {
  const float one = 1;
  const Settings settings = MakeCountingSettings(Target::kReference);
  const auto flip = [&](std::int64_t size) { return Flip(View(&one, size, 0), {}, settings); };
  const Call<> held = flip(2);
  constexpr int kShapeCount = 2500;
  const int before = compile_count;
  for (int size = 3; size < 3 + kShapeCount; ++size) {
    static_cast<void>(flip(1));
    static_cast<void>(flip(size));
  }
  EXPECT_EQ(compile_count - before, kShapeCount + 1);
  static_cast<void>(flip(2));
  EXPECT_EQ(compile_count - before, kShapeCount + 2);
  EXPECT_THAT(GetValues(held.Run()), ElementsAre(1, 1));
}

TEST(Ops, ThreadsShareTheLookUp) {
  const std::vector<int> ones(40, 1);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int call = 0; call < 400; ++call) {
        EXPECT_THAT(GetValues(Sum({ones.data(), call % 40}).Run()), ElementsAre(call % 40));
      }
    });
  }
}

TEST(Ops, RejectsInvalidArguments) {
  const float one = 1;
  EXPECT_THAT([&] { View(&one, {1, 1}, {1}); }, ThrowsMessage<Error>(HasSubstr("rank 2 has 1 stride")));
  EXPECT_THAT([&] { Sum({&one, -1}).Run(); }, ThrowsMessage<Error>(HasSubstr("negative")));
  EXPECT_THAT([&] { MaxPool({&one, {1, 1}}, {}).Run(); },
              ThrowsMessage<Error>(HasSubstr("max_pool: kernel_size is empty")));
  EXPECT_THAT([&] { Sum({&one, 1}, {}, {.host_target = Target::kCuda}).Run(); },
              ThrowsMessage<Error>(HasSubstr("on a GPU")));
}

}  // namespace
}  // namespace shapejit::ops
