// General, rolling and cumulative windows.

#include "ir/verify/window.h"
#include "ops/axes.h"
#include "ops/reductions.h"
#include "ops/request.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

WindowSpec MakeWindow(const WindowOptions& options, const Ints& dims) {
  const int rank = dims.size();
  const Dims low = ExpandList("the padding", options.padding_low, rank, 0);
  const Dims high = ExpandList("the padding", options.padding_high, rank, 0);
  if (options.pad_to_same && !(options.padding_low.empty() && options.padding_high.empty())) {
    ThrowError("pad_to_same cannot be combined with explicit padding");
  }
  WindowSpec window{.size = ExpandList("the window", options.size, rank, 1),
                    .strides = ExpandList("the stride", options.strides, rank, 1),
                    .padding = ExplicitPadding(),
                    .base_dilations = ExpandList("the base dilation", options.base_dilation, rank, 1),
                    .window_dilations = ExpandList("the dilation", options.dilation, rank, 1)};
  for (int d = 0; d < rank; ++d) {
    ir::WindowDim dim{.size = window.size[d],
                      .stride = window.strides[d],
                      .pad_low = low[d],
                      .pad_high = high[d],
                      .base_dilation = window.base_dilations[d],
                      .window_dilation = window.window_dilations[d]};
    if (options.pad_to_same) ir::PadToSame(dim, dims[d]);
    GetPadding(window).emplace_back(dim.pad_low, dim.pad_high);
  }
  return window;
}

WindowSpec MakeAxisWindow(std::int64_t axis, int rank, std::int64_t size, std::int64_t low, std::int64_t high) {
  WindowSpec window = MakeUnitWindow(rank);
  window.size[axis] = size;
  GetPadding(window)[axis] = {low, high};
  return window;
}

}  // namespace

RollingMode RollingModeNamed(std::string_view name) {
  if (name == "valid") return RollingMode::kValid;
  if (name == "trailing") return RollingMode::kTrailing;
  if (name == "same") return RollingMode::kSame;
  ThrowError("unknown mode '{}'; expected valid, trailing or same", name);
}

Call<> ReduceWindow(const View& x, Reduction reduction, const WindowOptions& options, const Settings& settings) {
  const auto build = [&](Builder& /*b*/, const Parameters& parameters) -> Outputs {
    return {{ReduceWindows(*parameters[0], reduction, MakeWindow(options, x.dims), options.type), InferLayout(x)}};
  };
  return Request("reduce_window", settings, {&x})
      .AddToKey(reduction, options.size, options.strides, options.padding_low, options.padding_high,
                options.pad_to_same, options.dilation, options.base_dilation, options.type)
      .Specialize(build);
}

Call<> Rolling(const View& x, Reduction reduction, const RollingOptions& options, const Settings& settings) {
  const auto build = [&](Builder& /*b*/, const Parameters& parameters) -> Outputs {
    const std::int64_t axis = NormalizeAxis(options.axis, x.rank());
    const std::int64_t size = options.window;
    if (size < 1) ThrowError("the window is {}; expected at least 1", size);
    if (options.mode == RollingMode::kValid && size > x.dims[axis]) {
      ThrowError("the window is {}, but axis {} has only {}", size, axis, FormatCount(x.dims[axis], "element"));
    }
    const std::int64_t padding = options.mode == RollingMode::kValid ? 0 : size - 1;
    const std::int64_t high = options.mode == RollingMode::kSame ? padding / 2 : 0;
    const WindowSpec window = MakeAxisWindow(axis, x.rank(), size, padding - high, high);
    return {{ReduceWindows(*parameters[0], reduction, window, options.type), InferLayout(x)}};
  };
  return Request("rolling", settings, {&x})
      .AddToKey(reduction, options.window, options.axis, options.mode, options.type)
      .Specialize(build);
}

Call<> Cumulative(const View& x, Reduction reduction, const CumulativeOptions& options, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    // As in NumPy, a scalar counts as a vector of one element.
    const Op input = options.axis && x.rank() > 0 ? *parameters[0]
                                                  : b.Reshape(*parameters[0], {parameters[0]->shape().ElementCount()});
    const Shape shape = input.shape();
    const std::int64_t axis = NormalizeAxis(options.axis.value_or(0), shape.rank());
    const std::int64_t padding = std::max<std::int64_t>(shape.dims()[axis] - 1, 0);
    const std::int64_t high = options.reverse ? padding : 0;
    const WindowSpec window = MakeAxisWindow(axis, shape.rank(), padding + 1, padding - high, high);
    return {{ReduceWindows(input, reduction, window, options.type, /*zero=*/-0.0), shape.minor_to_major()}};
  };
  return Request("cumulative", settings, {&x})
      .AddToKey(reduction, options.axis, options.reverse, options.type)
      .Specialize(build);
}

}  // namespace shapejit::ops
