#include "tune/measurer.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "runtime/engine.h"
#include "tune/floor.h"

namespace shapejit::tune {
namespace {

// Batches hide the cost of the clock, and of waiting for a GPU.
constexpr double kCandidateBatchSeconds = 250e-6;
constexpr double kFinalBatchSeconds = 1e-3;
// A run this long outlasts what the one before left in the caches, so it needs no warm-up, and gets fewer rounds.
constexpr double kSlowSeconds = 4e-3;
constexpr double kMinRunSeconds = 1e-9;  // Keeps ratios finite.

// A candidate this many times slower than the best gets no more rounds.
constexpr double kEarlyExitRatio = 1.3;
// A run this many times longer than a batch should be is not repeated.
constexpr double kMaxRepeatedRatio = 10;
// A pair counts as a win only if the candidate is faster by this fraction.
constexpr double kMinGain = 0.02;

}  // namespace

double ComputeMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::vector<double> PairedSamples::ComputeRatios() const {
  return std::views::zip_transform(std::divides(), candidate, baseline) | std::ranges::to<std::vector>();
}

// A sign test. By chance, n pairs have n / 2 wins with a standard deviation of sqrt(n) / 2. This asks for 2.2 standard
// deviations more: 16 of 21, or 8 of 9.
bool PairedSamples::IsSignificant() const {
  const auto count = static_cast<double>(candidate.size());
  const auto wins = std::ranges::count_if(ComputeRatios(), [](double ratio) { return ratio < 1 - kMinGain; });
  return static_cast<double>(wins) >= count / 2 + 1.1 * std::sqrt(count);
}

Measurer::Measurer(MeasurementBuffers& buffers, Environment& environment)
    : buffers_(buffers), environment_(environment) {
  const Executable& baseline = buffers.baseline();
  baseline_seconds_ = Time([&] { buffers.Run(baseline, buffers.GetNextBlocks()); }, &baseline, 1);
  baseline_seconds_ = MeasureSample(baseline, kCandidateBatchSeconds);
  const std::vector<std::function<void()>> floors = MakeTransferRuns(buffers);
  std::vector<double> baseline_samples;
  std::vector<double> floor_ratios;
  for (int round = 0; round < GetRoundCounts().ranking; ++round) {
    baseline_samples.push_back(MeasureSample(baseline, kFinalBatchSeconds));
    double floor = INFINITY;
    for (const auto& run : floors) floor = std::min(floor, MeasureSample(run, nullptr, kCandidateBatchSeconds));
    floor_ratios.push_back(floor / baseline_samples.back());
  }
  baseline_seconds_ = ComputeMedian(baseline_samples);
  // Too high a floor would end a search that still had much to gain.
  floor_seconds_ = std::ranges::min(floor_ratios) * baseline_seconds_;
}

bool Measurer::IsSlow() const { return baseline_seconds_ >= kSlowSeconds; }

Measurer::RoundCounts Measurer::GetRoundCounts() const {
  if (IsSlow()) return {.candidate = 2, .leader = 3, .ranking = 2, .comparison = 9};
  return {.candidate = 3, .leader = 7, .ranking = 7, .comparison = 21};
}

double Measurer::Time(const std::function<void()>& run, const Executable* executable, int repeats) {
  const auto batch = [&] {
    for (int i = 0; i < repeats; ++i) run();
    buffers_.baseline().engine().Wait();
  };
  return std::max(environment_.Time(batch, executable, repeats) / repeats, kMinRunSeconds);
}

// Every batch has the same number of runs, so that its fixed cost favours no schedule.
double Measurer::MeasureSample(const std::function<void()>& run, const Executable* executable, double batch_seconds) {
  const double first = Time(run, executable, 1);  // It wakes the threads, and warms the caches.
  if (IsSlow() || first > kMaxRepeatedRatio * std::max(batch_seconds, baseline_seconds_)) return first;
  return Time(run, executable, static_cast<int>(std::ceil(batch_seconds / baseline_seconds_)));
}

double Measurer::MeasureSample(const Executable& executable, double batch_seconds) {
  return MeasureSample([&] { buffers_.Run(executable, buffers_.GetNextBlocks()); }, &executable, batch_seconds);
}

// Alternates which of the two runs first.
void Measurer::AddPair(const Executable& candidate, double batch_seconds, PairedSamples& pairs) {
  const bool baseline_first = pairs.candidate.size() % 2 == 0;
  if (baseline_first) pairs.baseline.push_back(MeasureSample(buffers_.baseline(), batch_seconds));
  pairs.candidate.push_back(MeasureSample(candidate, batch_seconds));
  if (!baseline_first) pairs.baseline.push_back(MeasureSample(buffers_.baseline(), batch_seconds));
}

PairedSamples Measurer::MeasureCandidate(const Executable& candidate, double best_ratio) {
  const RoundCounts rounds = GetRoundCounts();
  PairedSamples pairs;
  for (int round = 1;; ++round) {
    AddPair(candidate, kCandidateBatchSeconds, pairs);
    // One bad batch may be an interruption, so it drops only a candidate that is slower by the ratio squared.
    const double limit = best_ratio * kEarlyExitRatio * (round == 1 ? kEarlyExitRatio : 1);
    if (std::ranges::min(pairs.ComputeRatios()) > limit) return pairs;
    if (round >= (pairs.ComputeMedianRatio() < best_ratio ? rounds.leader : rounds.candidate)) return pairs;
  }
}

std::size_t Measurer::RankFinalists(std::span<const Executable> finalists) {
  if (finalists.size() == 1) return 0;
  std::vector<std::vector<double>> samples(finalists.size());
  for (int round = 0; round < GetRoundCounts().ranking; ++round) {
    for (std::size_t offset = 0; offset < finalists.size(); ++offset) {
      const std::size_t i = (offset + round) % finalists.size();
      samples[i].push_back(MeasureSample(finalists[i], kFinalBatchSeconds));
    }
  }
  return std::ranges::min_element(samples, {}, ComputeMedian) - samples.begin();
}

PairedSamples Measurer::CompareWithBaseline(const Executable& candidate) {
  PairedSamples pairs;
  for (int round = 0; round < GetRoundCounts().comparison; ++round) AddPair(candidate, kFinalBatchSeconds, pairs);
  return pairs;
}

double Measurer::EstimateFinalSeconds(int finalist_count) const {
  const RoundCounts rounds = GetRoundCounts();
  const double runs = IsSlow() ? 1 : 1 + std::ceil(kFinalBatchSeconds / baseline_seconds_);
  return runs * baseline_seconds_ * (finalist_count * rounds.ranking + 2 * rounds.comparison);
}

}  // namespace shapejit::tune
