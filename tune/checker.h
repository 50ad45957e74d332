#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/measurement_buffers.h"

namespace shapejit::tune {

// Decides whether a candidate is correct. The reference interpreter takes thousands of times as long as a kernel, so
// candidates are compared with the default's results, and the reference confirms them only for small modules.
class Checker {
 public:
  // Runs the baseline, and throws if its results are wrong.
  Checker(MeasurementBuffers& buffers, bool always_reference);

  // Runs `candidate` on poisoned result buffers. Returns a description of the first error, or nullopt.
  std::optional<std::string> FindError(const Executable& candidate);
  // As FindError, and then compares with the reference interpreter if uses_reference().
  std::optional<std::string> FindErrorInWinner(const Executable& winner);

  bool uses_reference() const { return uses_reference_; }

 private:
  std::optional<std::string> FindOverrun(const Literal& block) const;
  std::optional<std::string> FindDifference(const Literal& block, std::size_t result);
  std::optional<std::string> CompareWithReference(const Literal& block) const;
  double GetMedianMagnitude(std::size_t result);
  void MeasureSensitivity();

  MeasurementBuffers& buffers_;
  bool is_inexact_;
  bool is_reference_cheap_;
  bool uses_reference_;
  Literal expected_;
  std::vector<std::optional<double>> median_magnitudes_;
  // How far each element moves when the inputs are perturbed. Empty until a candidate needs it.
  std::vector<std::vector<float>> sensitivity_;
};

}  // namespace shapejit::tune
