#include "tune/checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "ir/scalar.h"
#include "reference/elementwise.h"
#include "shapejit/check.h"
#include "support/error.h"

namespace shapejit::tune {
namespace {

// In scalar operations. This many take the reference some tens of milliseconds.
constexpr double kMaxReferenceWork = 2e5;
// Enough to estimate a median without sorting a large result.
constexpr std::int64_t kMedianSampleCount = 4096;
// A few perturbed runs underestimate how far an element can move, so it may differ by a multiple of what they show.
constexpr int kPerturbedRunCount = 4;
constexpr double kSensitivityMargin = 8;

bool HasInexactOp(const ir::Module& module) {
  return std::ranges::any_of(module.computations, [](const ir::Computation& computation) {
    return std::ranges::any_of(computation.instructions, reference::IsApproximate);
  });
}

double EstimateReferenceWork(const ir::Module& module) {
  double work = 0;
  for (const ir::Computation& computation : module.computations) {
    for (const ir::Instruction& op : computation.instructions) {
      double taps = 1;
      for (const ir::WindowDim& dim : op.window) taps *= static_cast<double>(dim.size);
      for (const Shape& leaf : op.shape.Leaves()) work += taps * static_cast<double>(leaf.ElementCount());
    }
  }
  return work;
}

// The relative difference allowed between two correct schedules: 32 ulp, or 2 ulp for the 16-bit types, which
// accumulate in f32 and round once.
double GetRelativeTolerance(Type type) {
  switch (type) {
    case Type::kF64:
      return 32 * 0x1p-52;
    case Type::kF32:
      return 32 * 0x1p-23;
    case Type::kF16:
      return 2 * 0x1p-10;
    default:
      return 2 * 0x1p-7;
  }
}

double LoadElement(const std::byte* data, std::int64_t index, Type type) {
  if (type != Type::kF32) return ir::BitsToDouble(type, ir::LoadBits(data, index, SizeOf(type)));
  return reinterpret_cast<const float*>(data)[index];
}

}  // namespace

Checker::Checker(MeasurementBuffers& buffers, bool always_reference)
    : buffers_(buffers),
      is_inexact_(HasInexactOp(buffers.baseline().module().ir())),
      is_reference_cheap_(EstimateReferenceWork(buffers.baseline().module().ir()) <= kMaxReferenceWork),
      uses_reference_(always_reference || is_reference_cheap_),
      expected_(AllocateBytes(buffers.result_bytes())),
      median_magnitudes_(buffers.result_offsets().size()) {
  std::copy_n(buffers.RunOnPoison(buffers.baseline()).data(), buffers.result_bytes(), expected_.data());
  // The complement of each expected element, so that one that a candidate leaves unwritten cannot match.
  Literal poison = AllocateBytes(buffers.result_bytes());
  const auto* words = reinterpret_cast<const std::uint64_t*>(expected_.data());
  std::transform(words, words + buffers.result_bytes() / 8, reinterpret_cast<std::uint64_t*>(poison.data()),
                 std::bit_not());
  buffers.SetPoison(poison);
  if (const auto error_message = FindErrorInWinner(buffers.baseline()))
    ThrowError(ErrorCode::kInternal, "the default schedule is wrong, so there is nothing to tune against: {}",
               *error_message);
}

std::optional<std::string> Checker::FindError(const Executable& candidate) {
  const Literal& block = buffers_.RunOnPoison(candidate);
  if (auto overrun = FindOverrun(block)) return overrun;
  for (std::size_t result = 0; result < median_magnitudes_.size(); ++result) {
    std::optional<std::string> difference = FindDifference(block, result);
    if (!difference) continue;
    // A sum that cancels may be correct and yet far from the default's.
    if (is_reference_cheap_) return CompareWithReference(block);
    if (!is_inexact_ || !sensitivity_.empty()) return difference;
    MeasureSensitivity();
    return FindError(candidate);
  }
  return std::nullopt;
}

std::optional<std::string> Checker::FindErrorInWinner(const Executable& winner) {
  if (auto error_message = FindError(winner); error_message || !uses_reference_) return error_message;
  return CompareWithReference(buffers_.RunOnPoison(winner));
}

std::optional<std::string> Checker::FindOverrun(const Literal& block) const {
  const auto is_poison = [&](std::int64_t begin, std::int64_t end) {
    return std::all_of(block.data() + begin, block.data() + end,
                       [](std::byte byte) { return byte == std::byte{0xff}; });
  };
  const Dims& offsets = buffers_.result_offsets();
  for (std::size_t r = 0; r < offsets.size(); ++r) {
    const std::int64_t end = offsets[r] + buffers_.baseline().result_shapes()[r].ByteSize();
    if (!is_poison(offsets[r] - MeasurementBuffers::kMargin, offsets[r]) ||
        !is_poison(end, end + MeasurementBuffers::kMargin))
      return fmt::format("it writes outside result {}", r);
  }
  return std::nullopt;
}

std::optional<std::string> Checker::FindDifference(const Literal& block, std::size_t result) {
  const Shape& shape = buffers_.baseline().result_shapes()[result];
  const std::byte* actual_data = block.data() + buffers_.result_offsets()[result];
  const std::byte* expected_data = expected_.data() + buffers_.result_offsets()[result];
  if (std::memcmp(actual_data, expected_data, shape.ByteSize()) == 0) return std::nullopt;
  const Type type = shape.type();
  if (!IsFloat(type)) return fmt::format("result {}, {}, differs from the default's", result, shape.ToString());
  const double tolerance = is_inexact_ ? GetRelativeTolerance(type) : 0;
  const double median_magnitude = GetMedianMagnitude(result);
  for (std::int64_t i = 0, count = shape.ElementCount(); i < count; ++i) {
    const double actual = LoadElement(actual_data, i, type);
    const double expected = LoadElement(expected_data, i, type);
    if (std::isfinite(expected) && std::abs(actual - expected) <= tolerance * (std::abs(expected) + median_magnitude))
      continue;
    if (actual == expected || (std::isnan(actual) && std::isnan(expected))) continue;
    if (!sensitivity_.empty() && std::abs(actual - expected) <= kSensitivityMargin * sensitivity_[result][i]) continue;
    return fmt::format("result {}, {}: at offset {} it is {:.9g}, but the default gives {:.9g}", result,
                       shape.ToString(), i, actual, expected);
  }
  return std::nullopt;
}

// The median magnitude. An element that is small only by cancellation has the errors of its neighbours.
double Checker::GetMedianMagnitude(std::size_t result) {
  if (median_magnitudes_[result]) return *median_magnitudes_[result];
  const Shape& shape = buffers_.baseline().result_shapes()[result];
  const std::int64_t count = shape.ElementCount();
  std::vector<double> magnitudes;
  for (std::int64_t i = 0; i < count; i += count / kMedianSampleCount | 1) {
    const double size = std::abs(LoadElement(expected_.data() + buffers_.result_offsets()[result], i, shape.type()));
    if (std::isnormal(size)) magnitudes.push_back(size);
  }
  std::ranges::sort(magnitudes);
  return median_magnitudes_[result].emplace(magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2]);
}

