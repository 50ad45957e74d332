// Tuning by measurement: runs the search, confirms its winner against the baseline, and stores the record.

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "jit/key.h"
#include "runtime/cpu/threads.h"
#include "runtime/tuning/device_model.h"
#include "runtime/tuning/problem_id.h"
#include "runtime/tuning/record_store.h"
#include "support/error.h"
#include "support/log.h"
#include "tune/candidates.h"
#include "tune/checker.h"
#include "tune/environment.h"
#include "tune/journal.h"
#include "tune/measurer.h"
#include "tune/search.h"
#include "tune/space.h"

namespace shapejit::tune {
namespace {

// The search's times are noisy, so this many of its fastest schedules are measured again.
constexpr int kFinalistCount = 3;

// Candidates stay out of the kernel cache, where they would evict kernels that are in use.
CompileOptions DisableCache(CompileOptions options) {
  options.cache = false;
  return options;
}

class Tuner final : public Evaluator {
 public:
  Tuner(const Module& module, const CompileOptions& compile, const Options& options, Environment& environment)
      : module_(module),
        options_(options),
        environment_(environment),
        start_(environment.Now()),
        baseline_(environment.Build(module, DisableCache(compile))),
        candidates_(module, baseline_.options()),
        space_(candidates_.DeriveSpace(options.knobs)),
        device_model_(GetDeviceModel(baseline_.options())),
        thread_count_(compile.target == Target::kCuda ? 0 : Threads(compile.threads).count()),
        journal_(compile.cache
                     ? std::make_optional<Journal>(ComputeProblemId(thread_count_), options.cold, options.resume)
                     : std::nullopt),
        buffers_(baseline_, options.inputs, options.cold),
        checker_(buffers_, options.always_reference),
        measurer_(buffers_, environment) {}

  Result Run() {
    const CompileOptions& compile = baseline_.options();
    Result result{.signature = fmt::format("{} -> {}", Shape::Tuple(baseline_.parameter_shapes()).ToString(),
                                           module_.ir().result_shape.ToString()),
                  .target = std::string(NameOf(compile.target)),
                  .device = device_model_,
                  .threads = thread_count_,
                  .cold = options_.cold,
                  .strategy = options_.strategy,
                  .search = Search(space_, options_.seed),
                  .floor_seconds = measurer_.floor_seconds(),
                  .timestamp = fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::time(nullptr)))};
    result.search.Add({.point = space_.Default(),
                       .seconds = measurer_.baseline_seconds(),
                       .samples = {measurer_.baseline_seconds()},
                       .code = ComputeCodeHash(space_.Default())});
    if (journal_) Resume(result);
    result.stop = RunSearch(result.search, *this, options_, result.floor_seconds);
    const Settings winner = ChooseWinner(result);
    if (journal_) StoreWinner(winner, result);
    result.elapsed_seconds = environment_.Now() - start_;
    return result;
  }

  std::uint64_t ComputeCodeHash(const Point& point) override {
    return candidates_.ComputeCodeHash(GetSettings(space_, point));
  }

  Trial Evaluate(const Point& point, const Search& search) override {
    const Settings settings = GetSettings(space_, point);
    const std::uint64_t code = ComputeCodeHash(point);
    const auto saved = saved_.find(code);
    Trial trial = saved != saved_.end() ? *saved->second
                                        : Measure(settings, search.best().seconds / measurer_.baseline_seconds());
    trial.code = code;
    if (journal_ && saved == saved_.end()) journal_->Append(settings, trial);
    // A fault can invalidate a GPU's context. This then throws, instead of every later candidate being reported as
    // failed.
    if (trial.outcome == Outcome::kRunFailed) buffers_.RunOnPoison(baseline_);
    LogDebug("tuning: '{}' takes {:.3f} of the default's time{}{}", ToString(settings), trial.seconds,
             trial.error.empty() ? "" : ": ", trial.error);
    return MakeTrial(std::move(trial), point);
  }

  double GetSpentSeconds() const override {
    return environment_.Now() - start_ + measurer_.EstimateFinalSeconds(kFinalistCount) +
           (kFinalistCount + 1) * preparing_seconds_;
  }

 private:
  std::string ComputeProblemId(int thread_count) const {
    return shapejit::ComputeProblemId(module_.ir(), baseline_.options(), device_model_, thread_count);
  }

