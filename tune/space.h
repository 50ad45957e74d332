#pragma once

#include <optional>
#include <random>
#include <vector>

#include "runtime/tuning/schedules.h"
#include "shapejit/tune.h"

namespace shapejit::tune {

// The standard's distributions differ between libraries, and a seed should mean the same everywhere.
using RandomEngine = std::mt19937_64;
inline std::size_t SampleIndex(std::size_t count, RandomEngine& random) { return random() % count; }

Point SamplePoint(const Space& space, RandomEngine& random);
// The search must not be exhausted.
Point SampleUntriedPoint(const Search& search, RandomEngine& random);
bool IsUntried(const Search& search, const Point& point);
// The points that differ in one knob, whether or not the space contains them.
std::vector<Point> ListNeighbours(const Space& space, const Point& point);
// Returns `point` with `count` randomly chosen knobs, not necessarily distinct, set to random values.
Point MutatePoint(const Space& space, Point point, int count, RandomEngine& random);

Settings GetSettings(const Space& space, const Point& point);
// Returns nullopt if `space` lacks one of the knobs or values of `settings`.
std::optional<Point> FindPoint(const Space& space, const Settings& settings);

}  // namespace shapejit::tune
