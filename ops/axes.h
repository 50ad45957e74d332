#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shapejit/array.h"
#include "shapejit/error.h"

// Axes and per-dimension lists, as callers write them.
namespace shapejit::ops {

// An axis is out of range. Python raises it as numpy.exceptions.AxisError.
class AxisError : public Error {
 public:
  explicit AxisError(const std::string& message) : Error(ErrorCode::kInvalidArgument, message) {}
};

// Returns `axis` counted from the first dimension. Throws AxisError unless it is in [-rank, rank).
std::int64_t NormalizeAxis(std::int64_t axis, int rank);
// Normalizes each of `axes`, keeping their order. std::nullopt means every axis.
Dims NormalizeAxes(const std::optional<Ints>& axes, int rank);

// Returns `count` values. `values` has that many, or one to repeat, or none to repeat `default_value`.
Dims ExpandList(std::string_view name, const Ints& values, int count, std::int64_t default_value);

// Returns the dimensions from minor to major. One of size 1 or stride 0 keeps its row-major position.
Dims InferLayout(const View& view);

}  // namespace shapejit::ops
