#include <regex>

#include "ir/module.h"
#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

// As the printer writes it, with every attribute.
const std::string kEveryAttribute = R"(HloModule all, entry_computation_layout={(f32[4,6]{0,1}, s32[4,1])->(f32[4], ())}

sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT r = f32[] add(a, b)
}

ge {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT r = pred[] compare(a, b), direction=GE, type=TOTALORDER
}

step {
  a = f32[4] parameter(0)
  b = f32[4] parameter(1)
  w = pred[4] compare(a, b), direction=LT, order=WEAK
  ROOT r = f32[4] fma(a, b, a)
}

ENTRY main {
  x = f32[4,6] parameter(0)
  at = s32[4,1] parameter(1)
  zero = f32[] constant(0)
  i = s32[] constant(-1)
  c = f32[6] constant({0.1, -0, inf, -nan, nan(0x1), 1e-45})
  n = u8[2,3]{0,1} iota(), iota_dimension=1
  w = f32[3,5] reduce-window(x, zero), window={size=2x3 stride=2x2 pad=1_1x-1_4 lhs_dilate=1x2 rhs_dilate=1x2}, to_apply=sum
  p = f32[9,5] pad(x, zero), padding=1_1_1x0_-1_0
  x2 = f32[2,3] slice(x), slice={[1:3], [0:6:2]}
  s = f32[4,6] select-and-scatter(x, x2, zero), window={size=2x2 stride=2x2}, select=ge, scatter=sum
  d = f32[1,2] dynamic-slice(x, i, i), dynamic_slice_sizes={1,2}
  g = f32[4] gather(x, at), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,1}
  t = (f32[4,6], f32[6], f32[6]) batch-norm-training(x, c, c), epsilon=1e-05, feature_index=1
  m = f32[6] get-tuple-element(t), index=1
  q = f32[6] reduce-precision(m), exponent_bits=5, mantissa_bits=10
  f = f32[] fusion(zero, zero), kind=kLoop, calls=sum
  u = f32[4] scan(x, g), dimensions={1}, num_carries=1, is_reverse=true, to_apply=step
  e = () tuple()
  ROOT y = (f32[4], ()) tuple(g, e)
  r = f32[4] reduce(x, zero), dimensions={1}, to_apply=sum
}
)";

std::string ReplaceMatches(const std::string& text, const std::string& pattern, const std::string& replacement) {
  return std::regex_replace(text, std::regex(pattern), replacement);
}

Literal ParseConstant(const std::string& shape, const std::string& value) {
  return Module::Parse(MakeEntry("c = " + shape + " constant(" + value + ")"))
      .ir()
      .computations[0]
      .instructions[0]
      .literal;
}

TEST(ParserTest, RoundTripsEveryAttribute) { EXPECT_EQ(Module::Parse(kEveryAttribute).ToString(), kEveryAttribute); }

TEST(ParserTest, SpacingAndEncodingDoNotMatter) {
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char c : kEveryAttribute) {
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  for (const std::string& text : {
           "\xEF\xBB\xBF" + ReplaceMatches(kEveryAttribute, "\n", " // note\r\n"),
           ReplaceMatches(kEveryAttribute, "\\s+", " "),
           ReplaceMatches(kEveryAttribute, " ", "\xC2\xA0\t"),
           ReplaceMatches(kEveryAttribute, "([\\[\\](){},=:])", "\n$1/* ) */"),
           ReplaceMatches(kEveryAttribute, "([1-9])x", "$1 x "),
           little_endian,
           big_endian,
       }) {
    EXPECT_EQ(Module::Parse(text).ToString(), kEveryAttribute);
  }
}

TEST(ParserTest, ReadsADump) {
  const Module module = Module::Parse(R"(
      HloModule jit_f, is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) },
          entry_computation_layout={(f32[2,3]{0,1:T(8,128)S(1)}, (s8[]{:T(256)}, pred[1]{0}))->f32[2,3]{0,1}}
      ENTRY %main.3 (x.1: f32[2,3], t: (s8[], /*index=1*/pred[1])) -> f32[2,3] {
        %t = (s8[], pred[1]{0}) parameter(1), sharding={{replicated}, {devices=[2]<=[2]}}
        %ROOT = f32[2,3]{1,0} parameter(0), metadata={op_name="a } \" /* b"}, frontend_attributes={k="#m<[{}]>"}
        ROOT %y = f32[2,3]{1,0} negate(f32[2,3]{1,0} %ROOT), backend_config={"n":["2"]}, control-predecessors={%t}
      }, execution_thread="main")");
  const Shape columns(Type::kF32, {2, 3}, {0, 1});
  EXPECT_EQ(module.ParameterShapes(), (std::vector{columns, Shape(Type::kS8, {}), Shape(Type::kPred, {1})}));
  EXPECT_EQ(module.ResultShapes(), std::vector{columns});
  EXPECT_EQ(Module::Parse(module.ToString()).ToString(), module.ToString());
}