  Executable Build(const Settings& settings) {
    return environment_.Build(module_, WithSettings(baseline_.options(), settings));
  }

  // The trial's `seconds` is its ratio to the default.
  Trial Measure(const Settings& settings, double best_ratio) {
    Trial trial{.outcome = Outcome::kCompileFailed};
    double last = environment_.Now();
    const auto take_elapsed_seconds = [&] {
      const double before = std::exchange(last, environment_.Now());
      return last - before;
    };
    try {
      const Executable candidate = Build(settings);
      trial.compile_seconds = take_elapsed_seconds();
      trial.outcome = Outcome::kRunFailed;
      const std::optional<std::string> error_message = checker_.FindError(candidate);
      trial.check_seconds = take_elapsed_seconds();
      if (error_message) {
        trial.outcome = Outcome::kWrong;
        trial.error = *error_message;
        return trial;
      }
      const PairedSamples pairs = measurer_.MeasureCandidate(candidate, best_ratio);
      trial.timing_seconds = take_elapsed_seconds();
      trial.outcome = Outcome::kCorrect;
      trial.seconds = pairs.ComputeMedianRatio();
      trial.samples = pairs.candidate;
      if (trial.seconds < 1) preparing_seconds_ = trial.compile_seconds + trial.check_seconds;
    } catch (const Error& error) {
      trial.error = error.what();
    }
    return trial;
  }

  // Converts `measured`, whose time is a ratio to the baseline, to a trial at `point` with a time in seconds.
  Trial MakeTrial(Trial measured, Point point) const {
    measured.point = std::move(point);
    measured.seconds *= measurer_.baseline_seconds();
    return measured;
  }

  void Resume(Result& result) {
    std::set<std::uint64_t> codes = {result.search.best().code};
    for (const Measurement& previous : journal_->previous()) {
      const std::uint64_t code = previous.trial.code;
      if (code != 0) saved_.try_emplace(code, &previous.trial);  // Another space may reach the same code.
      const std::optional<Point> point = FindPoint(space_, previous.schedule);
      if (!point || result.search.Find(*point) != nullptr) continue;
      // Another generator's measurement holds only if this one produces the same binaries and launches.
      if (previous.generator != jit::GetGeneratorHash() && (code == 0 || code != ComputeCodeHash(*point))) continue;
      if (code != 0 && !codes.insert(code).second) continue;
      result.search.Add(MakeTrial(previous.trial, *point));
      ++result.resumed;
    }
  }

  // Returns the valid settings of the existing record. It is read last, to include a concurrent tuner's result.
  std::optional<Settings> LoadRecordedWinner(std::vector<std::string>& notes) const {
    std::optional<TuningRecord> record =
        journal_ ? FindRecord(module_.ir(), baseline_.options(), device_model_) : std::nullopt;
    if (!record || record->schedule.empty()) return std::nullopt;
    std::string& note = notes.emplace_back(fmt::format("checked the recorded '{}' again", ToString(record->schedule)));
    if (record->generator != jit::GetGeneratorHash()) note += ", which another generator measured";
    if (const Settings invalid = RemoveInvalid(record->schedule, GetKnobRanges(baseline_.options())); !invalid.empty())
      note += fmt::format(", without the invalid '{}'", ToString(invalid));
    return record->schedule;
  }

  std::vector<Settings> SelectFinalists(Result& result) {
    std::vector<const Trial*> leaders;
    for (const Trial& trial : result.search.trials()) {
      if (trial.is_evaluation && trial.seconds < measurer_.baseline_seconds()) leaders.push_back(&trial);
    }
    std::ranges::stable_sort(leaders, {}, &Trial::seconds);
    if (std::ssize(leaders) > kFinalistCount) leaders.resize(kFinalistCount);
    std::vector<Settings> finalists;
    if (std::optional<Settings> recorded_winner = LoadRecordedWinner(result.notes))
      finalists.push_back(std::move(*recorded_winner));
    for (const Trial* leader : leaders) finalists.push_back(GetSettings(space_, leader->point));
    std::set<std::uint64_t> codes = {candidates_.ComputeCodeHash({})};
    std::erase_if(finalists, [&](const Settings& settings) {
      return !codes.insert(candidates_.ComputeCodeHash(settings)).second;
    });
    return finalists;
  }

