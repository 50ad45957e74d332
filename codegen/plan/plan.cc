#include "codegen/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codegen/kernel/verifier.h"
#include "codegen/lower/lower.h"
#include "codegen/plan/buffer_assignment.h"
#include "codegen/plan/dead_stores.h"
#include "codegen/plan/fusion.h"
#include "codegen/plan/grouping.h"
#include "codegen/plan/kernel_builder.h"
#include "codegen/plan/split_reduction.h"
#include "codegen/plan/transpose_staging.h"
#include "shapejit/error.h"

namespace shapejit::codegen {
namespace {

// That of a GPU's allocations, and a multiple of every vector and cache line.
constexpr std::int64_t kArenaAlignment = 256;

// Names the ops behind the stages, and the shape of the largest array.
Label MakeLabel(const Pipeline& pipeline, const BuiltKernel& built) {
  Label label;
  std::vector<std::string_view> ops;
  for (const int step : built.steps) {
    const ir::Instruction* source = pipeline.steps[step].source;
    const std::string_view op = source == nullptr ? "copy" : ir::NameOf(source->opcode);
    if (!std::ranges::contains(ops, op)) ops.push_back(op);
    if (source == nullptr || !label.window.empty()) continue;
    for (const ir::WindowDim& dim : source->window)
      label.window += fmt::format("{}{}", label.window.empty() ? "" : "x", dim.size);
  }
  label.op = fmt::format("{}", fmt::join(ops, "+"));
  const Array& largest =
      pipeline
          .arrays[std::ranges::max(built.arguments, {}, [&](int array) { return pipeline.arrays[array].ByteSize(); })];
  label.shape = fmt::format("{}[{}]", NameOf(largest.type), fmt::join(largest.dims, ","));
  label.layout = fmt::format("{{{}}}", fmt::join(largest.GetMinorToMajor(), ","));
  return label;
}

// Assigns a location to every intermediate that passes between kernels, and returns the arena's size.
std::int64_t AssignArenaOffsets(std::vector<Array>& arrays, const std::vector<std::vector<int>>& arguments) {
  std::vector<BufferInterval> intervals;
  std::map<int, std::size_t> interval_by_array;
  std::int64_t total_bytes = 0;
  for (int launch = 0; launch < std::ssize(arguments); ++launch) {
    for (const int array : arguments[launch]) {
      if (arrays[array].location) continue;
      const auto [entry, is_new] = interval_by_array.try_emplace(array, intervals.size());
      if (is_new) intervals.push_back({arrays[array].ByteSize(), launch});
      if (is_new && (total_bytes += intervals.back().bytes) > INT64_MAX / 2) {
        throw Error(ErrorCode::kResourceExhausted, "the module's intermediate results exceed 2^62 bytes in total");
      }
      intervals[entry->second].last_use = launch;
    }
  }
  const std::int64_t bytes = AssignBufferOffsets(intervals, kArenaAlignment);
  for (const auto& [array, interval] : interval_by_array)
    arrays[array].location = {Location::Space::kArena, intervals[interval].offset};
  return bytes;
}

Plan RunPasses(const ir::Module& module, const std::vector<Dims>& parameter_strides, const PlanOptions& options) {
  Pipeline pipeline =
      Fuse(Lower(module, parameter_strides, options), parameter_strides, module.result_shape.Leaves(), options.machine);
  const auto verify = [&](std::string_view pass) {
    if (IsVerifierEnabled()) VerifyPipeline(pipeline, pass);
  };
  verify("fusion");
  SplitLongReductions(pipeline, options);
  verify("splitting reductions");
  StageConflictingTransposes(pipeline, options);
  verify("staging transposes");
  EliminateDeadStores(pipeline);
  verify("dead store elimination");

  Plan plan;
  std::vector<std::vector<int>> arguments;
  for (BuiltKernel& built : GroupSteps(pipeline, options)) {
    if (IsVerifierEnabled()) VerifyKernel(built.kernel, "grouping and tiling");
    if (built.arguments.empty()) continue;
    plan.launches.push_back({.label = MakeLabel(pipeline, built)});
    plan.launches.back().kernel = std::move(built.kernel);
    arguments.push_back(std::move(built.arguments));
  }
  plan.arena_bytes = AssignArenaOffsets(pipeline.arrays, arguments);
  for (std::size_t launch = 0; launch < arguments.size(); ++launch) {
    for (const int array : arguments[launch]) {
      plan.launches[launch].arguments.push_back(pipeline.arrays[array].location.value_or(Location()));
    }
  }
  plan.constants = std::move(pipeline.constants);
  return plan;
}

}  // namespace

Plan MakePlan(const ir::Module& module, const std::vector<Dims>& parameter_strides, PlanOptions options) {
  // Tiling only estimates scratch, so a plan may exceed the capacity. With a limit of 0 no kernel has any scratch.
  Machine& machine = options.machine;
  const auto fits = [&](const Launch& launch) { return launch.kernel.scratch_bytes <= machine.scratch_capacity_bytes; };
  for (machine.max_scratch_bytes = std::min(machine.max_scratch_bytes, machine.scratch_capacity_bytes);;
       machine.max_scratch_bytes /= 2) {
    Plan plan = RunPasses(module, parameter_strides, options);
    if (machine.max_scratch_bytes == 0 || std::ranges::all_of(plan.launches, fits)) return plan;
  }
}

std::string ToString(const Plan& plan) {
  static constexpr std::array kSpaces{"parameter ", "result ", "constant ", "arena+"};
  std::string text = plan.arena_bytes > 0 ? fmt::format("arena of {} bytes\n\n", plan.arena_bytes) : "";
  for (const Launch& launch : plan.launches) {
    text += fmt::format("// {} {}{}:", launch.label.op, launch.label.shape, launch.label.layout);
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      const auto [space, index] = launch.arguments[i];
      text += fmt::format("{} b{} is {}{}", i == 0 ? "" : ",", i, kSpaces[static_cast<int>(space)], index);
    }
    text += "\n" + ToString(launch.kernel) + "\n";
  }
  return text;
}

}  // namespace shapejit::codegen