// Rounding the inputs differently moves a result about as far as rounding the sums differently does.
void Checker::MeasureSensitivity() {
  const std::vector<Shape>& shapes = buffers_.baseline().result_shapes();
  for (const Shape& shape : shapes) sensitivity_.emplace_back(IsFloat(shape.type()) ? shape.ElementCount() : 0);
  for (int run = 1; run <= kPerturbedRunCount; ++run) {
    const Literal& block = buffers_.RunPerturbed(run);
    for (std::size_t r = 0; r < shapes.size(); ++r) {
      const std::int64_t offset = buffers_.result_offsets()[r];
      for (std::int64_t i = 0; float& max_change : sensitivity_[r]) {
        const auto change = static_cast<float>(std::abs(LoadElement(block.data() + offset, i, shapes[r].type()) -
                                                        LoadElement(expected_.data() + offset, i, shapes[r].type())));
        if (std::isfinite(change)) max_change = std::max(max_change, change);
        ++i;
      }
    }
  }
}

std::optional<std::string> Checker::CompareWithReference(const Literal& block) const {
  std::vector<Literal> results;
  for (const Shape& shape : buffers_.baseline().result_shapes()) {
    const std::byte* from = block.data() + buffers_.result_offsets()[results.size()];
    std::copy_n(from, shape.ByteSize(), results.emplace_back(shape).data());
  }
  return FindMismatch(buffers_.baseline().module(), buffers_.CopyInputs(), results);
}

}  // namespace shapejit::tune
