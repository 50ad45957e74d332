#pragma once

#include <cstdint>

#include "shapejit/tune.h"

namespace shapejit::tune {

// Where trials come from: the machine, or a recording.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  // Returns Trial::code, which is much cheaper than an evaluation.
  virtual std::uint64_t ComputeCodeHash(const Point& point) = 0;
  virtual Trial Evaluate(const Point& point, const Search& search) = 0;
  // The time used so far, plus an estimate of the final measurements that follow the search.
  virtual double GetSpentSeconds() const = 0;
};

// Throws if an option is invalid.
void CheckOptions(const Options& options);

// Adds trials to `search` until a budget runs out or another Stop condition holds. Existing trials count too.
Stop RunSearch(Search& search, Evaluator& evaluator, const Options& options, double floor_seconds);

}  // namespace shapejit::tune
