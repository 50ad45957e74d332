#include "ir/module.h"
#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

// A module that ends with "y = `definition`".
std::string MakeModuleEndingWith(const std::string& definition) {
  return R"(
      sum { a = f32[] parameter(0) b = f32[] parameter(1) r = f32[] add(a, b) }
      ge { a = f32[] parameter(0) b = f32[] parameter(1) r = pred[] compare(a, b), direction=GE }
      both { a = f32[] parameter(0) b = s32[] parameter(1) c = f32[] parameter(2) d = s32[] parameter(3)
             r = (f32[], s32[]) tuple(c, b) }
      wide { a = f32[] parameter(0) b = f32[] parameter(1) v = f32[2] broadcast(a) r = f32[] add(a, b) }
      calls_wide { a = f32[] parameter(0) b = f32[] parameter(1) r = f32[] call(a, b), to_apply=wide }
      calls_sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] reshape(a) r = f32[] call(c, b), to_apply=sum }
      )" +
         MakeEntry(R"(
      x = f32[4,6] parameter(0) n = s32[4,6] parameter(1) v = f32[6] parameter(2) e = f32[0] parameter(3)
      z = f32[] parameter(4) i = s32[] parameter(5) p = pred[] parameter(6) at = s32[3,1] parameter(7)
      t = (f32[], s32[]) tuple(z, i)
      y = )" + definition);
}

std::string FormatGather(const std::string& offset, const std::string& map, const std::string& sizes) {
  return "gather(x, at), collapsed_slice_dims={0}, index_vector_dim=1, offset_dims={" + offset +
         "}, start_index_map={" + map + "}, slice_sizes={" + sizes + "}";
}

TEST(VerifyTest, InfersTheDeclaredShape) {
  const std::vector<std::string> definitions = {
      "u8[4,6,4] bitcast-convert(x)",
      "f32[6,4]{0,1} bitcast(x)",
      "f32[6,2,4] broadcast(x), dimensions={2,0}",
      "f32[12] concatenate(v, e, v), dimensions={0}",
      "f32[3] pad(e, z), padding=1_2_5",
      "f32[] pad(z, z)",
      "f32[0,2] slice(x), slice={[4:4], [1:6:4]}",
      "f32[4,6] dynamic-update-slice(x, x, i, i)",
      "f32[5,3] " + FormatGather("0", "0", "1,5"),
      "(f32[6], s32[6]) reduce(x, n, z, i), dimensions={0}, to_apply=both",
      "(f32[3,0], s32[3,0]) reduce-window(x, n, z, i), window={size=2x7}, to_apply=both",
      "f32[0] reduce-window(v, z), window={size=1 pad=-4_-4}, to_apply=sum",
      "f32[2] reduce-window(e, z), window={size=1 pad=1_1 lhs_dilate=3}, to_apply=calls_sum",
      "f32[] reduce-window(z, z), to_apply=sum",
      "(f32[4,6], f32[6], f32[6]) batch-norm-grad(x, v, v, v, x), epsilon=0, feature_index=1",
      "(f32[], s32[]) opt-barrier(t)",
      "f32[] call(z, z), to_apply=wide",
  };
  for (const std::string& definition : definitions)
    EXPECT_NO_THROW(Module::Parse(MakeModuleEndingWith(definition))) << definition;
}

TEST(VerifyTest, BroadcastsTheScalarsOfSelectAndClamp) {
  for (const char* definition : {"f32[4,6] select(p, x, x)", "f32[4,6] clamp(z, x, z)"}) {
    const Module module = Module::Parse(MakeModuleEndingWith(definition));
    const auto& instructions = module.ir().computations.back().instructions;
    for (const int operand : instructions.back().operands) EXPECT_EQ(instructions[operand].shape.dims(), (Dims{4, 6}));
    EXPECT_EQ(Module::Parse(module.ToString()).ToString(), module.ToString());
  }
}

