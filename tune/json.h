#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "runtime/tuning/schedules.h"
#include "shapejit/tune.h"
#include "support/error.h"

// What the journal and the T4 files share. The readers throw Error or Json::exception.
namespace shapejit::tune {

using Json = nlohmann::json;

inline std::string DumpJson(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

inline Settings DecodeSettings(const Json& json) {
  if (!json.is_object()) ThrowError("a configuration is not an object");
  Settings settings;
  for (const auto& [name, value] : json.items()) {
    if (!value.is_number_integer()) ThrowError("the parameter '{}' is not an integer", name);
    settings[name] = value;
  }
  return settings;
}

inline Outcome DecodeOutcome(const Json& json) {
  for (int i = 0; i <= static_cast<int>(Outcome::kNotInSpace); ++i) {
    if (json.get_ref<const std::string&>() == NameOf(static_cast<Outcome>(i))) return static_cast<Outcome>(i);
  }
  ThrowError("unknown invalidity '{}'", json.get_ref<const std::string&>());
}

// The bounds keep every ratio and logarithm of times finite.
inline double DecodeSeconds(const Json& json, double unit) {
  const double time = json.get<double>() * unit;
  if (!(time >= 1e-15 && time <= 1e15)) ThrowError("{} is not a possible time", json.get<double>());
  return time;
}

}  // namespace shapejit::tune
