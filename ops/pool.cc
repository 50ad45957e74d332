// Pooling with PyTorch's arithmetic for sizes, padding and divisors.

#include "ops/axes.h"
#include "ops/reductions.h"
#include "ops/request.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

// Keeps products of two arguments far from overflow.
constexpr std::int64_t kMaxPoolArgument = INT32_MAX;
// The gradient of a dilated window has a term for each tap.
constexpr double kMaxDilatedTaps = 1024;

Dims ExpandAndCheckList(std::string_view name, const Ints& values, int count, std::int64_t min_value) {
  Dims checked = ExpandList(name, values, count, min_value);
  for (const std::int64_t value : checked) {
    if (value < min_value || value > kMaxPoolArgument) {
      ThrowError("{} has {}; expected a number from {} to {}", name, value, min_value, kMaxPoolArgument);
    }
  }
  return checked;
}

// Returns the index of a window whose taps all fall on padding, if there is one. Only a window that starts in the low
// padding can step over the whole axis. Its first tap past that padding is at `start` modulo `dilation`, and these
// remainders repeat in a cycle, so the first `extent` + 1 windows decide.
std::optional<std::int64_t> FindPaddingOnlyWindow(std::int64_t extent, std::int64_t window_count, std::int64_t stride,
                                                  std::int64_t padding, std::int64_t dilation) {
  if (dilation <= extent) return std::nullopt;
  for (std::int64_t index = 0; index < std::min(window_count, extent + 1) && index * stride < padding; ++index) {
    const std::int64_t start = (index * stride) - padding;
    if (((start % dilation) + dilation) % dilation >= extent) return index;
  }
  return std::nullopt;
}

class Pooling {
 public:
  Pooling(Op x, const PoolOptions& options)
      : b_(x.builder()),
        x_(x),
        shape_(x.shape()),
        options_(options),
        window_(MakeUnitWindow(shape_.rank())),
        result_dims_(shape_.dims()) {
    const int count = options.kernel_size.size();
    if (count == 0) ThrowError("kernel_size is empty; expected an entry for each pooled dimension");
    if (shape_.rank() != count + 1 && shape_.rank() != count + 2) {
      ThrowError("x is {}; expected {} to pool, channels, and perhaps a batch", shape_.ToString(),
                 FormatCount(count, "dimension"));
    }
    const Dims size = ExpandAndCheckList("kernel_size", options.kernel_size, count, 1);
    const Dims stride = options.stride.empty() ? size : ExpandAndCheckList("stride", options.stride, count, 1);
    const Dims padding = ExpandAndCheckList("padding", options.padding, count, 0);
    const Dims dilation = ExpandAndCheckList("dilation", options.dilation, count, 1);
    const int first = shape_.rank() - count - (options.channels_last ? 1 : 0);
    for (int i = 0; i < count; ++i) AddAxis(first + i, size[i], stride[i], padding[i], dilation[i]);
  }

  Op BuildMax() const { return ReduceWindows(x_, Reduction::kMax, window_); }

  // Returns the maxima and their flat indices.
  std::pair<Op, Op> BuildArgMax() const {
    const ArgReductionSpec spec = MakeArgReductionSpec(x_, axes_, /*largest=*/true);
    const Op pair = b_.ReduceWindowMany(spec.inputs, spec.inits, spec.combiner, window_);
    return {b_.GetTupleElement(pair, 0), b_.GetTupleElement(pair, 1)};
  }

  Op BuildAverage() const {
    const Op divisors = BuildDivisors();
    return b_.Convert(b_.ReduceWindow(ConvertToComputeType(x_), 0, Combiner::Add(), window_) / divisors, shape_.type());
  }

  Op BuildMaxGrad(Op grad) const {
    CheckGrad(grad);
    if (IsDilated()) return BuildDilatedMaxGrad(grad);
    const auto keeps_first = [](Builder& b, Op best, Op next) { return b.Or(b.Ge(best, next), b.Ne(best, best)); };
    return b_.SelectAndScatter(x_, grad, 0, keeps_first, Combiner::Add(), window_);
  }

