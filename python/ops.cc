#include "python/ops.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "python/op_call.h"

namespace shapejit::python {
namespace {

using namespace nb::literals;
using nb::handle;
using ops::Reduction;
using OptionalInt = std::optional<std::int64_t>;

struct NamedReduction {
  const char* name;
  Reduction reduction;
  const char* doc;
};

nb::object Reduce(handle x, Reduction reduction, handle axis, handle dtype, bool keepdims, handle out) {
  OpCall call(x, out);
  const ops::ReduceOptions options{ParseOptionalInts(axis, "axis"), keepdims, call.ResolveType(dtype, reduction)};
  nb::object result = call.Run(ops::Reduce(call.x(), reduction, options, call.settings()));
  if (!out.is_none() || !PyArray_CheckExact(result.ptr())) return result;
  return TakeReference(PyArray_Return(AsArray(result.release())));  // As in NumPy, rank 0 returns a scalar.
}

void DefineReductions(nb::module_& module) {
  module.def(
      "reduce",
      [](handle x, std::string_view op, handle axis, handle dtype, Flag keepdims, handle out) {
        return Reduce(x, ops::ReductionNamed(op), axis, dtype, keepdims, out);
      },
      "x"_a, "op"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(), "keepdims"_a = false,
      "out"_a = nb::none(),
      "Reduces with 'sum', 'prod', 'max', 'min', 'mean', 'any', 'all', 'logsumexp', 'argmax' or 'argmin'.");
  for (const NamedReduction& op : std::initializer_list<NamedReduction>{
           {"sum", Reduction::kSum,
            "As numpy.sum: bools and integers widen to 64 bits. Pairwise accurate on every axis."},
           {"prod", Reduction::kProd, "As numpy.prod: bools and integers widen to 64 bits."},
           {"max", Reduction::kMax, "As numpy.max: NaN propagates, and an empty axis is an error."},
           {"min", Reduction::kMin, "As numpy.min: NaN propagates, and an empty axis is an error."},
           {"mean", Reduction::kMean, "As numpy.mean: bools and integers give float64."},
           {"any", Reduction::kAny, "As numpy.any."},
           {"all", Reduction::kAll, "As numpy.all."},
           {"argmax", Reduction::kArgMax, "As numpy.argmax: the first NaN or maximum. Several axes give a flat index."},
           {"argmin", Reduction::kArgMin,
            "As numpy.argmin: the first NaN or minimum. Several axes give a flat index."}}) {
    module.def(
        op.name,
        [reduction = op.reduction](handle x, handle axis, handle dtype, Flag keepdims, handle out) {
          return Reduce(x, reduction, axis, dtype, keepdims, out);
        },
        "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(), "keepdims"_a = false, "out"_a = nb::none(),
        op.doc);
  }
}

void DefineCumulative(nb::module_& module) {
  for (const NamedReduction& op : std::initializer_list<NamedReduction>{
           {"cumsum", Reduction::kSum, "As numpy.cumsum. With reverse, it runs from the end of the axis."},
           {"cumprod", Reduction::kProd, "As numpy.cumprod. With reverse, it runs from the end of the axis."},
           {"cummax", Reduction::kMax, "The running maximum, as numpy.maximum.accumulate. No axis flattens x."},
           {"cummin", Reduction::kMin, "The running minimum, as numpy.minimum.accumulate. No axis flattens x."},
           {"logcumsumexp", Reduction::kLogSumExp, "As torch.logcumsumexp. No axis flattens x."}}) {
    module.def(
        op.name,
        [reduction = op.reduction](handle x, OptionalInt axis, Flag reverse, handle dtype, handle out) {
          OpCall call(x, out);
          if (!axis && call.IsTable()) axis = 0;
          const ops::CumulativeOptions options{axis, reverse, call.ResolveType(dtype, reduction)};
          return call.Run(ops::Cumulative(call.x(), reduction, options, call.settings()));
        },
        "x"_a, "axis"_a = nb::none(), nb::kw_only(), "reverse"_a = false, "dtype"_a = nb::none(), "out"_a = nb::none(),
        op.doc);
  }
}

constexpr const char* kRollingDoc =
    R"(The {} of each run of `window` elements along an axis, in a time that does not grow with it.

The default axis is the last, or 0 for a DataFrame.

The mode 'valid' returns complete windows only, as sliding_window_view does. 'trailing' returns one that ends at each
element, and 'same' one centred on it; those are truncated at the ends. A NaN affects only the windows that hold it.)";

constexpr const char* kReduceWindowDoc =
    R"(Reduces each window with 'sum', 'prod', 'max', 'min', 'mean', 'any', 'all' or 'logsumexp'.

`window`, `strides` and the dilations have an entry for each dimension, or one for all. `padding` is 'valid',
'same', a number, or for each dimension a number or a (low, high) pair. Padding adds nothing, and a mean does
not count it.)";

