#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <vector>

#include "shapejit/executable.h"
#include "shapejit/system.h"

namespace shapejit {

// Lets GoogleTest show a target by name.
void PrintTo(Target target, std::ostream* out);

namespace test {

// reference, avx2, avx512 and cuda, whether or not they are available.
std::vector<Target> GetAllTargets();
// GetAllTargets() without the reference.
std::vector<Target> GetCompiledTargets();
// Whether `target` is the simulated GPU, which needs small test cases.
bool IsSlow(Target target);

// A fixture that runs once for each target, and skips those that are unavailable:
//
//   class ReverseTest : public test::TargetTest {};
//   SHAPEJIT_TEST_ON(ReverseTest, test::GetAllTargets());
//   TEST_P(ReverseTest, Vector) { EXPECT_TRUE(test::MatchesReference(module, options())); }
class TargetTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  Target target() const { return GetParam(); }
  CompileOptions options() const { return {.target = target()}; }
};

#define SHAPEJIT_TEST_ON(fixture, targets) \
  INSTANTIATE_TEST_SUITE_P(, fixture, ::testing::ValuesIn(targets), ::testing::PrintToStringParamName())

// For fixtures with parameters of their own.
#define SHAPEJIT_SKIP_UNLESS_AVAILABLE(target) \
  if (!::shapejit::IsAvailable(target)) GTEST_SKIP() << "this machine has no " << ::shapejit::NameOf(target)

// Runs twice. On a CPU, with every buffer ending at an inaccessible page, and with every buffer starting at one; on a
// GPU, with every buffer aligned, and with every buffer misaligned by one element.
// Inputs are read-only and outputs are poisoned, differently each time. Throws if the two runs differ in any bit, so an
// unwritten element and a dependence on alignment are both detected. Inputs are laid out by the options'
// parameter_strides.
std::vector<Literal> RunGuarded(const Executable& executable, const std::vector<Literal>& inputs);
std::vector<Literal> RunGuarded(const Module& module, const CompileOptions& options,
                                const std::vector<Literal>& inputs);

// A float passes within either bound. The default is equality, with NaN equal to NaN. Integers must be equal.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

::testing::AssertionResult Near(const Literal& actual, const Literal& expected, Tolerance tolerance = {});

// These compile `module` and call RunGuarded.
::testing::AssertionResult Produces(const Module& module, const CompileOptions& options,
                                    const std::vector<Literal>& inputs, const std::vector<Literal>& expected,
                                    Tolerance tolerance = {});
::testing::AssertionResult MatchesReference(const Module& module, const CompileOptions& options,
                                            const std::vector<Literal>& inputs);
// On seeded random inputs.
::testing::AssertionResult MatchesReference(const Module& module, const CompileOptions& options);

}  // namespace test
}  // namespace shapejit