  // The transposed window: strides become base dilation of the gradients.
  Op BuildAverageGrad(Op grad) const {
    CheckGrad(grad);
    WindowSpec transposed = MakeUnitWindow(shape_.rank());
    transposed.size = window_.size;
    transposed.base_dilations = window_.strides;
    for (const std::int64_t d : axes_) {
      GetPadding(transposed)[d] = {window_.size[d] - 1 - GetLowPadding(d),
                                   shape_.dims()[d] + GetLowPadding(d) - GetLastWindowStart(d) - 1};
    }
    return b_.Convert(b_.ReduceWindow(ConvertToComputeType(grad) / BuildDivisors(), 0, Combiner::Add(), transposed),
                      shape_.type());
  }

 private:
  void AddAxis(int d, std::int64_t size, std::int64_t stride, std::int64_t padding, std::int64_t dilation) {
    const std::int64_t extent = shape_.dims()[d];
    const std::int64_t window_span = ((size - 1) * dilation) + 1;
    if (padding > window_span / 2)
      ThrowError("padding is {}; expected at most half of the window, which spans {}", padding, window_span);
    const std::int64_t last_start_limit = extent + (2 * padding) - window_span + (options_.ceil_mode ? stride - 1 : 0);
    if (last_start_limit < 0 || extent == 0) {
      ThrowError("dimension {} of x has {}, too few for a window that spans {}", d, FormatCount(extent, "element"),
                 window_span);
    }
    result_dims_[d] = (last_start_limit / stride) + 1;
    // No window starts in the padding at the end.
    if (options_.ceil_mode && (result_dims_[d] - 1) * stride >= extent + padding) --result_dims_[d];
    if (const auto index = FindPaddingOnlyWindow(extent, result_dims_[d], stride, padding, dilation)) {
      ThrowError("window {} along dimension {} contains only padding: x has {} there, padding is {} and dilation is {}",
                 *index, d, FormatCount(extent, "element"), padding, dilation);
    }
    axes_.push_back(d);
    window_.size[d] = size;
    window_.strides[d] = stride;
    window_.window_dilations[d] = size == 1 ? 1 : dilation;
    GetPadding(window_)[d] = {padding,
                              std::max<std::int64_t>(0, GetLastWindowStart(d) + window_span - padding - extent)};
  }

  std::int64_t GetLowPadding(std::int64_t d) const { return std::get<ExplicitPadding>(window_.padding)[d].first; }
  // Counted from the start of the padding.
  std::int64_t GetLastWindowStart(std::int64_t d) const { return (result_dims_[d] - 1) * window_.strides[d]; }
  bool IsDilated() const { return window_.window_dilations != Dims(shape_.rank(), 1); }
  Op ConvertToComputeType(Op values) const { return b_.Convert(values, GetComputeType(shape_.type())); }

  void CheckGrad(Op grad) const {
    RequireFloat("x", x_);
    const Shape expected(shape_.type(), result_dims_);
    if (!grad.shape().EqualIgnoringLayout(expected)) {
      ThrowError("grad is {}, but the pooled result is {}", grad.shape().ToString(), expected.ToString());
    }
  }

  Op BuildDivisors() const {
    RequireFloat("x", x_);
    if (IsDilated()) ThrowError("average pooling has no dilation; reduce_window has");
    const Type type = GetComputeType(shape_.type());
    if (options_.divisor_override == 0) ThrowError("divisor_override is 0");
    if (options_.divisor_override) return b_.Constant(type, static_cast<double>(*options_.divisor_override));
    Dims counted = shape_.dims();
    WindowSpec window = window_;
    // With count_include_pad, the requested padding counts. The extra padding of ceil_mode never does.
    for (const std::int64_t d : options_.count_include_pad ? axes_ : Dims()) {
      counted[d] += 2 * GetLowPadding(d);
      GetPadding(window)[d] = {0, GetPadding(window)[d].second - GetLowPadding(d)};
    }
    return CountTaps(b_, type, counted, window, result_dims_);
  }

