#include "tests/xla/window_oracle.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/dims.h"
#include "tests/xla/arrays.h"

namespace shapejit::test {
namespace {

constexpr std::int64_t kMaxFullyCheckedElements = 1 << 20;
constexpr std::int64_t kSampleStep = 61;  // A prime, so that every lane and border is visited.

struct WindowPositions {
  std::int64_t first;  // Where the first window starts.
  std::int64_t count = 0;
};

WindowPositions ComputeWindowPositions(const WindowSpec& window, int d, std::int64_t size) {
  const std::int64_t stride = window.strides[d];
  std::pair<std::int64_t, std::int64_t> padding;
  if (const auto* explicit_padding = std::get_if<ExplicitPadding>(&window.padding)) {
    padding = (*explicit_padding)[d];
  } else if (std::get<Padding>(window.padding) == Padding::kSame && size > 0) {
    const std::int64_t overhang = std::max<std::int64_t>(0, window.size[d] - 1 - (size - 1) % stride);
    padding = {overhang / 2, (overhang + 1) / 2};
  }
  WindowPositions positions{.first = -padding.first};
  while (positions.first + positions.count * stride + window.size[d] <= size + padding.second) ++positions.count;
  return positions;
}

}  // namespace

::testing::AssertionResult MatchesReduceWindow(const Literal& result, const Literal& input, double init,
                                               const std::function<double(double, double)>& reducer,
                                               const WindowSpec& window) {
  const Shape& shape = input.shape();
  Dims first;
  Dims counts;
  for (int d = 0; d < shape.rank(); ++d) {
    const WindowPositions positions = ComputeWindowPositions(window, d, shape.dims()[d]);
    first.push_back(positions.first);
    counts.push_back(positions.count);
  }
  const Shape expected_shape(shape.type(), counts);
  if (!result.shape().EqualIgnoringLayout(expected_shape)) {
    return ::testing::AssertionFailure() << result.shape().ToString() << ", but expected " << expected_shape.ToString();
  }

  std::vector<Dims> taps(Shape(shape.type(), window.size).ElementCount());
  for (std::int64_t i = 0; i < std::ssize(taps); ++i) taps[i] = UnravelIndex(window.size, i);
  const double rounding = shape.type() == Type::kBF16 ? 0x1p-8 : 0;
  const std::int64_t step = expected_shape.ElementCount() > kMaxFullyCheckedElements ? kSampleStep : 1;
  Dims input_index(shape.rank());
  for (std::int64_t position = 0; position < expected_shape.ElementCount(); position += step) {
    const Dims index = UnravelIndex(counts, position);
    double expected = init;
    double magnitude = 0;
    for (const Dims& tap : taps) {
      bool is_in_bounds = true;
      for (int d = 0; d < shape.rank(); ++d) {
        input_index[d] = first[d] + index[d] * window.strides[d] + tap[d];
        is_in_bounds &= 0 <= input_index[d] && input_index[d] < shape.dims()[d];
      }
      if (!is_in_bounds) continue;
      const double element = input.Get(input_index);
      expected = reducer(expected, element);
      magnitude += std::abs(element);
    }
    const double actual = result.Get(index);
    if (actual == expected || std::abs(actual - expected) <= rounding * std::abs(expected) + 1e-6 * magnitude) continue;
    return ::testing::AssertionFailure() << fmt::format("the element at [{}] is {}, but expected {}",
                                                        fmt::join(index, ","), actual, expected);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace shapejit::test
