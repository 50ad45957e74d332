#include "reference/interpreter.h"

#include <gtest/gtest.h>

#include <string>

#include "shapejit/module.h"

namespace shapejit::reference {
namespace {

constexpr const char* kComputations = R"(HloModule m
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }
add_bf16 { a = bf16[] parameter(0)  b = bf16[] parameter(1)  ROOT r = bf16[] add(a, b) }
ge { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = pred[] compare(a, b), direction=GE }
digits {
  a = f32[] parameter(0)  b = f32[] parameter(1)  ten = f32[] constant(10)
  shifted = f32[] multiply(a, ten)  ROOT r = f32[] call(shifted, b), to_apply=add
}
argmax {
  a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
  keep = pred[] compare(a, b), direction=GE
  value = f32[] select(keep, a, b)  index = s32[] select(keep, i, j)
  ROOT r = (f32[], s32[]) tuple(value, index)
}
)";

// The last instruction of `body` must return the constants in `expected`, which were computed without the interpreter.
struct InterpreterCase {
  const char* name;
  const char* body;
  std::vector<const char*> expected;
};

#define X23 "x = f32[2,3] constant({{1,2,3},{4,5,6}}) zero = f32[] constant(0) "
#define X5 "x = f32[5] constant({1,2,3,4,5}) zero = f32[] constant(0) "
#define S8 "a = s8[4] constant({7,-128,-7,-7}) b = s8[4] constant({0,-1,2,8}) "

