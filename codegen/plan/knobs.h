#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "codegen/kernel/options.h"

// Schedules as text, such as "tile_bytes=4096 unroll=2".
namespace shapejit::codegen {

// Returns the field of `options` that the member pointers lead to.
template <typename Options, auto... kMembers>
constexpr std::int64_t& GetField(Options& options) {
  return (options.*....*kMembers);
}

// Tuning records store `name`, so it never changes, even when the field is renamed.
template <typename Options>
struct Knob {
  std::string_view name;
  std::int64_t& (*field)(Options&);
  std::int64_t min;
  std::int64_t max;

  std::int64_t GetValue(Options options) const { return field(options); }
};

std::span<const Knob<PlanOptions>> GetPlanKnobs();

class KnobSettings {
 public:
  // Settings are separated by spaces or commas.
  explicit KnobSettings(std::string_view text);

  template <typename Options>
  void Apply(std::span<const Knob<Options>> knobs, Options& options) {
    for (const Knob<Options>& knob : knobs) ApplySetting(knob.name, knob.min, knob.max, knob.field(options));
  }
  // Throws if a setting has matched no knob.
  void CheckAllUsed() const;

 private:
  void ApplySetting(std::string_view name, std::int64_t min, std::int64_t max, std::int64_t& field);

  std::map<std::string, std::int64_t, std::less<>> settings_;
  std::string known_names_;
};

template <typename Options>
std::string ToString(std::span<const Knob<Options>> knobs, const Options& options) {
  std::string text;
  for (const Knob<Options>& knob : knobs) {
    text.append(text.empty() ? "" : " ").append(knob.name).append("=").append(std::to_string(knob.GetValue(options)));
  }
  return text;
}

}  // namespace shapejit::codegen
