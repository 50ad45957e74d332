#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/tuning/schedules.h"
#include "shapejit/tune.h"

namespace shapejit::tune {

// The schedules of one module, identified by a hash of the code that they generate. It runs nothing, and needs no
// NVRTC.
class Candidates {
 public:
  // `options` are those of an Executable.
  Candidates(Module module, CompileOptions options);

  // Tries values around each knob's default, and keeps those that change the code. `requested` is Options::knobs.
  Space DeriveSpace(const std::map<std::string, std::vector<std::int64_t>>& requested);

  // Returns Trial::code, or 0 if the generator rejects `settings`.
  std::uint64_t ComputeCodeHash(const Settings& settings) { return ProbeSchedule(settings).code; }

 private:
  struct ProbeResult {
    std::uint64_t code = 0;
    std::string stages;  // The kind of each stage of each kernel.
  };

  const ProbeResult& ProbeSchedule(const Settings& settings);
  std::vector<Settings> FindContexts(const std::vector<KnobRange>& knobs);
  std::vector<std::int64_t> FindDistinctValues(const KnobRange& knob, const std::vector<Settings>& contexts);

  Module module_;
  CompileOptions options_;
  std::map<Settings, ProbeResult> probes_;
  std::unordered_map<std::uint64_t, std::uint64_t> code_hashes_;  // Keyed by the hash of a kernel and its schedule.
};

}  // namespace shapejit::tune