void DefineWindows(nb::module_& module) {
  for (const char* name : {"sum", "mean", "min", "max"}) {
    module.def(
        fmt::format("rolling_{}", name).c_str(),
        [reduction = ops::ReductionNamed(name)](handle x, std::int64_t window, OptionalInt axis, std::string_view mode,
                                                handle dtype, handle out) {
          OpCall call(x, out);
          const ops::RollingOptions options{window,
                                            axis             ? *axis
                                            : call.IsTable() ? 0
                                                             : -1,
                                            ops::RollingModeNamed(mode), call.ResolveType(dtype, reduction)};
          return call.Run(ops::Rolling(call.x(), reduction, options, call.settings()));
        },
        "x"_a, "window"_a, "axis"_a = nb::none(), nb::kw_only(), "mode"_a = "valid", "dtype"_a = nb::none(),
        "out"_a = nb::none(), fmt::format(kRollingDoc, name).c_str());
  }
  module.def(
      "reduce_window",
      [](handle x, std::string_view op, handle window, handle strides, handle padding, handle dilation,
         handle base_dilation, handle dtype, handle out) {
        OpCall call(x, out);
        const Reduction reduction = ops::ReductionNamed(op);
        ops::WindowOptions options{.size = ParseInts(window, "window"),
                                   .strides = ParseInts(strides, "strides"),
                                   .dilation = ParseInts(dilation, "dilation"),
                                   .base_dilation = ParseInts(base_dilation, "base_dilation"),
                                   .type = call.ResolveType(dtype, reduction)};
        SetPadding(padding, options);
        return call.Run(ops::ReduceWindow(call.x(), reduction, options, call.settings()));
      },
      "x"_a, "op"_a, "window"_a, "strides"_a = 1, "padding"_a = "valid", nb::kw_only(), "dilation"_a = 1,
      "base_dilation"_a = 1, "dtype"_a = nb::none(), "out"_a = nb::none(), kReduceWindowDoc);
}

ops::PoolOptions ParsePoolOptions(int spatial_rank, handle kernel_size, handle stride, handle padding, bool ceil_mode,
                                  bool channels_last) {
  ops::PoolOptions options{.kernel_size = ParseInts(kernel_size, "kernel_size"),
                           .stride = ParseInts(stride, "stride"),
                           .padding = ParseInts(padding, "padding"),
                           .ceil_mode = ceil_mode,
                           .channels_last = channels_last};
  ops::Ints& size = options.kernel_size;
  if (size.size() != 1 && size.size() != spatial_rank) {
    throw nb::value_error(
        fmt::format("kernel_size has {} entries; expected {}, or one for all", size.size(), spatial_rank).c_str());
  }
  while (size.size() < spatial_rank) size.push_back(size[0]);
  return options;
}

constexpr const char* kPoolDoc = R"(As torch.nn.functional.{}.

x may have any order in memory, which the result keeps. With channels_last, the channels are its last dimension.)";
constexpr const char* kPoolGradDoc = "The gradient of x, given `grad`, that of {}'s result for the same arguments.";

