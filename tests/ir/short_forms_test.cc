// The spellings that XLA's parser takes besides the one that shapejit prints, and attributes that state requirements.
#include "ir/module.h"
#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

// The printed module without its names, which differ between spellings.
std::string PrintWithoutNames(const std::string& text) {
  ir::Module module = Module::Parse(text).ir();
  module.name = "m";
  for (ir::Computation& computation : module.computations) {
    computation.name = "c";
    for (ir::Instruction& instruction : computation.instructions) instruction.name = "i";
  }
  return Module(std::make_shared<ir::Module>(module)).ToString();
}

std::string AppendToMatrix(const std::string& body) { return MakeEntry("x = f32[2,3] parameter(0) " + body); }

TEST(ShortFormsTest, InstructionsEqualTheirLongForms) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y: = negate(x)", "y = f32[2,3] negate(x)"},
      {"y = add(x, x,)", "y = f32[2,3] add(x, x)"},
      {"y = compare(x, x), direction=LT, order=PARTIAL", "y = pred[2,3] compare(x, x), direction=LT, type=FLOAT"},
      {"y = compare(x, x), direction=LT, order=TOTAL", "y = pred[2,3] compare(x, x), direction=LT, type=TOTALORDER"},
      {"i = s32[] constant(1) y = compare(i, i), direction=LT, order=WEAK",
       "i = s32[] constant(1) y = pred[] compare(i, i), direction=LT"},
      {"y = broadcast(x), dimensions={5}", "y = f32[5,2,3] broadcast(x), dimensions={1,2}"},
      {"t = transpose(x), dimensions={1,0} y = abs(t)",
       "t = f32[3,2]{0,1} transpose(x), dimensions={1,0} y = f32[3,2]{0,1} abs(t)"},
      {"y = add(abs(x), f32[2,3] negate(x))", "a = f32[2,3] abs(x) n = f32[2,3] negate(x) y = f32[2,3] add(a, n)"},
      {"t = tuple(x, (f32[2,3]) tuple(x)) y = abs(f32[2,3] %t#1#0)",
       "u = tuple(x) t = tuple(x, u) a = get-tuple-element(t), index=1 b = get-tuple-element(a), index=0 y = abs(b)"},
      {"y = f32[6] reshape(x), inferred_dimension=0", "y = f32[6] reshape(x)"},
      {R"(y = abs(x), backend_config='{"a\'', metadata={op_name='}'})", "y = abs(x)"},
      {"y = s32[2,2] constant({{1 2} {3, 4,},})", "y = s32[2,2] constant({{1, 2}, {3, 4}})"},
      {"y = s32[1] constant(7)", "y = s32[1] constant({7})"},
  };
  for (const auto& [short_form, long_form] : cases) {
    EXPECT_EQ(PrintWithoutNames(AppendToMatrix(short_form)), PrintWithoutNames(AppendToMatrix(long_form)));
  }
}

TEST(ShortFormsTest, ModulesEqualTheirLongForms) {
  const std::string body = "{ a = f32[] parameter(0) b = f32[] parameter(1) r = f32[] add(a, b) }";
  for (const std::string& text :
       {"HloModule m: ENTRY main: " + body, "HloModule m main " + body, "main " + body, "main () -> f32[] " + body,
        std::string("f32[] add(f32[] a, f32[] b)"), std::string("ROOT %r = add(f32[] %a, f32[] %b)")}) {
    EXPECT_EQ(PrintWithoutNames(text), PrintWithoutNames("HloModule m ENTRY main " + body)) << text;
  }
  const std::string reduce = "a = f32[] constant(0) y = reduce(x, a), dimensions={0}, to_apply=";
  EXPECT_EQ(PrintWithoutNames(AppendToMatrix(reduce + body + " z = abs(y)")),
            PrintWithoutNames("sum " + body + AppendToMatrix(reduce + "sum z = abs(y)")));
  EXPECT_EQ(Module::Parse("sum " + body + " last { x = s8[] parameter(0) }").ResultShapes()[0].type(), Type::kS8);
}

