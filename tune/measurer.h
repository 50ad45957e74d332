#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tune/environment.h"
#include "tune/measurement_buffers.h"

namespace shapejit::tune {

double ComputeMedian(std::vector<double> values);

// Batches of a candidate, each paired with an adjacent batch of the baseline, so that a transient load affects both.
struct PairedSamples {
  std::vector<double> candidate;  // The seconds of one run, in each batch.
  std::vector<double> baseline;

  std::vector<double> ComputeRatios() const;
  double ComputeMedianRatio() const { return ComputeMedian(ComputeRatios()); }
  // Whether the candidate wins by a margin in so many pairs that chance would explain it with a probability of about
  // 2%.
  bool IsSignificant() const;
};

// Times schedules against the baseline, which is the default schedule.
class Measurer {
 public:
  // Times the baseline and the memory floor.
  Measurer(MeasurementBuffers& buffers, Environment& environment);

  double baseline_seconds() const { return baseline_seconds_; }
  double floor_seconds() const { return floor_seconds_; }

  // A quick measurement, which ends early if the candidate is clearly slower than `best_ratio`.
  PairedSamples MeasureCandidate(const Executable& candidate, double best_ratio);
  // Returns the index of the fastest of `finalists`, timed round-robin in longer batches.
  std::size_t RankFinalists(std::span<const Executable> finalists);
  // Times enough longer batches for IsSignificant.
  PairedSamples CompareWithBaseline(const Executable& candidate);
  // Estimates the time of RankFinalists and CompareWithBaseline together.
  double EstimateFinalSeconds(int finalist_count) const;

 private:
  struct RoundCounts {
    int candidate;
    int leader;  // For a candidate that seems the best so far: the minimum of many noisy times is biased low.
    int ranking;
    int comparison;
  };

  RoundCounts GetRoundCounts() const;
  double Time(const std::function<void()>& run, const Executable* executable, int repeats);
  double MeasureSample(const std::function<void()>& run, const Executable* executable, double batch_seconds);
  double MeasureSample(const Executable& executable, double batch_seconds);
  void AddPair(const Executable& candidate, double batch_seconds, PairedSamples& pairs);
  bool IsSlow() const;

  MeasurementBuffers& buffers_;
  Environment& environment_;
  double baseline_seconds_ = 0;
  double floor_seconds_ = 0;
};

}  // namespace shapejit::tune
