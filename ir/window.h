#pragma once

#include <cstdint>

#include "ir/module.h"

// The geometry of a window along one dimension. verify/window.h has the checks that rule out overflow.
namespace shapejit::ir {

// Returns the length of the range that `count` elements cover when they are `spacing` apart.
constexpr std::int64_t ComputeSpan(std::int64_t count, std::int64_t spacing) {
  return count == 0 ? 0 : ((count - 1) * spacing) + 1;
}

// Returns the number of positions of `window` over an input of `extent` elements.
constexpr std::int64_t CountWindows(const WindowDim& window, std::int64_t extent) {
  const std::int64_t padded_extent = window.pad_low + ComputeSpan(extent, window.base_dilation) + window.pad_high;
  const std::int64_t window_span = ComputeSpan(window.size, window.window_dilation);
  return padded_extent < window_span ? 0 : ((padded_extent - window_span) / window.stride) + 1;
}

}  // namespace shapejit::ir
