#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "shapejit/literal.h"

namespace shapejit::test {

Literal MakeF32(Dims dims, const std::vector<double>& values);

// Returns the array whose element at each index is value(index).
Literal TabulateArray(const Shape& shape, const std::function<double(const Dims&)>& value);
// Returns `first`, `first` + 1, ... in row-major order.
Literal MakeSequence(const Shape& shape, double first);
Literal SampleNormal(const Shape& shape, double mean, double deviation, std::uint64_t seed = 0);

// Returns the index of the element at `position` in row-major order.
Dims UnravelIndex(const Dims& dims, std::int64_t position);

}  // namespace shapejit::test
