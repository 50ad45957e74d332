#pragma once

#include <cstdint>

#include "shapejit/shape.h"

namespace shapejit::ir {

// {rank - 1, ..., 1, 0}
Dims RowMajorLayout(std::size_t rank);

// Returns the dimensions from minor to major. A stride of 0 counts as major, and equal strides keep row-major order.
Dims SortDimsByStride(const Dims& strides);

// Whether `values` holds each of 0 .. size - 1 once. `size` is at most kMaxRank.
bool IsPermutation(const Dims& values, int size);

// Returns the number of arrays and tuples inside `shape`, at any depth.
std::int64_t CountTupleElements(const Shape& shape);
// These throw kResourceExhausted above kMaxTupleSize and kMaxTupleDepth.
void CheckTupleSize(std::int64_t size);
void CheckTupleDepth(int depth);

// Calls visit(offset) for each element, in row-major order of the logical index. Offsets count elements.
template <typename Visit>
void ForEachOffset(const Shape& shape, Visit visit) {
  const std::int64_t count = shape.ElementCount();
  if (shape.IsRowMajor()) {
    for (std::int64_t offset = 0; offset < count; ++offset) visit(offset);
    return;
  }
  const Dims strides = shape.Strides();
  Dims index(shape.rank());
  for (std::int64_t i = 0, offset = 0; i < count; ++i) {
    visit(offset);
    for (int d = shape.rank() - 1; d >= 0; --d) {
      offset += strides[d];
      if (++index[d] < shape.dims()[d]) break;
      offset -= index[d] * strides[d];
      index[d] = 0;
    }
  }
}

}  // namespace shapejit::ir
