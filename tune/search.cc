#include "tune/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "support/error.h"

namespace shapejit::tune {
namespace {

// Within this of the floor, a search can gain no more than the noise.
constexpr double kMaxFloorRatio = 1.03;
// A kernel far under the floor skips part of its inputs, so the floor does not bound its time.
constexpr double kMinFloorRatio = 0.8;
// So many proposals in a row with no new code end a search, which a budget of evaluations alone would never do.
constexpr int kMaxIdleProposals = 5000;

class SearchLoop {
 public:
  SearchLoop(Search& search, Evaluator& evaluator, const Options& options)
      : search_(search), evaluator_(evaluator), options_(options) {
    for (std::size_t i = 0; i < search.trials().size(); ++i) first_with_code_.try_emplace(search.trials()[i].code, i);
  }

  Stop Run(double floor_seconds) {
    Strategy strategy = options_.custom_strategy ? options_.custom_strategy : StrategyNamed(options_.strategy);
    const bool may_stall = options_.custom_strategy || options_.strategy != "exhaustive";
    if (search_.trials().empty()) AddTrial(search_.space().Default());
    for (int idle = 0;;) {
      const double covered = static_cast<double>(search_.trials().size()) / static_cast<double>(search_.space().Size());
      const double spent = GetSpentFraction();
      if (options_.progress) options_.progress({std::min(1.0, std::max(covered, spent)), search_});
      const double best = search_.best().seconds;
      if (search_.IsExhausted()) return Stop::kExhausted;
      if (options_.stop_near_floor && best <= kMaxFloorRatio * floor_seconds && best >= kMinFloorRatio * floor_seconds)
        return Stop::kNearFloor;
      if (spent >= 1) return Stop::kBudget;
      if (may_stall && idle >= kMaxIdleProposals) return Stop::kStalled;
      const std::optional<Point> point = strategy(search_);
      if (!point) return Stop::kStrategyEnded;
      const int before = search_.evaluations();
      if (search_.Find(*point) == nullptr) AddTrial(*point);
      idle = search_.evaluations() > before ? 0 : idle + 1;
    }
  }

 private:
  double GetSpentFraction() const {
    return std::max(options_.seconds ? evaluator_.GetSpentSeconds() / *options_.seconds : 0,
                    options_.evaluations ? static_cast<double>(search_.evaluations()) / *options_.evaluations : 0);
  }

  void AddTrial(const Point& point) {
    const Space& space = search_.space();
    if (!space.Contains(point)) {
      if (!Space{space.knobs}.Contains(point))
        ThrowError("a strategy must return an index into the values of each of the space's {} knobs",
                   space.knobs.size());
      return search_.Add(
          {.point = point, .outcome = Outcome::kNotInSpace, .error = "not recorded", .is_evaluation = false});
    }
    const std::uint64_t code = evaluator_.ComputeCodeHash(point);
    const auto [first, is_new] = first_with_code_.try_emplace(code, search_.trials().size());
    if (is_new || code == 0) return search_.Add(evaluator_.Evaluate(point, search_));
    const Trial& same = search_.trials()[first->second];
    search_.Add({point, same.outcome, same.error, same.seconds, same.samples, code, /*is_evaluation=*/false});
  }

  Search& search_;
  Evaluator& evaluator_;
  const Options& options_;
  std::unordered_map<std::uint64_t, std::size_t> first_with_code_;
};

}  // namespace

std::string_view NameOf(Outcome outcome) {
  return std::array{"correct", "correctness", "compile", "runtime", "timeout", "constraints"}.at(
      static_cast<std::size_t>(outcome));
}

std::string_view NameOf(Stop stop) {
  return std::array{"the budget is spent", "the best is near the memory floor", "the whole space is covered",
                    "the strategy ended", "the strategy finds no new code"}
      .at(static_cast<std::size_t>(stop));
}

Search::Search(Space space, std::uint64_t seed) : space_(std::move(space)), seed_(seed) {}

const Trial* Search::Find(const Point& point) const {
  const auto found = by_point_.find(point);
  return found == by_point_.end() ? nullptr : &trials_[found->second];
}

void Search::Add(Trial trial) {
  if (!trials_.empty() && trial.seconds < best().seconds) best_ = trials_.size();
  by_point_.emplace(trial.point, trials_.size());
  covered_ += space_.Contains(trial.point) ? 1 : 0;
  evaluations_ += trial.is_evaluation ? 1 : 0;
  trials_.push_back(std::move(trial));
}

void CheckOptions(const Options& options) {
  if (options.seconds && !(std::isfinite(*options.seconds) && *options.seconds > 0))
    ThrowError("the budget is {} seconds; expected a positive number", *options.seconds);
  if (options.evaluations && *options.evaluations < 1)
    ThrowError("the budget is {} evaluations; expected at least 1, which is the default's", *options.evaluations);
  if (!options.custom_strategy) StrategyNamed(options.strategy);
}

Stop RunSearch(Search& search, Evaluator& evaluator, const Options& options, double floor_seconds) {
  return SearchLoop(search, evaluator, options).Run(floor_seconds);
}

}  // namespace shapejit::tune
