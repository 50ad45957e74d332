#include "ir/dims.h"

#include <algorithm>
#include <bitset>
#include <numeric>

#include "ir/limits.h"
#include "support/error.h"

namespace shapejit::ir {

Dims RowMajorLayout(std::size_t rank) {
  Dims layout(rank);
  std::iota(layout.rbegin(), layout.rend(), 0);
  return layout;
}

Dims SortDimsByStride(const Dims& strides) {
  Dims order = RowMajorLayout(strides.size());
  std::ranges::stable_sort(order, {},
                           [&](std::int64_t dim) { return strides[dim] == 0 ? INT64_MAX : std::abs(strides[dim]); });
  return order;
}

bool IsPermutation(const Dims& values, int size) {
  std::bitset<kMaxRank> seen;
  for (const std::int64_t value : values) {
    if (value < 0 || value >= size || seen[value]) return false;
    seen[value] = true;
  }
  return std::ssize(values) == size;
}

std::int64_t CountTupleElements(const Shape& shape) {
  std::int64_t size = 0;
  for (const Shape& element : shape.elements()) size += 1 + CountTupleElements(element);
  return size;
}

void CheckTupleSize(std::int64_t size) {
  if (size > kMaxTupleSize) {
    ThrowError(ErrorCode::kResourceExhausted, "a tuple has more elements than the limit of {}", kMaxTupleSize);
  }
}

void CheckTupleDepth(int depth) {
  if (depth > kMaxTupleDepth) {
    ThrowError(ErrorCode::kResourceExhausted, "tuples nest deeper than the limit of {}", kMaxTupleDepth);
  }
}

}  // namespace shapejit::ir
