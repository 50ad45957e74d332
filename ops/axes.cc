#include "ops/axes.h"

#include <algorithm>
#include <numeric>

#include "ir/dims.h"
#include "support/error.h"

namespace shapejit::ops {

std::int64_t NormalizeAxis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw AxisError(fmt::format("axis {} is out of range for an array of rank {}", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

Dims NormalizeAxes(const std::optional<Ints>& axes, int rank) {
  Dims normalized(axes ? 0 : rank);
  std::iota(normalized.begin(), normalized.end(), 0);
  for (const std::int64_t axis : axes.value_or(Ints())) {
    if (std::ranges::contains(normalized, NormalizeAxis(axis, rank))) ThrowError("axis {} is given twice", axis);
    normalized.push_back(NormalizeAxis(axis, rank));
  }
  return normalized;
}

Dims ExpandList(std::string_view name, const Ints& values, int count, std::int64_t default_value) {
  if (values.size() == count) return values.ToDims();
  if (values.size() > 1) ThrowError("{} has {} entries; expected {}, or one for all", name, values.size(), count);
  Dims expanded(count, values.empty() ? default_value : values[0]);
  return expanded;
}

Dims InferLayout(const View& view) {
  if (view.strides.size() != view.rank())
    ThrowError("a view of rank {} has {} strides", view.rank(), view.strides.size());
  // SortDimsByStride puts zero strides last, so `sorted` starts with the significant dimensions. Compile rejects a
  // stride that the clamp changes.
  Dims strides(view.rank());
  for (int d = 0; d < view.rank(); ++d) {
    if (view.dims[d] > 1) strides[d] = std::clamp<std::int64_t>(view.strides[d], -INT64_MAX + 1, INT64_MAX - 1);
  }
  const Dims sorted = ir::SortDimsByStride(strides);
  Dims order = ir::RowMajorLayout(view.rank());
  for (auto next = sorted.begin(); std::int64_t& d : order) {
    if (strides[d] != 0) d = *next++;
  }
  return order;
}

}  // namespace shapejit::ops
