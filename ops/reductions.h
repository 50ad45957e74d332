#pragma once

#include <optional>
#include <utility>

#include "codegen/kernel/scalar.h"
#include "shapejit/builder.h"
#include "shapejit/ops.h"

// The parts of programs that reductions, windows and pooling share.
namespace shapejit::ops {

// Means are computed in this type, so that a sum of 16-bit floats is divided before it is rounded.
using codegen::GetComputeType;

void RequireFloat(std::string_view name, Op x);

// A reduction in HLO's terms. For kMean it is the sum.
struct ReductionSpec {
  Op input;
  Op init;
  Combiner combiner;
  Type result;
};

// A sum starts from `zero`. With -0.0, a sum of negative zeros keeps their sign.
ReductionSpec MakeReductionSpec(Op x, Reduction reduction, std::optional<Type> type = {}, double zero = 0);

// An argmax or argmin over (value, index) pairs. It selects a NaN if there is one, and the first of equal values.
struct ArgReductionSpec {
  std::vector<Op> inputs;
  std::vector<Operand> inits;
  Combiner combiner;
};

// Indices count through `axes` in row-major order.
ArgReductionSpec MakeArgReductionSpec(Op x, const Dims& axes, bool largest);

// For each window over an array of `dims`, the number of its taps that land on an element. The padding is explicit, and
// each of the window's lists has an entry for each dimension.
Op CountTaps(Builder& b, Type type, const Dims& dims, const WindowSpec& window, const Dims& result_dims);

// `window` is as for TapCounts.
Op ReduceWindows(Op x, Reduction reduction, const WindowSpec& window, std::optional<Type> type = {}, double zero = 0);

// A window of one element, with explicit padding and complete lists.
WindowSpec MakeUnitWindow(int rank);
inline ExplicitPadding& GetPadding(WindowSpec& window) { return std::get<ExplicitPadding>(window.padding); }

}  // namespace shapejit::ops
