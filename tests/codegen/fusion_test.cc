// The files in jax/ are the HLO that JAX generates for these functions and their jax.vjp.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "codegen/cuda/schedule.h"
#include "codegen/plan/plan.h"
#include "codegen/x86/schedule.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

using codegen::Launch;

codegen::PlanOptions GetTargetPlanOptions(Target target) {
  if (target == Target::kCuda) return codegen::cuda::GetDefaultPlanOptions(codegen::cuda::GetArchitecture("sm_90"));
  using enum codegen::x86::Isa;
  return codegen::x86::GetDefaultPlanOptions(target == Target::kAvx2 ? kAvx2 : kAvx512);
}

// Planning needs no hardware, so every target is tested on every machine.
class FusionTest : public ::testing::TestWithParam<std::tuple<Target, const char*>> {};

INSTANTIATE_TEST_SUITE_P(
    , FusionTest,
    ::testing::Combine(::testing::ValuesIn(GetCompiledTargets()),
                       ::testing::Values("softmax", "softmax_grad", "layer_norm", "layer_norm_grad", "rms_norm",
                                         "rms_norm_grad", "max_pool_grad", "max_pool_grad_nchw")),
    [](const auto& info) { return fmt::format("{}_{}", NameOf(std::get<0>(info.param)), std::get<1>(info.param)); });

TEST_P(FusionTest, OneKernelComputesTheMainResult) {
  const auto [target, name] = GetParam();
  const Module module = Module::Load(fmt::format("{}/{}.hlo", SHAPEJIT_JAX_PROGRAMS, name));
  std::vector<Dims> strides;
  for (const Shape& shape : module.ParameterShapes()) strides.push_back(shape.Strides());
  const codegen::PlanOptions options = GetTargetPlanOptions(target);
  const codegen::Plan plan = codegen::MakePlan(module.ir(), strides, options);
  SCOPED_TRACE(ToString(plan));

  // The gradient of a scale or an offset is a sum down columns, whose partial sums another kernel combines. JAX
  // writes it as two reductions, which are two launches on a GPU.
  const std::int64_t column_sum_count = std::ssize(module.ResultShapes()) - 1;
  const bool is_gpu = target == Target::kCuda;

  // To fill a GPU at this size, a tile has only 8 rows, so each array of partial sums is an eighth of the main result.
  const std::int64_t max_small_bytes = module.ResultShapes()[0].ByteSize() / (is_gpu ? 7 : 16);
  const auto is_large = [&](const Launch& launch) { return launch.kernel.ByteSize() > max_small_bytes; };
  const auto first_large = std::ranges::find_if(plan.launches, is_large);
  ASSERT_NE(first_large, plan.launches.end());
  EXPECT_LE(std::ranges::count_if(plan.launches, is_large), 1);
  EXPECT_LE(std::ssize(plan.launches), 1 + ((is_gpu ? 2 : 1) * column_sum_count));
  EXPECT_LE(plan.arena_bytes, std::max<std::int64_t>(is_gpu ? column_sum_count : 0, 1) * max_small_bytes);
  EXPECT_GE(first_large->kernel.GetTileCount(), options.machine.min_tile_count);
}

}  // namespace
}  // namespace shapejit::test