TEST(ParserTest, ConstantsAreExactAndRowMajor) {
  EXPECT_EQ(ParseConstant("s64[]", "9007199254740993").GetBits({}), 9007199254740993U);
  EXPECT_EQ(ParseConstant("u64[]", "18446744073709551615").GetBits({}), ~std::uint64_t{0});
  EXPECT_EQ(ParseConstant("s8[]", "-128").Get({}), -128);
  EXPECT_EQ(ParseConstant("f32[]", "+2.5E+1").Get({}), 25);
  EXPECT_EQ(ParseConstant("f32[]", "-1e-400").GetBits({}), 0x80000000U);
  EXPECT_EQ(ParseConstant("bf16[]", "-nan(0x3)").GetBits({}), 0xff83U);
  EXPECT_EQ(ParseConstant("pred[3]", "{true, 0, 1}").ToDoubles(), (std::vector<double>{1, 0, 1}));
  EXPECT_EQ(ParseConstant("s32[2,2]{0,1}", "{ {1, 2}, {3, 4} }").Elements<int>()[1], 2);
  EXPECT_EQ(ParseConstant("f32[2,0]", "{ {}, {} }").shape().dims(), (Dims{2, 0}));
}

TEST(ParserTest, EveryHalfValuePrintsAndReadsBack) {
  for (const Type type : {Type::kF16, Type::kBF16}) {
    ir::Module module = Module::Parse(MakeEntry("c = f16[1] constant({0})")).ir();
    ir::Instruction& constant = module.computations[0].instructions[0];
    module.result_shape = constant.shape = Shape(type, {1 << 16});
    constant.literal = Literal(constant.shape);
    for (int bits = 0; bits < 1 << 16; ++bits) constant.literal.SetBits({bits}, bits);
    const Module reparsed = Module::Parse(Module(std::make_shared<ir::Module>(module)).ToString());
    EXPECT_TRUE(reparsed.ir().computations[0].instructions[0].literal == constant.literal);
  }
}

TEST(ParserTest, AConstantTupleBecomesATupleOfConstants) {
  const Module module = Module::Parse(MakeEntry("t = (s32[], (f32[2])) constant((7, ({1, 2})))"));
  EXPECT_EQ(module.ResultShapes().size(), 2U);
  EXPECT_EQ(module.ir().computations[0].instructions[1].literal.ToString(), "f32[2] {1, 2}");
  EXPECT_EQ(Module::Parse(module.ToString()).ToString(), module.ToString());
}

