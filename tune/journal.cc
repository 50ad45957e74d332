#include "tune/journal.h"

#include <fmt/core.h>

#include <algorithm>

#include "cache/cache_directory.h"
#include "jit/key.h"
#include "shapejit/error.h"
#include "support/log.h"
#include "tune/json.h"

namespace shapejit::tune {

std::string EncodeMeasurement(const Measurement& measurement) {
  const Trial& trial = measurement.trial;
  Json json = {{"schedule", measurement.schedule},
               {"outcome", NameOf(trial.outcome)},
               {"samples", trial.samples},
               {"code", trial.code},
               {"costs", {trial.compile_seconds, trial.check_seconds, trial.timing_seconds}},
               {"generator", measurement.generator}};
  if (trial.outcome == Outcome::kCorrect) {
    json["ratio"] = trial.seconds;
  } else {
    json["error"] = trial.error;
  }
  return DumpJson(json) + "\n";
}

std::optional<Measurement> DecodeMeasurement(std::string_view line) try {
  const Json json = Json::parse(line);
  Measurement measurement{.generator = json.at("generator"), .schedule = DecodeSettings(json.at("schedule"))};
  Trial& trial = measurement.trial;
  trial.outcome = DecodeOutcome(json.at("outcome"));
  if (!json.at("code").is_number_unsigned()) return std::nullopt;
  trial.code = json.at("code");
  for (const Json& sample : json.at("samples")) trial.samples.push_back(sample);
  trial.compile_seconds = json.at("costs").at(0);
  trial.check_seconds = json.at("costs").at(1);
  trial.timing_seconds = json.at("costs").at(2);
  if (trial.outcome == Outcome::kCorrect) {
    trial.seconds = DecodeSeconds(json.at("ratio"), 1);
  } else {
    trial.error = json.at("error");
  }
  return measurement;
} catch (const Json::exception&) {
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

Journal::Journal(const std::string& problem, bool cold, bool resume) {
  try {
    OpenFile(fmt::format("{}.{}.jsonl", problem, cold ? "cold" : "warm"), resume);
  } catch (const Error& error) {
    StopWriting(error);
  }
}

void Journal::OpenFile(const std::string& name, bool resume) {
  // In a directory of its own, so that the cache neither counts it as a record nor puts it in bundles.
  const cache::TrustedDirectory directory =
      cache::TrustedDirectory::Create(cache::CacheDirectory::GetWritable(CurrentCacheOptions()).path())
          .CreateChild(GetSubdirectoryName(cache::Subdirectory::kTuning))
          .CreateChild("searches");
  const std::optional<cache::File> file = resume ? directory.Read(name) : std::nullopt;
  const std::string_view contents = file ? std::string_view(file->contents) : "";
  for (std::string_view rest = contents; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (std::optional<Measurement> measurement = DecodeMeasurement(line)) previous_.push_back(std::move(*measurement));
  }
  file_.emplace(directory.fd(), name, directory.file_mode(), directory.GetPath(name), /*truncate=*/!resume);
  if (!contents.empty() && !contents.ends_with('\n')) file_->Append("\n");  // Ends a torn line.
}

void Journal::Append(const Settings& schedule, const Trial& trial) try {
  if (file_) file_->Append(EncodeMeasurement({std::string(jit::GetGeneratorHash()), schedule, trial}));
} catch (const Error& error) {
  StopWriting(error);
}

void Journal::StopWriting(const Error& error) {
  file_.reset();
  LogWarning("tuning: {}; the search continues, but its next measurements cannot be resumed", error.what());
}

}  // namespace shapejit::tune
