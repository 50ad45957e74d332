#include "runtime/tuning/record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace shapejit {
namespace {

using Json = nlohmann::ordered_json;

// Far above what EncodeRecord writes. They bound the cost of reading a corrupt file.
constexpr std::size_t kMaxRecordBytes = 1 << 16;
constexpr std::size_t kMaxSignatureBytes = 1 << 10;
constexpr int kMaxDepth = 4;

std::int64_t DecodeInteger(const Json& value, std::string_view name) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX))
    ThrowError("{} is not a 64-bit integer", name);
  return value.get<std::int64_t>();
}

Settings DecodeSchedule(const Json& schedule) {
  if (!schedule.is_object()) ThrowError("the schedule is not an object");
  Settings settings;
  for (const auto& [name, value] : schedule.items()) {
    if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
      ThrowError("the schedule has a name that no knob could have");
    settings[name] = DecodeInteger(value, name);
  }
  return settings;
}

}  // namespace

std::string GetRecordName(std::string_view problem, int version) {
  return fmt::format("{}.v{}.json", problem, version);
}

std::string EncodeRecord(const TuningRecord& record) {
  Json json;
  json["version"] = TuningRecord::kVersion;
  json["problem"] = record.problem;
  json["signature"] = record.signature.substr(0, kMaxSignatureBytes);
  json["target"] = record.target;
  json["device"] = record.device;
  json["threads"] = record.threads;
  json["generator"] = record.generator;
  json["schedule"] = record.schedule;
  json["caches"] = record.caches;
  json["default_us"] = record.default_us;
  json["best_us"] = record.best_us;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

TuningRecord DecodeRecord(std::string_view text) try {
  if (text.size() > kMaxRecordBytes) ThrowError("it is larger than {} bytes", kMaxRecordBytes);
  // An ordered object copies its members as it grows, and a copy recurses.
  const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) ThrowError("it is nested too deeply");
    return true;
  });
  if (const std::int64_t version = DecodeInteger(json.at("version"), "version");
      version < 1 || version > TuningRecord::kVersion)
    ThrowError("its version is {}, but this release reads 1 to {}", version, TuningRecord::kVersion);
  return {.problem = json.at("problem"),
          .generator = json.at("generator"),
          .schedule = DecodeSchedule(json.at("schedule")),
          .signature = json.at("signature").get<std::string>().substr(0, kMaxSignatureBytes),
          .target = json.at("target"),
          .device = json.at("device"),
          .threads = DecodeInteger(json.at("threads"), "threads"),
          .caches = json.at("caches"),
          .default_us = json.at("default_us"),
          .best_us = json.at("best_us")};
} catch (const Json::exception& error) {
  ThrowError("{}", error.what());
}

Settings RemoveInvalid(Settings& settings, const std::vector<KnobRange>& knobs) {
  const auto threads_knob = std::ranges::find(knobs, kThreadsKnob, &KnobRange::name);
  const auto threads = settings.find(kThreadsKnob);
  if (threads_knob != knobs.end() && threads != settings.end() && threads->second >= threads_knob->max)
    settings.erase(threads);
  Settings invalid;
  for (const auto& [name, value] : settings) {
    const auto knob = std::ranges::find(knobs, name, &KnobRange::name);
    if (knob == knobs.end() || value < knob->min || value > knob->max) invalid[name] = value;
  }
  for (const auto& [name, value] : invalid) settings.erase(name);
  return invalid;
}

}  // namespace shapejit