  // Removes the settings that do not change the generated code.
  Settings SimplifySettings(Settings settings) {
    const std::uint64_t code = candidates_.ComputeCodeHash(settings);
    for (const auto& [name, value] : Settings(settings)) {
      settings.erase(name);
      if (candidates_.ComputeCodeHash(settings) != code) settings[name] = value;
    }
    return settings;
  }

  // The minimum of many noisy times is biased low. So the finalists are timed again, and the fastest is then compared
  // with the baseline in a measurement that played no part in selecting it.
  Settings ChooseWinner(Result& result) {
    result.default_seconds = result.best_seconds = measurer_.baseline_seconds();
    std::vector<Settings> schedules;
    std::vector<Executable> finalists;
    const auto reject = [&](const Settings& settings, std::string_view reason) {
      result.notes.push_back(fmt::format("rejected '{}': {}", ToString(settings), reason));
    };
    for (const Settings& settings : SelectFinalists(result)) {
      try {
        const Executable finalist = Build(settings);
        if (const auto error_message = checker_.FindError(finalist)) throw Error(ErrorCode::kInternal, *error_message);
        finalists.push_back(finalist);
        schedules.push_back(settings);
      } catch (const Error& error) {
        reject(settings, error.what());
      }
    }
    if (finalists.empty()) return {};
    const std::size_t first = measurer_.RankFinalists(finalists);
    const PairedSamples comparison = measurer_.CompareWithBaseline(finalists[first]);
    const Settings winner = SimplifySettings(schedules[first]);
    if (!comparison.IsSignificant()) {
      reject(winner, fmt::format("its speed-up of {:.2f} is within the noise", 1 / comparison.ComputeMedianRatio()));
      return {};
    }
    if (const auto error_message =
            checker_.uses_reference() ? checker_.FindErrorInWinner(finalists[first]) : std::nullopt) {
      reject(winner, *error_message);
      return {};
    }
    result.schedule = ToString(winner);
    result.best_seconds = result.default_seconds * comparison.ComputeMedianRatio();
    return winner;
  }

  // A failure leaves `result.record_path` empty, and does not discard the search's result.
  void StoreWinner(const Settings& winner, Result& result) const try {
    result.record_path = StoreRecord({.problem = ComputeProblemId(/*thread_count=*/0),
                                      .generator = std::string(jit::GetGeneratorHash()),
                                      .schedule = winner,
                                      .signature = result.signature,
                                      .target = result.target,
                                      .device = result.device,
                                      .threads = result.threads,
                                      .caches = result.cold ? "cold" : "warm",
                                      .default_us = result.default_seconds * 1e6,
                                      .best_us = result.best_seconds * 1e6});
    CompileOptions cached = baseline_.options();
    cached.cache = true;
    Precompile(module_, cached);  // So that the next compile hits.
  } catch (const Error& error) {
    LogWarning("tuning: {}", error.what());
    result.notes.emplace_back(error.what());
  }

  const Module& module_;
  const Options& options_;
  Environment& environment_;
  double start_;
  Executable baseline_;
  Candidates candidates_;
  Space space_;
  std::string device_model_;
  int thread_count_;  // 0 on a GPU.
  std::optional<Journal> journal_;
  std::map<std::uint64_t, const Trial*> saved_;
  MeasurementBuffers buffers_;
  Checker checker_;
  Measurer measurer_;
  double preparing_seconds_ = 0;  // Of compiling and checking one good candidate.
};

}  // namespace

Result Tune(const Module& module, const CompileOptions& compile, const Options& options, Environment& environment) {
  CheckOptions(options);
  if (compile.target == Target::kReference) ThrowError("the target 'reference' has no schedules to tune");
  if (!compile.schedule.empty()) ThrowError("tuning chooses the schedule; to narrow its search, name the knobs");
  Options budgeted = options;
  if (!options.seconds && !options.evaluations) budgeted.seconds = Options::kDefaultSeconds;
  return Tuner(module, compile, budgeted, environment).Run();
}

Result Tune(const Module& module, const CompileOptions& compile, const Options& options) {
  Environment environment;
  return Tune(module, compile, options, environment);
}

}  // namespace shapejit::tune
