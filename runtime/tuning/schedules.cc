#include "runtime/tuning/schedules.h"

#include <fmt/core.h>

#include "runtime/backend.h"
#include "runtime/cpu/threads.h"

namespace shapejit {

std::vector<KnobRange> GetKnobRanges(const CompileOptions& options) {
  std::vector<KnobRange> knobs = GetBackend(options.target).GetKnobRanges(options);
  if (options.target == Target::kCuda) return knobs;
  const int threads = Threads(options.threads).count();
  knobs.push_back({kThreadsKnob, 1, threads, threads});
  return knobs;
}

std::string ToString(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

CompileOptions WithSettings(CompileOptions options, Settings settings) {
  if (const auto threads = settings.find(kThreadsKnob); threads != settings.end()) {
    options.threads = static_cast<int>(threads->second);
    settings.erase(threads);
  }
  options.schedule = ToString(settings);
  return options;
}

CompilationPlan MakeCompilationPlan(const ir::Module& module, const CompileOptions& options) {
  return GetBackend(options.target).MakeCompilationPlan(module, options);
}

}  // namespace shapejit
