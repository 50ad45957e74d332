#include "tests/support/random_program.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "codegen/cuda/schedule.h"
#include "codegen/plan/knobs.h"
#include "codegen/x86/schedule.h"
#include "reference/interpreter.h"
#include "shapejit/check.h"
#include "tests/support/harness.h"
#include "tests/support/program_writer.h"

namespace shapejit::test {
namespace {

// Returns a schedule that sets most of `knobs`, to values that are distributed roughly log-uniformly.
template <typename Knobs>
std::string PickKnobSettings(RandomGenerator& random, const Knobs& knobs) {
  std::string text;
  for (const auto& knob : knobs) {
    // Random values of these knobs prevent fusion, and fused kernels need the most testing.
    const bool limits_fusion = knob.name.starts_with("max_") || knob.name.starts_with("fewest_");
    if (random.OneIn(3) || (limits_fusion && !random.OneIn(3))) continue;
    const std::int64_t range = std::int64_t{1} << random.DrawBetween(0, knob.name.ends_with("bytes") ? 14 : 6);
    text += fmt::format("{}={} ", knob.name, random.DrawBetween(knob.min, std::min(knob.max, knob.min + range)));
  }
  return text;
}

std::optional<std::string> FindDifference(const std::vector<Literal>& results, const std::vector<Literal>& expected) {
  for (std::size_t r = 0; r < results.size(); ++r) {
    const ::testing::AssertionResult comparison = Near(results[r], expected[r]);
    const std::string_view message = comparison.message();
    if (!comparison) return fmt::format("result {}: {}", r, message.substr(0, message.find('\n')));
  }
  return std::nullopt;
}

}  // namespace

RandomProgram RandomFold(std::uint64_t seed, std::int64_t max_elements) {
  ProgramWriter writer(seed, max_elements);
  writer.random().Pick({AddReduce, AddReduce, AddReduceWindow, AddReduceWindow, AddReduceWindow, AddSelectAndScatter,
                        AddScan})(writer, writer.TakeValue());
  return writer.BuildProgram(false);
}

RandomProgram RandomMix(std::uint64_t seed, std::int64_t max_elements) {
  ProgramWriter writer(seed, max_elements);
  RandomGenerator& random = writer.random();
  // Two kinds of step get extra weight in each program, so that long sequences of one kind are common.
  std::vector kinds{AddElementwise, AddElementwise, AddDataMovement, AddDataMovement, AddReduce, AddReduceWindow};
  for (int weighted_kind_count = 0; weighted_kind_count < 2; ++weighted_kind_count) {
    const auto kind =
        random.Pick({AddElementwise, AddDataMovement, AddDataMovement, AddReduce, AddReduceWindow, AddReduceWindow});
    kinds.insert(kinds.end(), random.DrawBelow(8), kind);
  }
  for (std::int64_t step_count = random.DrawBetween(1, random.Pick({3, 5, 8, 16})); step_count > 0; --step_count) {
    const auto step = random.OneIn(10) ? random.Pick({AddSelectAndScatter, AddBatchNorm, AddScan}) : random.Pick(kinds);
    step(writer, writer.TakeValue());
  }
  return writer.BuildProgram(random.OneIn(3));
}

CompileOptions RandomOptions(const RandomProgram& program, Target target) {
  RandomGenerator random(program.schedule_seed + static_cast<std::uint64_t>(target));
  CompileOptions options{.target = target,
                         .threads = random.Pick({1, 1, 1, 1, 2, 7}),
                         .cache = false,
                         .parameter_strides = program.parameter_strides};
  if (target == Target::kReference || program.uses_default_schedule) return options;
  if (!random.OneIn(4)) options.schedule = PickKnobSettings(random, codegen::GetPlanKnobs());
  if (random.OneIn(2)) {
    options.schedule += target == Target::kCuda ? PickKnobSettings(random, codegen::cuda::kKnobs)
                                                : PickKnobSettings(random, codegen::x86::kKnobs);
  }
  return options;
}

std::optional<std::string> FindFault(const RandomProgram& program, const std::vector<Target>& targets) {
  const std::vector<Literal> expected = reference::Evaluate(program.module.ir(), program.inputs);
  for (const Target target : targets) {
    std::optional<std::string> fault;
    try {
      const std::vector<Literal> results = RunGuarded(program.module, RandomOptions(program, target), program.inputs);
      fault = program.exact ? FindDifference(results, expected) : FindMismatch(program.module, program.inputs, results);
    } catch (const std::exception& error) {
      fault = error.what();
    }
    if (fault) return *fault + "\n" + Describe(program, target);
  }
  return std::nullopt;
}

std::string Describe(const RandomProgram& program, Target target) {
  const CompileOptions options = RandomOptions(program, target);
  std::string text =
      fmt::format("target {}, {} threads, schedule \"{}\"\n", NameOf(target), options.threads, options.schedule);
  for (std::size_t i = 0; i < options.parameter_strides.size(); ++i) {
    const Dims& strides = options.parameter_strides[i];
    if (!strides.empty()) text += fmt::format("parameter {} has the strides {}\n", i, fmt::join(strides, ","));
  }
  return text + program.module.ToString();
}

}  // namespace shapejit::test