void DefineMaxPool(nb::module_& module, int spatial_rank) {
  const std::string name = fmt::format("max_pool{}d", spatial_rank);
  module.def(
      name.c_str(),
      [spatial_rank](handle x, handle kernel_size, handle stride, handle padding, handle dilation, Flag ceil_mode,
                     Flag return_indices, Flag channels_last, handle out) {
        OpCall call(x, out);
        ops::PoolOptions options =
            ParsePoolOptions(spatial_rank, kernel_size, stride, padding, ceil_mode, channels_last);
        options.dilation = ParseInts(dilation, "dilation");
        if (return_indices) return call.Run(ops::MaxPoolWithIndices(call.x(), options, call.settings()));
        return call.Run(ops::MaxPool(call.x(), options, call.settings()));
      },
      "x"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1, "ceil_mode"_a = false,
      "return_indices"_a = false, nb::kw_only(), "channels_last"_a = false, "out"_a = nb::none(),
      fmt::format(kPoolDoc, name).c_str());
  module.def((name + "_grad").c_str(),
             [spatial_rank](handle x, handle grad, handle kernel_size, handle stride, handle padding, handle dilation,
                            Flag ceil_mode, Flag channels_last, handle out) {
               OpCall call(x, out);
               const ops::View& dy = call.Add(grad, "grad");
               ops::PoolOptions options =
                   ParsePoolOptions(spatial_rank, kernel_size, stride, padding, ceil_mode, channels_last);
               options.dilation = ParseInts(dilation, "dilation");
               return call.Run(ops::MaxPoolGrad(call.x(), dy, options, call.settings()));
             },
             "x"_a, "grad"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
             "ceil_mode"_a = false, nb::kw_only(), "channels_last"_a = false, "out"_a = nb::none(),
             fmt::format(kPoolGradDoc, name).c_str());
}

void DefineAvgPool(nb::module_& module, int spatial_rank) {
  const std::string name = fmt::format("avg_pool{}d", spatial_rank);
  module.def(
      name.c_str(),
      [spatial_rank](handle x, handle kernel_size, handle stride, handle padding, Flag ceil_mode,
                     Flag count_include_pad, OptionalInt divisor_override, Flag channels_last, handle out) {
        OpCall call(x, out);
        ops::PoolOptions options =
            ParsePoolOptions(spatial_rank, kernel_size, stride, padding, ceil_mode, channels_last);
        options.count_include_pad = count_include_pad;
        options.divisor_override = divisor_override;
        return call.Run(ops::AvgPool(call.x(), options, call.settings()));
      },
      "x"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
      "count_include_pad"_a = true, "divisor_override"_a = nb::none(), nb::kw_only(), "channels_last"_a = false,
      "out"_a = nb::none(), fmt::format(kPoolDoc, name).c_str());
  module.def((name + "_grad").c_str(),
             [spatial_rank](handle x, handle grad, handle kernel_size, handle stride, handle padding, Flag ceil_mode,
                            Flag count_include_pad, OptionalInt divisor_override, Flag channels_last, handle out) {
               OpCall call(x, out);
               const ops::View& dy = call.Add(grad, "grad");
               ops::PoolOptions options =
                   ParsePoolOptions(spatial_rank, kernel_size, stride, padding, ceil_mode, channels_last);
               options.count_include_pad = count_include_pad;
               options.divisor_override = divisor_override;
               return call.Run(ops::AvgPoolGrad(call.x(), dy, options, call.settings()));
             },
             "x"_a, "grad"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
             "count_include_pad"_a = true, "divisor_override"_a = nb::none(), nb::kw_only(), "channels_last"_a = false,
             "out"_a = nb::none(), fmt::format(kPoolGradDoc, name).c_str());
}

