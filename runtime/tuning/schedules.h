#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"
#include "jit/compilation_plan.h"
#include "shapejit/executable.h"

// Schedules without their targets' types, for the tuner and its records. All options here are resolved, as in
// runtime/backend.h.
namespace shapejit {

// The knobs that differ from their defaults.
using Settings = std::map<std::string, std::int64_t, std::less<>>;

// On a CPU this knob lowers CompileOptions::threads. It changes no code.
inline constexpr std::string_view kThreadsKnob = "threads";

// Every knob of the options' target.
std::vector<KnobRange> GetKnobRanges(const CompileOptions& options);
// "threads=1 unroll=2"
std::string ToString(const Settings& settings);
CompileOptions WithSettings(CompileOptions options, Settings settings);

CompilationPlan MakeCompilationPlan(const ir::Module& module, const CompileOptions& options);

}  // namespace shapejit
