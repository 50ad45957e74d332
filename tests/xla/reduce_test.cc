#include <fmt/core.h>
#include <fmt/ranges.h>

#include <utility>

#include "ir/dims.h"
#include "tests/support/harness.h"
#include "tests/xla/arrays.h"

namespace shapejit::test {
namespace {

class ReduceTest : public TargetTest {};
SHAPEJIT_TEST_ON(ReduceTest, GetAllTargets());

// The copy makes the reduce's layout an inner one. Without it, that layout is the caller's.
Module MakeSumOverDimensionOne(const Dims& input_layout, const Dims& sum_layout, bool has_copy) {
  return Module::Parse(fmt::format(R"(
      HloModule layouts
      plus {{
        p = f32[] parameter(0)
        q = f32[] parameter(1)
        ROOT r = f32[] add(p, q)
      }}
      ENTRY main {{
        parameter = f32[2,2,2,3]{{{}}} parameter(0)
        zero = f32[] constant(0)
        reduce = f32[2,2,3]{{{}}} reduce(parameter, zero), dimensions={{1}}, to_apply=plus
        {}
      }})",
                                   fmt::join(input_layout, ","), fmt::join(sum_layout, ","),
                                   has_copy ? "ROOT copy = f32[2,2,3]{2,1,0} copy(reduce)" : ""));
}

TEST_P(ReduceTest, AnyOperandAndResultLayout) {
  const std::vector<std::pair<Dims, Dims>> layouts = {
      {{3, 2, 1, 0}, {0, 1, 2}}, {{3, 2, 1, 0}, {0, 2, 1}}, {{3, 2, 1, 0}, {1, 2, 0}},
      {{3, 2, 1, 0}, {1, 0, 2}}, {{3, 2, 1, 0}, {2, 0, 1}}, {{3, 2, 1, 0}, {2, 1, 0}},
      {{3, 1, 2, 0}, {1, 2, 0}}, {{1, 2, 3, 0}, {1, 0, 2}}, {{0, 2, 1, 3}, {2, 0, 1}},
  };
  const Literal input =
      MakeF32({2, 2, 2, 3}, {-0.246092796, -0.179497838, -0.161181688, -0.151643038, -0.240213156, -0.198156,
                             -0.14222312,  -0.162200093, -0.193907976, -0.239411,    -0.198166847, -0.172471642,
                             -0.22965157,  -0.218723893, -0.129257083, -0.188762426, -0.16123569,  -0.181166649,
                             -0.241772294, -0.245131493, -0.160247207, -0.179881215, -0.23383224,  -0.121976733});
  const Literal expected = TabulateArray(Shape(Type::kF32, {2, 2, 3}), [&](const Dims& index) {
    return input.Get({index[0], 0, index[1], index[2]}) + input.Get({index[0], 1, index[1], index[2]});
  });
  for (const auto& [input_layout, sum_layout] : layouts) {
    for (const bool has_copy : {true, false}) {
      const Module module = MakeSumOverDimensionOne(input_layout, sum_layout, has_copy);
      EXPECT_TRUE(Produces(module, options(), {input.Relayout(input_layout)}, {expected})) << module.ToString();
    }
  }
}

}  // namespace
}  // namespace shapejit::test
