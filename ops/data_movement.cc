#include <fmt/ranges.h>

#include "ir/dims.h"
#include "ops/axes.h"
#include "ops/request.h"
#include "support/error.h"

namespace shapejit::ops {

Call<> BroadcastTo(const View& x, const Ints& dims, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    Dims result_axes;
    for (int d = 0; d < x.rank(); ++d) {
      const int result_axis = d + dims.size() - x.rank();
      if (result_axis < 0 || (x.dims[d] != 1 && x.dims[d] != dims[result_axis])) {
        ThrowError("[{}] does not broadcast to [{}]", fmt::join(x.dims.ToDims(), ","), fmt::join(dims.ToDims(), ","));
      }
      result_axes.push_back(result_axis);
    }
    return {{b.Broadcast(*parameters[0], dims.ToDims(), result_axes)}};
  };
  return Request("broadcast_to", settings, {&x}).AddToKey(dims).Specialize(build);
}

Call<> Flip(const View& x, const std::optional<Ints>& axes, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    return {{b.Reverse(*parameters[0], NormalizeAxes(axes, x.rank())), InferLayout(x)}};
  };
  return Request("flip", settings, {&x}).AddToKey(axes).Specialize(build);
}

Call<> Transpose(const View& x, const std::optional<Ints>& axes, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    Dims permutation = NormalizeAxes(axes, x.rank());
    if (!axes) std::ranges::reverse(permutation);
    if (std::ssize(permutation) != x.rank()) ThrowError("axes has {} of x's {} axes", permutation.size(), x.rank());
    return {{b.Transpose(*parameters[0], permutation)}};
  };
  return Request("transpose", settings, {&x}).AddToKey(axes).Specialize(build);
}

}  // namespace shapejit::ops
