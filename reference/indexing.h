#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "shapejit/literal.h"
#include "shapejit/shape.h"
#include "support/interrupt.h"

namespace shapejit::reference {

// The arrays of an instruction's value, or of its operands, with tuples flattened. All are row-major.
using Arrays = std::vector<Literal>;

inline Literal MakeRowMajorZeros(const Shape& shape) { return Literal(Shape(shape.type(), shape.dims())); }

// These two share the elements of `x` if its layout is already right.
inline Literal ConvertToLayout(const Shape& shape, const Literal& x) {
  return x.shape().minor_to_major() == shape.minor_to_major() ? x : x.Relayout(shape.minor_to_major());
}
inline Literal ConvertToRowMajor(const Literal& x) {
  return ConvertToLayout(Shape(x.shape().type(), x.shape().dims()), x);
}

inline std::int64_t Offset(const Dims& index, const Dims& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

inline bool Contains(const Dims& list, std::int64_t value) { return std::ranges::find(list, value) != list.end(); }

// Calls visit(index, count of earlier indices) for every index of an array, in row-major order.
template <typename Visit>
void ForEachIndex(const Dims& dims, Visit visit) {
  if (Contains(dims, 0)) return;
  Dims index(dims.size());
  for (std::int64_t count = 0;; ++count) {
    PollInterrupt(count);
    visit(index, count);
    std::size_t d = dims.size();
    for (; d > 0 && ++index[d - 1] == dims[d - 1]; --d) index[d - 1] = 0;
    if (d == 0) return;
  }
}

}  // namespace shapejit::reference
