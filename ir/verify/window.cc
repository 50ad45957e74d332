#include "ir/verify/window.h"

#include <algorithm>

#include "ir/verify/op_view.h"
#include "ir/window.h"

namespace shapejit::ir {

void CheckWindow(const WindowDim& window, std::int64_t extent) {
  CheckAtLeast(window.size, 1, "the window's size");
  CheckAtLeast(window.stride, 1, "the window's stride");
  CheckAtLeast(window.base_dilation, 1, "the base dilation (lhs_dilate)");
  CheckAtLeast(window.window_dilation, 1, "the window dilation (rhs_dilate)");
  if (extent > 0) CheckExtent(WideInt{extent - 1} * window.base_dilation + 1, "the dilated input");
  CheckExtent(WideInt{window.size - 1} * window.window_dilation + 1, "the dilated window");
  CheckExtent(window.pad_low, "the padding");
  CheckExtent(window.pad_high, "the padding");
}

void PadToSame(WindowDim& window, std::int64_t extent) {
  CheckWindow(window, extent);
  const std::int64_t input_span = ComputeSpan(extent, window.base_dilation);
  const std::int64_t window_count = (input_span + window.stride - 1) / window.stride;
  const std::int64_t covered_span =
      ((window_count - 1) * window.stride) + ComputeSpan(window.size, window.window_dilation);
  const std::int64_t total = std::max<std::int64_t>(covered_span - input_span, 0);
  window.pad_low = total / 2;
  window.pad_high = total - window.pad_low;
}

}  // namespace shapejit::ir
