#include "ir/limits.h"

#include <fmt/core.h>

#include "ir/module.h"
#include "tests/ir/matchers.h"

namespace shapejit::test {
namespace {

auto ExceedsLimit(const std::string& cause) { return FailsToParse(cause, ErrorCode::kResourceExhausted); }

std::string RepeatText(const std::string& text, std::int64_t count) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

// Each computation calls the one before it `calls` times.
std::string MakeNestedCalls(int depth, int calls) {
  std::string text = "f0 { x = f32[] parameter(0) }\n";
  for (int i = 1; i <= depth; ++i) {
    text += fmt::format("{}f{} {{ x = f32[] parameter(0)", i == depth ? "ENTRY " : "", i);
    for (int c = 0; c < calls; ++c) text += fmt::format(" y{} = f32[] call(x), to_apply=f{}", c, i - 1);
    text += " }\n";
  }
  return text;
}

TEST(LimitsTest, Rank) {
  const auto make_module = [](int rank) {
    return MakeEntry("x = f32[1" + RepeatText(",1", rank - 1) + "] parameter(0)");
  };
  EXPECT_NO_THROW(Module::Parse(make_module(ir::kMaxRank)));
  EXPECT_THAT(make_module(ir::kMaxRank + 1), ExceedsLimit("rank 33"));
}

TEST(LimitsTest, Tuples) {
  const auto make_nested_tuple = [](int depth) {
    return MakeEntry("x = " + RepeatText("(", depth) + RepeatText(")", depth) + " parameter(0)");
  };
  EXPECT_NO_THROW(Module::Parse(make_nested_tuple(ir::kMaxTupleDepth)));
  EXPECT_THAT(make_nested_tuple(ir::kMaxTupleDepth + 1), ExceedsLimit("tuples nest deeper"));
  EXPECT_THAT(make_nested_tuple(1'000'000), ExceedsLimit("tuples nest deeper"));
  EXPECT_THAT(MakeEntry("t = (()" + RepeatText(", ()", 50'000) + ") parameter(0) u = () tuple(t" +
                        RepeatText(", t", 50'000) + ")"),
              ExceedsLimit("a tuple has more elements"));
}

TEST(LimitsTest, NestedText) {
  const auto nest_operands = [](int depth) {
    return MakeEntry("x = f32[] parameter(0) y = " + RepeatText("abs(", depth) + "x" + RepeatText(")", depth));
  };
  EXPECT_NO_THROW(Module::Parse(nest_operands(ir::kMaxTextNestingDepth)));
  EXPECT_THAT(nest_operands(ir::kMaxTextNestingDepth + 1), ExceedsLimit("instructions nest deeper"));
  EXPECT_THAT(nest_operands(1'000'000), ExceedsLimit("instructions nest deeper"));
  EXPECT_THAT(MakeEntry(RepeatText("y = call(), to_apply={", 1'000'000)), ExceedsLimit("instructions nest deeper"));
}

TEST(LimitsTest, Calls) {
  EXPECT_NO_THROW(Module::Parse(MakeNestedCalls(ir::kMaxCallDepth, 1)));
  EXPECT_THAT(MakeNestedCalls(ir::kMaxCallDepth + 1, 1), ExceedsLimit("calls nest deeper"));
  EXPECT_THAT(MakeNestedCalls(60, 2), ExceedsLimit("with its calls inlined"));
}

TEST(LimitsTest, SizesDoNotOverflow) {
  EXPECT_THAT(MakeEntry("x = f32[4294967296,4294967296] parameter(0)"), ExceedsLimit("too large"));
  EXPECT_THAT(MakeEntry("x = f32[0,4294967296,4294967296] parameter(0)"), ExceedsLimit("too large"));
  const auto make_module = [](const std::string& op) {
    return "f { a = f32[] parameter(0) b = f32[] parameter(1) }" +
           MakeEntry("x = f32[1000000,2] parameter(0) z = f32[] parameter(1) y = f32[] " + op);
  };
  for (const std::string window : {"size=1x1 pad=9223372036854775807_1x0_0", "size=1x1 lhs_dilate=100000000000000x1",
                                   "size=100000000000000x1 rhs_dilate=100000000000000x1", "size=4294967296x4294967296",
                                   "size=1x1 stride=9223372036854775807x1"}) {
    EXPECT_THAT(make_module("reduce-window(x, z), to_apply=f, window={" + window + "}"), ExceedsLimit("too large"))
        << window;
  }
  for (const char* op :
       {"pad(x, z), padding=0_0_100000000000000x0_0_0", "pad(x, z), padding=-9223372036854775808_-1x0_0",
        "slice(x), slice={[0:2:9223372036854775807], [0:1]}"}) {
    EXPECT_THAT(make_module(op), ExceedsLimit("too large")) << op;
  }
}

TEST(LimitsTest, Allocation) {
  EXPECT_THAT(MakeEntry("c = f64[100000000000000] constant({1})"), FailsToParse("has 1 value"));
  EXPECT_THAT([] { Literal(Shape(Type::kF64, {ir::kMaxElements})); },
              ThrowsError("past the limit", ErrorCode::kResourceExhausted));
}

TEST(LimitsTest, ALongChainIsWithinTheLimits) {
  std::string body = "x0 = f32[8] parameter(0)\n";
  for (int i = 1; i < 100'000; ++i) body += fmt::format("x{} = f32[8] add(x{}, x0)\n", i, i - 1);
  const Module module = Module::Parse(Module::Parse(MakeEntry(body)).ToString());
  EXPECT_EQ(module.ir().computations[0].root, 99'999);
}

}  // namespace
}  // namespace shapejit::test
