#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/plan/knobs.h"
#include "codegen/plan/plan.h"

// What each target's compiler tells the tuner, in types that are independent of the target.
namespace shapejit {

struct KnobRange {
  std::string_view name;
  std::int64_t min;
  std::int64_t max;
  std::int64_t default_value;
};

// What a compile would build, before code generation.
struct CompilationPlan {
  codegen::Plan plan;
  std::string target_schedule;  // With a kernel, it determines the result of `generate`.
  std::function<std::string(const codegen::Kernel&)> generate;  // Equal results mean equal binaries and launches.
};

// Returns the ranges of the planner's knobs, followed by those of `target_knobs`.
template <typename Schedule>
std::vector<KnobRange> GetKnobRanges(const codegen::PlanOptions& plan_defaults,
                                     std::span<const codegen::Knob<Schedule>> target_knobs) {
  std::vector<KnobRange> ranges;
  const auto add_ranges = [&](auto knobs, const auto& defaults) {
    for (const auto& knob : knobs) ranges.push_back({knob.name, knob.min, knob.max, knob.GetValue(defaults)});
  };
  add_ranges(codegen::GetPlanKnobs(), plan_defaults);
  add_ranges(target_knobs, Schedule());
  return ranges;
}

}  // namespace shapejit
