// The T4 results format. Its times are in milliseconds, as Kernel Tuner writes them.

#include <algorithm>
#include <charconv>
#include <set>

#include "shapejit/system.h"
#include "tune/json.h"
#include "tune/space.h"

namespace shapejit::tune {
namespace {

constexpr double kMillisecond = 1e-3;
constexpr std::size_t kMaxKnobs = 256;

Json EncodeConfiguration(const Space& space, const Point& point) {
  Json configuration = Json::object();
  for (std::size_t k = 0; k < point.size(); ++k) configuration[space.knobs[k].name] = space.knobs[k].values[point[k]];
  return configuration;
}

// KTT rejects the other two invalidities of the schema, and itself reports such results as these.
Outcome ToKttOutcome(Outcome outcome) {
  if (outcome == Outcome::kTimedOut) return Outcome::kRunFailed;
  return outcome == Outcome::kNotInSpace ? Outcome::kCompileFailed : outcome;
}

// KTT reads the first runtime of every result, and takes each measurement after `time` for a numeric profiling counter.
// So a trial without samples gets one, and `outcome`, `error` and `code` are members of the result.
Json EncodeTrial(const Space& space, const Trial& trial, const std::string& timestamp) {
  const bool correct = trial.outcome == Outcome::kCorrect;
  Json runtimes = Json::array();
  for (const double sample : trial.samples) runtimes.push_back(sample / kMillisecond);
  if (runtimes.empty()) runtimes.push_back(correct ? trial.seconds / kMillisecond : 0);
  const Json time = {{"name", "time"},
                     {"value", correct ? Json(trial.seconds / kMillisecond) : Json(NameOf(trial.outcome))},
                     {"unit", "ms"}};
  Json json = {{"timestamp", timestamp},
               {"configuration", EncodeConfiguration(space, trial.point)},
               {"times",
                {{"compilation_time", trial.compile_seconds / kMillisecond},
                 {"validation", trial.check_seconds / kMillisecond},
                 {"benchmark", trial.timing_seconds / kMillisecond},
                 {"framework", 0},
                 {"runtimes", std::move(runtimes)}}},
               {"invalidity", NameOf(ToKttOutcome(trial.outcome))},
               {"correctness", correct ? 1 : 0},
               {"objectives", Json::array({"time"})},
               {"measurements", Json::array({time})}};
  if (ToKttOutcome(trial.outcome) != trial.outcome) json["outcome"] = NameOf(trial.outcome);
  if (!correct) json["error"] = trial.error;
  if (trial.code != 0) json["code"] = fmt::format("{:016x}", trial.code);
  return json;
}

// Null if it is missing. Json::value would copy it.
const Json& GetMember(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

template <typename T>
T GetValueOr(const Json& json, T fallback) {
  return json.is_null() ? fallback : json.get<T>();
}

double DecodeTimeUnit(const Json& metadata) {
  const auto name = GetValueOr<std::string>(GetMember(metadata, "timeunit"), "milliseconds");
  if (name == "seconds") return 1;
  if (name == "milliseconds" || name == "miliseconds") return kMillisecond;  // Published files have both spellings.
  if (name == "microseconds") return 1e-6;
  if (name == "nanoseconds") return 1e-9;
  ThrowError("unknown time unit '{}'", name);
}

// Returns the value of the measurement `name`, or else the member `name`. Null if `result` has neither.
const Json& FindValue(const Json& result, const char* name) {
  for (const Json& measurement : GetMember(result, "measurements")) {
    if (GetValueOr<std::string>(GetMember(measurement, "name"), "") == name) return measurement.at("value");
  }
  return GetMember(result, name);
}

Trial DecodeTrial(const Json& json, double unit) {
  Trial trial{.outcome = DecodeOutcome(json.at(json.contains("outcome") ? "outcome" : "invalidity")),
              .error = GetValueOr<std::string>(FindValue(json, "error"), "")};
  const auto digits = GetValueOr<std::string>(FindValue(json, "code"), "");
  std::from_chars(digits.data(), digits.data() + digits.size(), trial.code, 16);
  if (trial.outcome == Outcome::kCorrect) {
    const Json& time = FindValue(json, "time");
    if (time.is_null()) ThrowError("a correct result has no measurement named 'time'");
    trial.seconds = DecodeSeconds(time, unit);
  }
  const Json& times = json.at("times");
  for (const Json& sample : GetMember(times, "runtimes")) trial.samples.push_back(sample.get<double>() * unit);
  std::erase(trial.samples, 0.0);  // The placeholder of a failure.
  trial.compile_seconds =
      GetValueOr(GetMember(times, "compilation_time"), GetValueOr(GetMember(times, "compilation"), 0.0)) * unit;
  trial.check_seconds = GetValueOr(GetMember(times, "validation"), 0.0) * unit;
  trial.timing_seconds = GetValueOr(GetMember(times, "benchmark"), 0.0) * unit;
  return trial;
}

Space InferSpace(const std::vector<Settings>& configurations, const Settings& baseline) {
  if (baseline.size() > kMaxKnobs) ThrowError("it has more than {} parameters", kMaxKnobs);
  Space space;
  for (const auto& [name, default_value] : baseline) {
    std::set<std::int64_t> values;
    for (const Settings& configuration : configurations) {
      if (configuration.size() != baseline.size() || !configuration.contains(name))
        ThrowError("its configurations do not all have the same parameters");
      values.insert(configuration.at(name));
    }
    space.knobs.push_back({name,
                           {values.begin(), values.end()},
                           static_cast<int>(std::distance(values.begin(), values.find(default_value)))});
  }
  return space;
}

// The default is the first correct result.
Search DecodeSearch(const Json& results, double unit, std::uint64_t seed) {
  std::vector<Settings> configurations;
  std::vector<Trial> trials;
  for (const Json& result : results) {
    configurations.push_back(DecodeSettings(result.at("configuration")));
    trials.push_back(DecodeTrial(result, unit));
  }
  const auto baseline = std::ranges::find(trials, Outcome::kCorrect, &Trial::outcome);
  if (baseline == trials.end()) ThrowError("it has no correct result");
  Search search(InferSpace(configurations, configurations[baseline - trials.begin()]), seed);
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const std::optional<Point> point = FindPoint(search.space(), configurations[i]);
    if (!point) ThrowError("its configurations do not all have the same parameters");
    trials[i].point = *point;
  }
  std::rotate(trials.begin(), baseline, baseline + 1);
  std::set<std::uint64_t> codes;
  for (Trial& trial : trials) {
    if (search.Find(trial.point) != nullptr) continue;
    trial.is_evaluation = trial.outcome != Outcome::kNotInSpace && (trial.code == 0 || codes.insert(trial.code).second);
    search.Add(std::move(trial));
  }
  return search;
}

}  // namespace

std::string ToT4(const Result& result) {
  const Json metadata = {{"timeunit", "milliseconds"},
                         {"autotuner", fmt::format("shapejit {}", Version())},
                         {"signature", result.signature},
                         {"target", result.target},
                         {"device", result.device},
                         {"threads", result.threads},
                         {"cold", result.cold},
                         {"strategy", result.strategy},
                         {"seed", result.search.seed()},
                         {"floor", result.floor_seconds / kMillisecond},
                         {"compute_api", result.target == "cuda" ? "CUDA" : "CPU"},
                         {"platform", result.target},
                         {"timestamp", result.timestamp}};
  std::string text = R"({"schema_version":"1.0.0",)"
                     "\n"
                     R"("metadata":)" +
                     DumpJson(metadata) +
                     ",\n"
                     R"("results":[)";
  for (const char* separator = "\n"; const Trial& trial : result.search.trials())
    text += std::exchange(separator, ",\n") + DumpJson(EncodeTrial(result.search.space(), trial, result.timestamp));
  return text + "\n]}\n";
}

Result FromT4(std::string_view text, std::string_view file_name) try {
  const Json json = Json::parse(text);
  const Json& metadata = GetMember(json, "metadata");
  const auto get_string = [&](const char* name) { return GetValueOr<std::string>(GetMember(metadata, name), ""); };
  const auto count = [&](const char* name) -> std::uint64_t {
    return GetMember(metadata, name).is_number_unsigned() ? metadata[name].get<std::uint64_t>() : 0;
  };
  const double unit = DecodeTimeUnit(metadata);
  Result result{.signature = get_string("signature"),
                .target = get_string("target"),
                .device = get_string("device"),
                .threads = static_cast<int>(count("threads")),
                .cold = GetValueOr(GetMember(metadata, "cold"), false),
                .strategy = get_string("strategy"),
                .search = DecodeSearch(json.at("results"), unit, count("seed"))};
  if (GetMember(metadata, "timestamp").is_string()) result.timestamp = get_string("timestamp");
  const Trial& best = result.search.best();
  result.schedule = result.search.space().Describe(best.point);
  result.default_seconds = result.search.trials().front().seconds;
  result.best_seconds = best.seconds;
  if (GetValueOr(GetMember(metadata, "floor"), 0.0) != 0) result.floor_seconds = DecodeSeconds(metadata["floor"], unit);
  return result;
} catch (const Json::exception& error) {
  ThrowError("{}: not T4 results: {}", file_name, error.what());
} catch (const Error& error) {
  ThrowError("{}: cannot be replayed: {}", file_name, error.what());
}

}  // namespace shapejit::tune