TEST(ShortFormsTest, NamesTheCauseOfAnError) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y = reshape(x)", "reshape: the result's shape cannot be inferred"},
      {"y = f32 abs(x)", "expected '[' after the element type"},
      {"y = abs(x#0)", "takes a tuple"},
      {"t = tuple(x) y = abs(t#1)", "there is no element 1"},
      {"y = abs(reverse(x))", "the attribute dimensions is missing"},
      {"y = call(), to_apply={ r = abs(x) }", "no earlier instruction of this computation is named 'x'"},
      {"y = compare(x, x), direction=LT, order=FULL", "PARTIAL, TOTAL or WEAK"},
      {"y = compare(x, x), direction=LT, order=WEAK, type=FLOAT", "type or order, not both"},
  };
  for (const auto& [body, cause] : cases) EXPECT_THAT(AppendToMatrix(body), FailsToParse(cause)) << body;
  EXPECT_THAT("HloModule m, entry_computation_layout={(f32[2])->f32[]} sum { a = f32[] parameter(0) }",
              FailsToParse("no computation is marked ENTRY"));
  EXPECT_THAT("x = f32[] parameter(0) y = abs(x)", FailsToParse("not in a computation"));
}

TEST(RequirementsTest, OnlyMustAliasIsUnsupported) {
  const auto make_module = [](const std::string& kind) {
    return "HloModule m, input_output_alias={ {0}: (0, {}), {1}: (0, {}, " + kind + ") }" +
           AppendToMatrix("y = tuple(x, x)");
  };
  EXPECT_NO_THROW(Module::Parse(make_module("may-alias")));
  EXPECT_THAT(make_module("must-alias"),
              FailsToParse("must-alias of output {1} and parameter 0", ErrorCode::kUnsupported));
}

TEST(RequirementsTest, ResultAccuracyMustBeWithinTheGuarantee) {
  for (const std::string request :
       {"exponential(x), result_accuracy={mode=highest}", "log(x), result_accuracy={tolerance={atol=0,rtol=0,ulps=4}}",
        "log(x), result_accuracy={tolerance={atol=0,rtol=5e-07,ulps=0}}",
        "sine(x), result_accuracy={tolerance={atol=5e-07}}", "sqrt(x), result_accuracy={tolerance={ulps=1}}"}) {
    EXPECT_NO_THROW(Module::Parse(AppendToMatrix("y = " + request))) << request;
  }
  for (const std::string tolerance : {"ulps=3", "rtol=4e-07", "atol=1"}) {
    EXPECT_THAT(AppendToMatrix("y = exponential(x), result_accuracy={tolerance={" + tolerance + "}}"),
                FailsToParse("exponential of f32 guarantees ulps=4", ErrorCode::kUnsupported));
  }
}

TEST(VerifyScanTest, NamesInvalidAndUnsupportedScans) {
  const auto make_scan = [](const std::string& attributes, const std::string& body) {
    return AppendToMatrix("z = f32[2] parameter(1) y = scan(x, z), " + attributes +
                          ", to_apply={ a = f32[2] parameter(0) c = f32[2] parameter(1) " + body + " }");
  };
  const std::string valid = "dimensions={1}, num_carries=1";
  EXPECT_EQ(Module::Parse(make_scan(valid, "r = tuple(a, c)")).ir().result_shape.ToString(), "(f32[2,3], f32[2])");
  EXPECT_THAT(make_scan("dimensions={1}, num_carries=2", ""), FailsToParse("takes at least one input"));
  EXPECT_THAT(make_scan("dimensions={2}, num_carries=1", ""), FailsToParse("has no dimension 2"));
  EXPECT_THAT(make_scan("dimensions={0}, num_carries=1", ""), FailsToParse("is given f32[3]"));
  EXPECT_THAT(make_scan(valid, "r = is-finite(c)"), FailsToParse("does not end with the shapes of the 1 init value"));
  for (const auto& [body, cause] : std::vector<std::pair<std::string, std::string>>{
           {"r = reverse(c), dimensions={0}", "'r', a reverse"},
           {"k = f32[2] constant({1, 2}) r = add(c, k)", "'k', a constant"},
           {"r = tuple(f32[] constant(0), c)", "must be arrays with equal dimensions"}}) {
    EXPECT_THAT(make_scan(valid, body), FailsToParse(cause, ErrorCode::kUnsupported)) << body;
  }
}

}  // namespace
}  // namespace shapejit::test
