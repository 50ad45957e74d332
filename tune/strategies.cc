// The strategies that need no model. None is called once the space is exhausted.

#include "support/error.h"
#include "tune/gaussian_process.h"
#include "tune/space.h"

namespace shapejit::tune {
namespace {

class ExhaustiveStrategy {
 public:
  std::optional<Point> operator()(const Search& search) {
    while (search.Find(search.space().At(next_)) != nullptr) ++next_;
    return search.space().At(next_);
  }

 private:
  std::uint64_t next_ = 0;
};

class RandomStrategy {
 public:
  std::optional<Point> operator()(const Search& search) {
    if (!random_) random_.emplace(search.seed());
    return SampleUntriedPoint(search, *random_);
  }

 private:
  std::optional<RandomEngine> random_;
};

// Changes one knob at a time and keeps each change that helps. Where none does, it starts again from a random point.
class LocalStrategy {
 public:
  std::optional<Point> operator()(const Search& search) {
    if (!random_) {
      random_.emplace(search.seed());
      MoveTo(search, search.best().point);
    } else if (search.trials().back().seconds < search.Find(current_)->seconds) {
      MoveTo(search, search.trials().back().point);
    }
    while (!neighbours_.empty()) {
      std::swap(neighbours_[SampleIndex(neighbours_.size(), *random_)], neighbours_.back());
      Point point = std::move(neighbours_.back());
      neighbours_.pop_back();
      if (IsUntried(search, point)) return point;
    }
    MoveTo(search, SampleUntriedPoint(search, *random_));
    return current_;
  }

 private:
  void MoveTo(const Search& search, const Point& point) {
    current_ = point;
    neighbours_ = ListNeighbours(search.space(), point);
  }

  std::optional<RandomEngine> random_;
  Point current_;
  std::vector<Point> neighbours_;
};

}  // namespace

std::vector<std::string> StrategyNames() { return {"exhaustive", "random", "local", "guided"}; }

Strategy StrategyNamed(std::string_view name) {
  if (name == "exhaustive") return ExhaustiveStrategy();
  if (name == "random") return RandomStrategy();
  if (name == "local") return LocalStrategy();
  if (name == "guided") return MakeGuidedStrategy();
  ThrowError("unknown strategy '{}'; expected exhaustive, random, local or guided", name);
}

}  // namespace shapejit::tune