  // select-and-scatter has no dilation. So for each tap, the windows' argmax indices and gradients are padded out to
  // that tap's positions, and an element receives the gradient if the index is its own.
  Op BuildDilatedMaxGrad(Op grad) const {
    double tap_count = 1;
    for (const std::int64_t size : window_.size) tap_count *= static_cast<double>(size);
    if (tap_count > kMaxDilatedTaps) {
      ThrowError(ErrorCode::kResourceExhausted, "a dilated window has at most {} taps, but this has {}",
                 kMaxDilatedTaps, tap_count);
    }
    const Op index_array = MakeArgReductionSpec(x_, axes_, /*largest=*/true).inputs[1];
    const Op argmax_indices = BuildArgMax().second;
    const Op wide = ConvertToComputeType(grad);
    Dims interior_padding = window_.strides;
    for (std::int64_t& gap : interior_padding) --gap;
    Op sum = b_.Constant(wide.shape().type(), 0);
    for (std::int64_t tap = 0; tap < static_cast<std::int64_t>(tap_count); ++tap) {
      ExplicitPadding padding(shape_.rank());
      for (std::int64_t rest = tap; const std::int64_t d : axes_) {
        const std::int64_t start = (rest % window_.size[d] * window_.window_dilations[d]) - GetLowPadding(d);
        padding[d] = {start, shape_.dims()[d] - start - GetLastWindowStart(d) - 1};
        rest /= window_.size[d];
      }
      sum = sum + b_.Select(b_.Eq(b_.Pad(argmax_indices, -1, padding, interior_padding), index_array),
                            b_.Pad(wide, 0, padding, interior_padding), 0);
    }
    return b_.Convert(sum, shape_.type());
  }

  Builder& b_;
  Op x_;
  Shape shape_;
  const PoolOptions& options_;
  Dims axes_;
  WindowSpec window_;
  Dims result_dims_;
};

// `results` receives the Pooling and the parameters, and returns an array of ops.
template <std::size_t kResults, typename Results>
Call<kResults> SpecializePooling(const char* op, const View& x, const View* grad, const PoolOptions& options,
                                 const Settings& settings, Results results) {
  const auto build = [&](Builder& /*b*/, const Parameters& parameters) {
    Outputs outputs;
    for (const Op value : results(Pooling(*parameters[0], options), parameters))
      outputs.push_back({value, InferLayout(x)});
    return outputs;
  };
  return Request(op, settings, {&x, grad})
      .AddToKey(options.kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode,
                options.count_include_pad, options.divisor_override, options.channels_last)
      .template Specialize<kResults>(build);
}

}  // namespace

Call<> MaxPool(const View& x, const PoolOptions& options, const Settings& settings) {
  return SpecializePooling<1>("max_pool", x, nullptr, options, settings,
                              [](const Pooling& pooling, const Parameters&) { return std::array{pooling.BuildMax()}; });
}

Call<2> MaxPoolWithIndices(const View& x, const PoolOptions& options, const Settings& settings) {
  return SpecializePooling<2>("max_pool_with_indices", x, nullptr, options, settings,
                              [](const Pooling& pooling, const Parameters&) {
                                const auto [maxima, indices] = pooling.BuildArgMax();
                                return std::array{maxima, indices.builder().Convert(indices, Type::kS64)};
                              });
}

Call<> AvgPool(const View& x, const PoolOptions& options, const Settings& settings) {
  return SpecializePooling<1>("avg_pool", x, nullptr, options, settings, [](const Pooling& pooling, const Parameters&) {
    return std::array{pooling.BuildAverage()};
  });
}

Call<> MaxPoolGrad(const View& x, const View& grad, const PoolOptions& options, const Settings& settings) {
  return SpecializePooling<1>("max_pool_grad", x, &grad, options, settings,
                              [](const Pooling& pooling, const Parameters& parameters) {
                                return std::array{pooling.BuildMaxGrad(*parameters[1])};
                              });
}

Call<> AvgPoolGrad(const View& x, const View& grad, const PoolOptions& options, const Settings& settings) {
  return SpecializePooling<1>("avg_pool_grad", x, &grad, options, settings,
                              [](const Pooling& pooling, const Parameters& parameters) {
                                return std::array{pooling.BuildAverageGrad(*parameters[1])};
                              });
}

}  // namespace shapejit::ops
