#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/tuning/schedules.h"

namespace shapejit {

// The best schedule found for one problem on one model of device. docs/tuning.md specifies the format.
struct TuningRecord {
  // Version 1 has the same fields, but its `problem` also hashes `threads`.
  static constexpr int kVersion = 2;

  std::string problem;  // ComputeProblemId. The fields after `schedule` are informational.
  std::string generator;
  Settings schedule;  // Empty if the default was best.

  std::string signature;
  std::string target;
  std::string device;
  std::int64_t threads = 0;
  std::string caches;
  double default_us = 0;
  double best_us = 0;

  bool operator==(const TuningRecord&) const = default;
};

// "ID.v2.json". Releases with other formats keep their own files.
std::string GetRecordName(std::string_view problem, int version);

std::string EncodeRecord(const TuningRecord& record);
// Reads every version up to kVersion. Throws kInvalidArgument, naming the invalid field.
TuningRecord DecodeRecord(std::string_view text);

// Removes the settings that no knob accepts, and returns them. `threads` is an upper bound, so it is valid at any
// thread count: where it does not lower the count, it is removed but not returned.
Settings RemoveInvalid(Settings& settings, const std::vector<KnobRange>& knobs);

}  // namespace shapejit
