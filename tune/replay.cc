#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "tune/search.h"

namespace shapejit::tune {
namespace {

class ReplayEvaluator final : public Evaluator {
 public:
  explicit ReplayEvaluator(const Search& recorded) : recorded_(recorded) {
    for (const Trial& trial : recorded.trials()) {
      if (trial.is_evaluation && trial.code != 0) evaluations_.try_emplace(trial.code, &trial);
    }
  }

  std::uint64_t ComputeCodeHash(const Point& point) override { return recorded_.Find(point)->code; }

  // Another search order may first reach a binary at another point. It is charged the recorded cost of that binary.
  Trial Evaluate(const Point& point, const Search& /*search*/) override {
    const auto evaluation = evaluations_.find(ComputeCodeHash(point));
    Trial trial = evaluation != evaluations_.end() ? *evaluation->second : *recorded_.Find(point);
    trial.point = point;
    trial.is_evaluation = true;
    spent_ += trial.compile_seconds + trial.check_seconds + trial.timing_seconds;
    return trial;
  }

  double GetSpentSeconds() const override { return spent_; }

 private:
  const Search& recorded_;
  std::map<std::uint64_t, const Trial*> evaluations_;
  double spent_ = 0;
};

}  // namespace

Result Replay(const Result& recording, const Options& options) {
  CheckOptions(options);
  Space space{recording.search.space().knobs};
  for (const Trial& trial : recording.search.trials()) {
    if (recording.search.space().Contains(trial.point)) space.recorded.push_back(trial.point);
  }
  std::ranges::sort(space.recorded);
  const Trial* baseline = recording.search.Find(space.Default());
  if (baseline == nullptr || !std::isfinite(baseline->seconds)) ThrowError("the recording has no time for the default");

  Result result{recording.signature, recording.target, recording.device,
                recording.threads,   recording.cold,   options.strategy};
  result.search = Search(std::move(space), options.seed);
  result.floor_seconds = recording.floor_seconds;
  result.timestamp = recording.timestamp;
  ReplayEvaluator evaluator(recording.search);
  result.stop = RunSearch(result.search, evaluator, options, result.floor_seconds);
  result.elapsed_seconds = evaluator.GetSpentSeconds();
  result.schedule = result.search.space().Describe(result.search.best().point);
  result.default_seconds = baseline->seconds;
  result.best_seconds = result.search.best().seconds;
  return result;
}

}  // namespace shapejit::tune