TEST(ParserTest, ErrorsHaveTheLocationAndTheCause) {
  const std::string x = "x = f32[2] parameter(0)\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "m.hlo:1:1: the module has no computation"},
      {MakeEntry(""), "has no instructions"},
      {MakeEntry(x + "  y = f32[2] add(x, w)"), "m.hlo:3:21: no earlier instruction of this computation is named 'w'"},
      {MakeEntry(x + "ROOT y = f32[3] abs(x)"), "m.hlo:3:6: abs: the result is f32[2], but 'y' is declared as f32[3]"},
      {MakeEntry(x + "y = f32[2] abs(y)"), "its own operand"},
      {MakeEntry(x + "x = f32[2] abs(x)"), "two instructions are named 'x'"},
      {MakeEntry(x + "y = f32[2] abs(f32[3] x)"), "is written as f32[3]"},
      {MakeEntry(x + "y = f32[2] abs(x), dimensions={0}"), "abs has no attribute 'dimensions'"},
      {MakeEntry(x + "y = f32[2] reverse(x)"), "dimensions is missing"},
      {MakeEntry(x + "y = f32[2] reverse(x), dimensions={}, dimensions={}"), "given twice"},
      {MakeEntry(x + "y = pred[2] compare(x, x), direction=LT, type=SIGNED"), "cannot have the type 'SIGNED'"},
      {MakeEntry(x + "y = f32[2] call(x), to_apply=main"), "no earlier computation is named 'main'"},
      {MakeEntry(x + "ROOT y = f32[2] abs(x) ROOT z = f32[2] abs(x)"), "a second instruction is marked ROOT"},
      {MakeEntry(x + "y = f32[2] parameter(2)"), "has no parameter 1"},
      {MakeEntry(x + "y = f32[2] parameter(0)"), "two parameters with the number 0"},
      {MakeEntry("x = f32[] parameter(-1)"), "must be at least 0"},
      {MakeEntry("x = f32[2,2]{1,1} parameter(0)"), "not a permutation"},
      {MakeEntry("x = f32[99999999999999999999] parameter(0)"), "does not fit in 64 bits"},
      {MakeEntry("c = f32[9] constant({...})"), "elided"},
      {MakeEntry("c = f32[3] constant({1, 2})"), "has 2 values along dimension 0"},
      {MakeEntry("c = u8[] constant(-1)"), "out of range for u8"},
      {MakeEntry("c = f16[] constant(1e5)"), "out of range for f16"},
      {MakeEntry("c = s32[] constant(1.5)"), "not a value of type s32"},
      {MakeEntry(x + "/* y"), "m.hlo:3:1: this block comment is never closed"},
      {MakeEntry(x + "\x1b"), "found '\\x1b'"},
      {MakeEntry(x) + "ENTRY other {" + x + "}", "a second computation is marked ENTRY"},
      {"main {" + x + "}" + MakeEntry(x), "two computations are named 'main'"},
      {"ENTRY main (x: f32[3]) -> f32[2] {" + x + "}", "the signature gives a parameter as f32[3]"},
      {"HloModule m, entry_computation_layout={()->f32[2]}" + MakeEntry(x), "has 0 parameters"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(text, FailsToParse(cause)) << text;
}

TEST(ParserTest, RejectsEveryTruncation) {
  for (std::size_t size = 0; size <= kEveryAttribute.rfind('}'); ++size) {
    EXPECT_THROW(Module::Parse(kEveryAttribute.substr(0, size)), Error) << size;
  }
}

TEST(ParserTest, NamesEachUnsupportedFeature) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {MakeEntry("y = f32[2] sort(x)"), "'sort' is not supported"},
      {MakeEntry("y = f32[2] exp(x)"), "HLO spells it 'exponential'"},
      {MakeEntry("y = f32[2] op-of-the-future(x)"), "m.hlo:2:12: the op 'op-of-the-future' is not supported"},
      {MakeEntry("y = tuple(f32[] dot-general(x))"), "'dot-general' is not supported"},
      {MakeEntry("y = shuffle(x)"), "'shuffle' is not supported"},
      {MakeEntry("y = f128[2] parameter(0)"), "type 'f128' is not supported"},
      {MakeEntry("y = float32[2] parameter(0)"), "HLO spells it 'f32'"},
      {MakeEntry("y = c64[2] parameter(0)"), "complex type c64"},
      {MakeEntry("y = c64[2]{0} fft(x)"), "neither is the op 'fft'"},
      {MakeEntry("y = f8e4m3fn[2] parameter(0)"), "f8e4m3fn"},
      {MakeEntry("y = f32[<=2] parameter(0)"), "dynamic dimensions"},
      {MakeEntry("x = f32[2,2]{1,0:T(2,2)} parameter(0) y = f32[4] bitcast(x)"), "tiled layouts"},
      {"module @jit_f {}", "as_text(dialect=\"hlo\")"},
      {"#loc1 = loc(\"x\")\nmodule @jit_f {}", "StableHLO"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(text, FailsToParse(cause, ErrorCode::kUnsupported)) << text;
}

TEST(ParserTest, ReportsThePythonLineOfAnUnsupportedOp) {
  EXPECT_THAT(MakeEntry(R"(y = f32[] dot(x, x), metadata={source_file="net.py" source_line=12})"),
              FailsToParse("(made at net.py:12)", ErrorCode::kUnsupported));
  EXPECT_THAT(R"(HloModule m, entry_computation_layout={()->c64[]}
      FileNames 1 "a.py" 2 "b.py"
      FunctionNames 1 "f"
      FileLocations 1 {file_name_id=1 line=3} 2 {file_name_id=2 end_line=9 line=8}
      StackFrames 1 {file_location_id=2 parent_frame_id=1}
      ENTRY main () -> c64[] { y = c64[] constant((0, 1)), metadata={op_name="f" stack_frame_id=1} })",
              FailsToParse("(made at b.py:8)", ErrorCode::kUnsupported));
}

TEST(ParserTest, FindsThePythonLineAtTheCallOfANestedJit) {
  EXPECT_THAT(
      "inner {\n  y = f32[] dot(x, x)\n}\n"
      "%outer {\n  y = f32[] call(), to_apply=%inner\n}\n"
      "ENTRY main {\n"
      "  a = f32[] call(), to_apply=outer.1, metadata={source_file=\"a.py\" source_line=1}\n"
      "  b = f32[] call(), to_apply=outer, metadata={source_file=\"b.py\" source_line=2}\n}",
      FailsToParse("(made at b.py:2)", ErrorCode::kUnsupported));
}

TEST(ParserTest, LoadReportsTheIoError) {
  EXPECT_THAT([] { Module::Load(::testing::TempDir() + "absent/m.hlo"); }, ThrowsError("No such file", ErrorCode::kIo));
  EXPECT_THAT([] { Module::Load(::testing::TempDir()); }, ThrowsError("Is a directory", ErrorCode::kIo));
}

}  // namespace
}  // namespace shapejit::test
