#include "shapejit/executable.h"

#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "shapejit/check.h"
#include "shapejit/error.h"
#include "tests/support/harness.h"

namespace shapejit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The caller's buffers are column-major, whatever the instructions say.
Module MakeNegateModule() {
  return Module::Parse(R"(HloModule m, entry_computation_layout={(s32[2,3]{0,1})->s32[2,3]{0,1}}
    ENTRY e { x = s32[2,3] parameter(0)  ROOT y = s32[2,3] negate(x) })");
}

class ExecutableTest : public test::TargetTest {};
SHAPEJIT_TEST_ON(ExecutableTest, test::GetAllTargets());

TEST_P(ExecutableTest, TakesLiteralsInAnyLayoutAndReturnsTheDeclaredOne) {
  const std::vector<Literal> results =
      Compile(MakeNegateModule(), options()).Run({Literal::Of<int>({2, 3}, {1, 2, 3, 4, 5, 6})});
  const std::span<const int> elements = results.at(0).Elements<int>();
  EXPECT_THAT(std::vector(elements.begin(), elements.end()), ElementsAre(-1, -4, -2, -5, -3, -6));
}

TEST_P(ExecutableTest, RunsFromManyThreads) {
  const Executable executable = Compile(MakeNegateModule(), options());
  std::array<std::jthread, 4> threads;
  for (int seed = 0; std::jthread& thread : threads) {
    thread = std::jthread([executable, inputs = RandomInputs(executable.module(), seed++)] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(FindMismatch(executable.module(), inputs, executable.Run(inputs)), std::nullopt);
    });
  }
}

class HostBufferTest : public test::TargetTest {};
SHAPEJIT_TEST_ON(HostBufferTest, (std::vector{Target::kReference, Target::kAvx2, Target::kAvx512}));

TEST_P(HostBufferTest, ParameterStridesReplaceTheLayout) {
  const Executable executable = Compile(MakeNegateModule(), {.target = target(), .parameter_strides = {{0, -2}}});
  const std::array<int, 5> x = {1, 2, 3, 4, 5};
  std::array<int, 6> y{};
  executable.Run(std::array<const void*, 1>{&x[4]}, std::array<void*, 1>{y.data()});
  EXPECT_THAT(y, ElementsAre(-5, -5, -3, -3, -1, -1));
}

TEST_P(HostBufferTest, StridedInputsAreReadWithinTheirBounds) {
  EXPECT_TRUE(test::MatchesReference(MakeNegateModule(), {.target = target(), .parameter_strides = {{-11, 3}}}));
}

TEST(ExecutableErrorTest, NamesTheExpectedAndActualInput) {
  const Executable executable = Compile(MakeNegateModule(), {.target = Target::kReference});
  EXPECT_THAT([&] { executable.Run({Literal::Scalar(1.0F)}); },
              ThrowsMessage<Error>(HasSubstr("parameter 0 is s32[2,3]{0,1}, but the input is f32[]")));
  EXPECT_THAT([&] { executable.Run({}); }, ThrowsMessage<Error>(HasSubstr("takes 1 inputs, but got 0")));
  EXPECT_THAT([&] { executable.Run({}, {}); }, ThrowsMessage<Error>(HasSubstr("but got 0 and 0")));
}

TEST(ExecutableErrorTest, RejectsInvalidOptions) {
  const auto expect_error = [](CompileOptions options, const char* cause) {
    options.target = Target::kReference;
    EXPECT_THAT([&] { Compile(MakeNegateModule(), options).Run(RandomInputs(MakeNegateModule())); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  };
  expect_error({.threads = -1}, "threads");
  expect_error({.parameter_strides = {{1, 2}, {1, 2}}}, "strides for 2");
  expect_error({.parameter_strides = {Dims{1}}}, "has 1 strides");
  expect_error({.parameter_strides = {{INT64_MIN, 1}}},
               "the strides (-9223372036854775808, 1) of parameter 0 span more than");
  expect_error({.parameter_strides = {{6, 2}}}, "not a Literal");
}

}  // namespace
}  // namespace shapejit