void DefineBatchNorm(nb::module_& module) {
  module.def(
      "batch_norm_training",
      [](handle x, handle weight, handle bias, double eps, std::int64_t axis, handle out) {
        OpCall call(x, out);
        const auto scale = call.AddOptional(weight, "weight");
        const auto offset = call.AddOptional(bias, "bias");
        return call.Run(ops::BatchNormTraining(call.x(), scale, offset, {eps, axis}, call.settings()));
      },
      "x"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), nb::kw_only(), "eps"_a = 1e-5, "axis"_a = 1,
      "out"_a = nb::none(), "Normalises each channel of `axis`. Returns the result, the mean and the biased variance.");
  module.def(
      "batch_norm_inference",
      [](handle x, handle mean, handle var, handle weight, handle bias, double eps, std::int64_t axis, handle out) {
        OpCall call(x, out);
        const ops::View& means = call.Add(mean, "mean");
        const ops::View& variances = call.Add(var, "var");
        const auto scale = call.AddOptional(weight, "weight");
        const auto offset = call.AddOptional(bias, "bias");
        return call.Run(
            ops::BatchNormInference(call.x(), means, variances, scale, offset, {eps, axis}, call.settings()));
      },
      "x"_a, "mean"_a, "var"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), nb::kw_only(), "eps"_a = 1e-5,
      "axis"_a = 1, "out"_a = nb::none(), "(x - mean) / sqrt(var + eps) * weight + bias, for each channel of `axis`.");
  module.def(
      "batch_norm_grad",
      [](handle x, handle grad, handle mean, handle var, handle weight, double eps, std::int64_t axis, handle out) {
        OpCall call(x, out);
        const ops::View& dy = call.Add(grad, "grad");
        const ops::View& means = call.Add(mean, "mean");
        const ops::View& variances = call.Add(var, "var");
        const auto scale = call.AddOptional(weight, "weight");
        return call.Run(ops::BatchNormGrad(call.x(), dy, means, variances, scale, {eps, axis}, call.settings()));
      },
      "x"_a, "grad"_a, "mean"_a, "var"_a, "weight"_a = nb::none(), nb::kw_only(), "eps"_a = 1e-5, "axis"_a = 1,
      "out"_a = nb::none(),
      "The gradients of x, the weight and the bias, given that of batch_norm_training's result and its statistics.");
}

void DefineDataMovement(nb::module_& module) {
  module.def(
      "broadcast_to",
      [](handle x, handle shape, handle out) {
        OpCall call(x, out);
        return call.Run(ops::BroadcastTo(call.x(), ParseInts(shape, "shape"), call.settings()));
      },
      "x"_a, "shape"_a, nb::kw_only(), "out"_a = nb::none(), "As numpy.broadcast_to, but a new row-major array.");
  module.def(
      "flip",
      [](handle x, handle axis, handle out) {
        OpCall call(x, out);
        return call.Run(ops::Flip(call.x(), ParseOptionalInts(axis, "axis"), call.settings()));
      },
      "x"_a, "axis"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(), "As numpy.flip, but a new array.");
  module.def(
      "transpose",
      [](handle x, handle axes, handle out) {
        OpCall call(x, out);
        return call.Run(ops::Transpose(call.x(), ParseOptionalInts(axes, "axes"), call.settings()));
      },
      "x"_a, "axes"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
      "As numpy.transpose, but a new row-major array.");
}

}  // namespace

void DefineOps(nb::module_ module) {
  DefineReductions(module);
  DefineCumulative(module);
  DefineWindows(module);
  for (int spatial_rank = 1; spatial_rank <= 3; ++spatial_rank) {
    DefineMaxPool(module, spatial_rank);
    DefineAvgPool(module, spatial_rank);
  }
  DefineBatchNorm(module);
  DefineDataMovement(module);
  module.def("configure", Configure, nb::kw_only(), "target"_a = "cpu", "threads"_a = nb::none(),
             "Sets how all later ops on CPU arrays run, in every thread. The arguments are those of shapejit.compile.");
}

}  // namespace shapejit::python