TEST(VerifyTest, NamesTheInvalidOperandOrAttribute) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"add(x)", "takes 2 operands, but has 1"},
      {"add(x, v)", "the dimensions differ"},
      {"add(x, n)", "the element types differ"},
      {"add(t, t)", "takes arrays, not tuples"},
      {"sine(n)", "must be a float"},
      {"xor(x, x)", "must be pred or an integer"},
      {"select(x, x, x)", "must be pred"},
      {"clamp(v, x, z)", "the dimensions differ"},
      {"compare(n, n), direction=LT, type=TOTALORDER", "only floats have a total order"},
      {"reduce-precision(x), exponent_bits=0, mantissa_bits=1", "exponent_bits is 0"},
      {"iota(), iota_dimension=0", "has no dimension 0"},
      {"bitcast(x)", "has 4 bytes"},
      {"broadcast(x), dimensions={0}", "has 1 dimension"},
      {"concatenate(), dimensions={0}", "at least 1 operand"},
      {"concatenate(x, v), dimensions={0}", "the ranks differ"},
      {"dynamic-slice(x, i), dynamic_slice_sizes={1,1}", "one start index for each dimension"},
      {"dynamic-slice(x, i, z), dynamic_slice_sizes={1,1}", "must be an integer scalar"},
      {"dynamic-slice(x, i, i), dynamic_slice_sizes={1,7}", "has size 7 in dimension 1"},
      {"dynamic-update-slice(e, v, i)", "the update has size 6"},
      {FormatGather("1", "0", "2,6"), "its slice size must be 1"},
      {FormatGather("1", "0", "0,6"), "the slices are empty"},
      {FormatGather("1", "0,1", "1,6"), "each index vector has 1"},
      {FormatGather("2", "0", "1,6"), "dimensions of the result"},
      {"pad(v, i), padding=0_0", "the padding value must be f32[]"},
      {"pad(v, z), padding=-4_-3", "negative size -1"},
      {"reshape(x)", "has 1 element"},
      {"reverse(x), dimensions={1,1}", "repeats dimension 1"},
      {"slice(v), slice={[3:2]}", "ends before it starts"},
      {"slice(v), slice={[0:7]}", "ends at 7"},
      {"transpose(x), dimensions={0}", "not a permutation"},
      {"reduce(x), dimensions={0}, to_apply=sum", "an init value for each"},
      {"reduce(x, i), dimensions={0}, to_apply=sum", "the init value must be f32[]"},
      {"reduce(x, z), dimensions={-1}, to_apply=sum", "cannot be negative"},
      {"reduce(x, z), dimensions={0}, to_apply=ge", "'ge' returns pred[]"},
      {"reduce(x, z), dimensions={0}, to_apply=both", "'both' has 4 parameters"},
      {"reduce(n, x, i, z), dimensions={0}, to_apply=both", "parameter 0 of 'both' is f32[]"},
      {"reduce-window(v, z), window={size=2x2}, to_apply=sum",
       "the window has 2 dimensions, but operand 'v' is f32[6]"},
      {"reduce-window(v, z), window={size=2 stride=0}, to_apply=sum", "stride is 0"},
      {"reduce-window(v, z), window={stride=1}, to_apply=sum", "has no size"},
      {"select-and-scatter(v, v, z), window={size=2}, select=ge, scatter=sum", "must be f32[5]"},
      {"select-and-scatter(v, v, z), window={size=1}, select=sum, scatter=sum", "must return pred[]"},
      {"batch-norm-training(x, v, v), epsilon=0, feature_index=0", "must be f32[4]"},
      {"batch-norm-grad(x, v, v, v, v), epsilon=0, feature_index=1", "the gradient must be f32[4,6]"},
      {"get-tuple-element(t), index=2", "no element 2"},
      {"get-tuple-element(x), index=0", "takes a tuple"},
  };
  for (const auto& [op, cause] : cases) EXPECT_THAT(MakeModuleEndingWith("f32[] " + op), FailsToParse(cause)) << op;
}

TEST(VerifyTest, RejectsArraysInAReducer) {
  for (const std::string reducer : {"wide", "calls_wide"}) {
    EXPECT_THAT(MakeModuleEndingWith("f32[] reduce(v, z), dimensions={0}, to_apply=" + reducer),
                FailsToParse("'v', a broadcast of shape f32[2]", ErrorCode::kUnsupported));
  }
}

}  // namespace
}  // namespace shapejit::test