// clang-format off
const InterpreterCase kCases[] = {
  {"IntegerDivisionNeverTraps", S8 "r = s8[4] divide(a, b)", {"s8[4] constant({-1,-128,-3,0})"}},
  {"IntegerRemainder", S8 "r = s8[4] remainder(a, b)", {"s8[4] constant({7,0,-1,-7})"}},
  {"IntegersWrap", S8 "r = s8[4] add(a, b)", {"s8[4] constant({7,127,-5,1})"}},
  {"ShiftLeft", S8 "r = s8[4] shift-left(a, b)", {"s8[4] constant({7,0,-28,0})"}},
  {"ShiftRightLogical", S8 "r = s8[4] shift-right-logical(a, b)", {"s8[4] constant({7,0,62,0})"}},
  {"ShiftRightArithmetic", S8 "r = s8[4] shift-right-arithmetic(a, b)", {"s8[4] constant({7,-1,-2,-1})"}},
  {"CountsBitsOfItsOwnWidth", S8 "r = s8[4] count-leading-zeros(b)", {"s8[4] constant({8,0,6,4})"}},
  {"FloatToIntegerSaturates", "x = f32[4] constant({nan,-1e30,1e30,-2.9}) r = s64[4] convert(x)",
   {"s64[4] constant({0,-9223372036854775808,9223372036854775807,-2})"}},
  // 2^24 + 2^16 + 1 is just past a tie in bf16, and f32 would round it onto the tie.
  {"ConvertRoundsOnce", "x = s32[] constant(16842753) r = bf16[] convert(x)", {"bf16[] constant(16908288)"}},
  {"MaximumKeepsNan", "a = f32[2] constant({nan,1}) b = f32[2] constant({1,nan}) r = f32[2] maximum(a, b)",
   {"f32[2] constant({nan,nan})"}},
  {"ClampTakesScalarBounds", X5 "top = f32[] constant(3) r = f32[5] clamp(zero, x, top)",
   {"f32[5] constant({1,2,3,3,3})"}},
  {"TotalOrder", "a = f32[2] constant({-0,inf}) b = f32[2] constant({0,nan}) "
   "r = pred[2] compare(a, b), direction=LT, type=TOTALORDER", {"pred[2] constant({true,true})"}},
  {"ReducePrecision", "x = f32[4] constant({1.25,1.75,1e6,1e-6}) "
   "r = f32[4] reduce-precision(x), exponent_bits=5, mantissa_bits=1", {"f32[4] constant({1,2,inf,0})"}},
  {"Transpose", X23 "r = f32[3,2]{0,1} transpose(x), dimensions={1,0}", {"f32[3,2] constant({{1,4},{2,5},{3,6}})"}},
  {"Reverse", X23 "r = f32[2,3] reverse(x), dimensions={1}", {"f32[2,3] constant({{3,2,1},{6,5,4}})"}},
  {"BitcastSeesLayouts", X23 "y = f32[2,3]{0,1} copy(x) r = f32[6] bitcast(y)", {"f32[6] constant({1,4,2,5,3,6})"}},
  {"PadInsideAndNegative", X5 "r = f32[8] pad(x, zero), padding=-2_1_1", {"f32[8] constant({2,0,3,0,4,0,5,0})"}},
  {"SliceAndConcatenate", X5 "odd = f32[2] slice(x), slice={[1:5:2]} r = f32[7] concatenate(odd, x), dimensions={0}",
   {"f32[7] constant({2,4,1,2,3,4,5})"}},
  {"DynamicSliceClamps", X5 "i = u64[] constant(18446744073709551615) "
   "r = f32[2] dynamic-slice(x, i), dynamic_slice_sizes={2}", {"f32[2] constant({4,5})"}},
  {"DynamicUpdateSliceClamps", X5 "i = s32[] constant(-4) u = f32[2] constant({8,9}) "
   "r = f32[5] dynamic-update-slice(x, u, i)", {"f32[5] constant({8,9,3,4,5})"}},
  {"GatherColumns", X23 "i = s32[2] constant({9,0}) r = f32[2,2] gather(x, i), offset_dims={0}, "
   "collapsed_slice_dims={1}, start_index_map={1}, index_vector_dim=1, slice_sizes={2,1}",
   {"f32[2,2] constant({{3,1},{6,4}})"}},
  {"ReduceIsRowMajorAfterInit", X23 "seven = f32[] constant(7) "
   "r = f32[] reduce(x, seven), dimensions={1,0}, to_apply=digits", {"f32[] constant(7123456)"}},
  {"EmptyReduceIsInit", "x = f32[0,2] constant({}) seven = f32[] constant(7) "
   "r = f32[2] reduce(x, seven), dimensions={0}, to_apply=add", {"f32[2] constant({7,7})"}},
  {"Bf16AccumulatesWide", "one = bf16[] constant(1) x = bf16[1023] broadcast(one), dimensions={} "
   "r = bf16[] reduce(x, one), dimensions={0}, to_apply=add_bf16", {"bf16[] constant(1024)"}},
  {"VariadicReduce", "x = f32[4] constant({1,8,8,2}) i = s32[4] iota(), iota_dimension=0 low = f32[] constant(-inf) "
   "none = s32[] constant(-1) r = (f32[], s32[]) reduce(x, i, low, none), dimensions={0}, to_apply=argmax",
   {"f32[] constant(8)", "s32[] constant(1)"}},
  {"WindowSkipsPadding", X5 "r = f32[3] reduce-window(x, zero), window={size=3 stride=2 pad=1_1}, to_apply=digits",
   {"f32[3] constant({12,234,45})"}},
  {"WindowSkipsHoles", X5
   "r = f32[3] reduce-window(x, zero), window={size=3 lhs_dilate=2 rhs_dilate=3}, to_apply=digits",
   {"f32[3] constant({14,3,25})"}},
  {"SelectAndScatterSelectsTheFirstOfTies", "x = f32[4] constant({1,5,5,2}) s = f32[3] constant({10,20,40}) "
   "one = f32[] constant(1) r = f32[4] select-and-scatter(x, s, one), window={size=2}, select=ge, scatter=add",
   {"f32[4] constant({1,31,41,1})"}},
  {"BatchNormDoesNotCancel", "x = f32[2,1] constant({{9999},{10001}}) s = f32[1] constant({2}) "
   "o = f32[1] constant({5}) "
   "r = (f32[2,1], f32[1], f32[1]) batch-norm-training(x, s, o), epsilon=3, feature_index=1",
   {"f32[2,1] constant({{4},{6}})", "f32[1] constant({10000})", "f32[1] constant({1})"}},
  {"BatchNormGrad", "x = f32[2,1] constant({{1},{3}}) two = f32[1] constant({2}) v = f32[1] constant({1}) "
   "g = f32[2,1] constant({{0},{8}}) "
   "r = (f32[2,1], f32[1], f32[1]) batch-norm-grad(x, two, two, v, g), epsilon=3, feature_index=1",
   {"f32[2,1] constant({{-3},{3}})", "f32[1] constant({4})", "f32[1] constant({8})"}},
};
// clang-format on

std::vector<Literal> EvaluateBody(const std::string& body) {
  return Evaluate(Module::Parse(kComputations + ("ENTRY e { " + body + " }")).ir(), {});
}

class InterpreterTest : public ::testing::TestWithParam<InterpreterCase> {};

TEST_P(InterpreterTest, ReturnsTheExpectedValues) {
  const std::vector<Literal> results = EvaluateBody(GetParam().body);
  ASSERT_EQ(results.size(), GetParam().expected.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Literal expected = EvaluateBody(std::string("r = ") + GetParam().expected[i])[0];
    EXPECT_TRUE(results[i] == expected) << results[i].ToString() << " is not " << expected.ToString();
  }
}

INSTANTIATE_TEST_SUITE_P(, InterpreterTest, ::testing::ValuesIn(kCases),
                         [](const auto& case_info) { return case_info.param.name; });

}  // namespace
}  // namespace shapejit::reference
