#include "shapejit/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "reference/agreement.h"
#include "reference/interpreter.h"
#include "reference/scalar.h"

// The check has two steps. First each element is compared with the interpreter's, within the tolerance of its result's
// Agreement. The elements of kRounding results that fail may be ill-conditioned, so the interpreter then runs again
// with random rounding errors, and an element passes if one of those runs moves it comparably.
namespace shapejit {
namespace reference {
namespace {

// An element at a discontinuity changes in about every second run, so all runs miss it with a probability of 2^-24.
constexpr int kNoisyRunCount = 24;
// A kernel's error may be this many times the largest that the runs sample.
constexpr int kNoiseMargin = 4;

Real ReadReal(const Literal& x, std::int64_t offset) { return ToReal(Read(x, offset), x.shape().type()); }

bool IsSameValue(Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Returns the offsets of the elements that are outside the tolerance of `agreement`.
Dims FindMismatchedOffsets(const Literal& actual, const Literal& expected, Agreement agreement) {
  const Type type = expected.shape().type();
  const int max_ulps = agreement != Agreement::kRounding ? 0 : IsHalf(type) ? 1 : 4;
  Dims offsets;
  for (std::int64_t i = 0, count = expected.shape().ElementCount(); i < count; ++i) {
    if (ReadBits(actual, i) == ReadBits(expected, i)) continue;
    if (agreement != Agreement::kBits && IsFloat(type)) {
      const Real a = ReadReal(actual, i);
      const Real b = ReadReal(expected, i);
      if (IsSameValue(a, b) || std::abs(a - b) <= max_ulps * Ulp(b, type)) continue;
    }
    offsets.push_back(i);
  }
  return offsets;
}

// Whether rounding errors that move an element from `expected` to `noisy` could also move it to `actual`.
bool IsExplainedByNoise(Real actual, Real expected, Real noisy) {
  if (IsSameValue(noisy, expected)) return false;
  if (std::isfinite(expected) && std::isfinite(noisy)) {
    return std::abs(actual - expected) <= kNoiseMargin * std::abs(noisy - expected);
  }
  // The element is next to a singularity, where a kernel may produce an infinity or a NaN.
  if (!std::isfinite(actual)) return true;
  // Next to a pole or an overflow, the magnitude is unbounded above, and the sign flips across a pole.
  if (std::isinf(noisy) && std::isfinite(expected)) return kNoiseMargin * std::abs(actual) >= std::abs(expected);
  if (std::isinf(expected) && std::isfinite(noisy)) return kNoiseMargin * std::abs(actual) >= std::abs(noisy);
  // Next to the boundary of a domain, as in sqrt(0), only the runs inside the domain bound a finite value.
  return std::isnan(expected) && std::isfinite(noisy) && std::abs(actual) <= kNoiseMargin * std::abs(noisy);
}

std::string DescribeMismatch(std::size_t result, const Literal& actual, const Literal& expected, const Dims& offsets) {
  const std::int64_t offset = offsets[0];
  const Shape& shape = expected.shape();
  Dims index = shape.Strides();
  for (int d = 0; d < shape.rank(); ++d) index[d] = offset / index[d] % shape.dims()[d];
  const int digit_count = SizeOf(shape.type()) == 8 ? 20 : 10;
  return fmt::format(
      "result {}, {}: {} of {} elements differ; at [{}] it is {:.{}g} ({:#x}), but the reference gives {:.{}g} ({:#x})",
      result, shape.ToString(), offsets.size(), shape.ElementCount(), fmt::join(index, ","), ReadReal(actual, offset),
      digit_count, ReadBits(actual, offset), ReadReal(expected, offset), digit_count, ReadBits(expected, offset));
}

std::optional<std::string> CompareResults(const ir::Module& module, const std::vector<Literal>& inputs,
                                          std::vector<Literal> actual) {
  const std::vector<Literal> expected = Evaluate(module, inputs);
  if (actual.size() != expected.size()) {
    return fmt::format("{} results, but the reference gives {}", actual.size(), expected.size());
  }
  const std::vector<Agreement> agreements = InferAgreements(module);
  std::vector<Dims> mismatches;
  for (std::size_t r = 0; r < expected.size(); ++r) {
    if (!actual[r].shape().EqualIgnoringLayout(expected[r].shape())) {
      return fmt::format("result {} is {}, but the reference gives {}", r, actual[r].shape().ToString(),
                         expected[r].shape().ToString());
    }
    actual[r] = ConvertToLayout(expected[r].shape(), actual[r]);
    mismatches.push_back(FindMismatchedOffsets(actual[r], expected[r], agreements[r]));
    if (agreements[r] != Agreement::kRounding && !mismatches[r].empty()) {
      return DescribeMismatch(r, actual[r], expected[r], mismatches[r]);
    }
  }

  for (int run = 1; run <= kNoisyRunCount && !std::ranges::all_of(mismatches, &Dims::empty); ++run) {
    const std::vector<Literal> noisy = Evaluate(module, inputs, run);
    for (std::size_t r = 0; r < expected.size(); ++r) {
      std::erase_if(mismatches[r], [&](std::int64_t i) {
        return IsExplainedByNoise(ReadReal(actual[r], i), ReadReal(expected[r], i), ReadReal(noisy[r], i));
      });
    }
  }
  for (const auto [r, offsets] : std::views::enumerate(mismatches)) {
    if (!offsets.empty()) return DescribeMismatch(r, actual[r], expected[r], offsets);
  }
  return std::nullopt;
}

}  // namespace
}  // namespace reference

std::vector<Literal> RandomInputs(const Module& module, std::uint64_t seed) {
  const std::vector<Shape> shapes = module.ParameterShapes();
  std::vector<Literal> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back(Literal::Random(shape, seed * shapes.size() + inputs.size()));
  return inputs;
}

std::optional<std::string> FindMismatch(const Module& module, const std::vector<Literal>& inputs,
                                        const std::vector<Literal>& results) {
  return reference::CompareResults(module.ir(), reference::ArrangeInputs(module.ParameterShapes(), inputs), results);
}

}  // namespace shapejit
