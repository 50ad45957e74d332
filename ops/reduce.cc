#include <fmt/format.h>

#include "ops/axes.h"
#include "ops/reductions.h"
#include "ops/request.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

using enum Reduction;

// In the order of Reduction.
constexpr std::array<std::string_view, 10> kReductionNames = {"sum", "prod", "max",       "min",    "mean",
                                                              "any", "all",  "logsumexp", "argmax", "argmin"};

Op BuildArgReduction(Op x, const Dims& axes, bool largest) {
  Builder& b = x.builder();
  ArgReductionSpec spec = MakeArgReductionSpec(x, axes, largest);
  spec.inits[1] = 0;  // A complete axis contains index 0, and the generators have a fast path for it.
  return b.Convert(b.GetTupleElement(b.ReduceMany(spec.inputs, spec.inits, spec.combiner, axes), 1), Type::kS64);
}

Op BuildReduction(Op x, Reduction reduction, const Dims& axes, std::optional<Type> type) {
  Builder& b = x.builder();
  const Shape shape = x.shape();
  double count = 1;
  for (const std::int64_t axis : axes) count *= static_cast<double>(shape.dims()[axis]);
  const bool returns_index = reduction == kArgMax || reduction == kArgMin;
  if (count == 0 && (returns_index || reduction == kMax || reduction == kMin)) {
    ThrowError("there is no {} of an empty axis, and x is {}", kReductionNames.at(static_cast<int>(reduction)),
               shape.ToString());
  }
  if (returns_index) return BuildArgReduction(type ? b.Convert(x, *type) : x, axes, reduction == kArgMax);
  const ReductionSpec spec = MakeReductionSpec(x, reduction, type);
  const Op reduced = b.Reduce(spec.input, spec.init, spec.combiner, axes);
  return b.Convert(reduction == kMean ? reduced / count : reduced, spec.result);
}

}  // namespace

Reduction ReductionNamed(std::string_view name) {
  const auto* const found = std::ranges::find(kReductionNames, name);
  if (found == kReductionNames.end())
    ThrowError("unknown reduction '{}'; expected one of {}", name, fmt::join(kReductionNames, ", "));
  return static_cast<Reduction>(found - kReductionNames.begin());
}

Call<> Reduce(const View& x, Reduction reduction, const ReduceOptions& options, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    // As in NumPy and PyTorch, a scalar accepts axis 0 or -1, and nothing is reduced.
    const bool names_scalar_axis = x.rank() == 0 && options.axes && options.axes->size() == 1 &&
                                   ((*options.axes)[0] == 0 || (*options.axes)[0] == -1);
    Dims axes = names_scalar_axis ? Dims() : NormalizeAxes(options.axes, x.rank());
    std::ranges::sort(axes);
    const Op reduced = BuildReduction(*parameters[0], reduction, axes, options.type);
    if (options.keepdims) {
      Dims dims = x.dims.ToDims();
      for (const std::int64_t axis : axes) dims[axis] = 1;
      return {{b.Reshape(reduced, dims), InferLayout(x)}};
    }
    Dims order;
    for (const std::int64_t d : InferLayout(x)) {
      if (!std::ranges::binary_search(axes, d)) order.push_back(d - (std::ranges::lower_bound(axes, d) - axes.begin()));
    }
    return {{reduced, order}};
  };
  return Request("reduce", settings, {&x})
      .AddToKey(reduction, options.axes, options.keepdims, options.type)
      .Specialize(build);
}

}  // namespace shapejit::ops
