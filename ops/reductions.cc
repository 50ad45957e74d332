#include "ops/reductions.h"

#include <cmath>

#include "ir/reducer_formulas.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

Op MakeLimitConstant(Builder& b, Type type, bool highest) {
  if (type == Type::kPred) return b.Constant(type, highest ? 1 : 0);
  return b.Constant(Literal::Scalar(type, highest ? INFINITY : -INFINITY));  // Integers saturate.
}

Op LogAddExp(Builder& b, Op x, Op y) { return ir::EmitLogAddExp(b, x, y); }

Type ChooseIndexType(double largest) { return largest < INT32_MAX ? Type::kS32 : Type::kS64; }

Module ArgReducer(Type value_type, Type position_type, bool largest) {
  Builder b(largest ? "argmax" : "argmin");
  const Op best = b.Parameter(Shape(value_type, {}));
  const Op best_at = b.Parameter(Shape(position_type, {}));
  const Op next = b.Parameter(Shape(value_type, {}));
  const Op next_at = b.Parameter(Shape(position_type, {}));
  const auto wins_or_ties = [&](Op x, Op y) {
    const Op is_nan = b.Ne(x, x);
    return b.Or(largest ? b.Ge(x, y) : b.Le(x, y), is_nan);
  };
  const auto [value, index] = ir::EmitArgExtreme(b, wins_or_ties, best, best_at, next, next_at);
  return b.Build(b.Tuple({value, index}));
}

// CountTaps for dimension `d` alone, which has `extent` elements and `window_count` windows.
Op CountTapsAlongDimension(Builder& b, Type type, std::int64_t extent, const WindowSpec& window, std::size_t d,
                           std::int64_t window_count) {
  const auto padding = std::get<ExplicitPadding>(window.padding)[d];
  if (window.window_dilations[d] != 1 || window.base_dilations[d] != 1) {
    const WindowSpec line{{window.size[d]},
                          {window.strides[d]},
                          ExplicitPadding{padding},
                          {window.base_dilations[d]},
                          {window.window_dilations[d]}};
    return b.ReduceWindow(b.Broadcast(b.Constant(type, 1), {extent}), 0, Combiner::Add(), line);
  }
  const auto size = static_cast<double>(window.size[d]);
  const auto stride = static_cast<double>(window.strides[d]);
  const auto low = static_cast<double>(padding.first);
  const auto end = static_cast<double>(extent);
  const Type index = ChooseIndexType(end + std::abs(low) + size + (stride * static_cast<double>(window_count)));
  const Op start = (b.Iota(Shape(index, {window_count}), 0) * stride) - low;
  return b.Convert(b.Clamp(0, start + size, end) - b.Clamp(0, start, end), type);
}

}  // namespace

void RequireFloat(std::string_view name, Op x) {
  if (!IsFloat(x.shape().type())) ThrowError("{} is {}; expected floats", name, x.shape().ToString());
}

ReductionSpec MakeReductionSpec(Op x, Reduction reduction, std::optional<Type> type, double zero) {
  using enum Reduction;
  Builder& b = x.builder();
  if (type) x = b.Convert(x, *type);
  const Type input_type = x.shape().type();
  const auto convert_and_reduce = [&](Type accumulator, double init, Combiner combiner, Type result) {
    return ReductionSpec{b.Convert(x, accumulator), b.Constant(accumulator, init), std::move(combiner), result};
  };
  const Type sum_type = type || IsFloat(input_type) ? input_type : IsUnsigned(input_type) ? Type::kU64 : Type::kS64;
  const Type float_type = IsFloat(input_type) ? input_type : Type::kF64;
  if ((reduction == kMean || reduction == kLogSumExp) && type && !IsFloat(*type)) {
    ThrowError("the requested type is {}; this reduction needs a float type", NameOf(*type));
  }
  switch (reduction) {
    case kSum:
      return convert_and_reduce(sum_type, zero, Combiner::Add(), sum_type);
    case kProd:
      return convert_and_reduce(sum_type, 1, Combiner::Mul(), sum_type);
    case kMax:
      return {x, MakeLimitConstant(b, input_type, /*highest=*/false), Combiner::Max(), input_type};
    case kMin:
      return {x, MakeLimitConstant(b, input_type, /*highest=*/true), Combiner::Min(), input_type};
    case kMean:
      return convert_and_reduce(GetComputeType(float_type), 0, Combiner::Add(), float_type);
    case kAny:
      return convert_and_reduce(Type::kPred, 0, Combiner::Or(), Type::kPred);
    case kAll:
      return convert_and_reduce(Type::kPred, 1, Combiner::And(), Type::kPred);
    case kLogSumExp:
      return convert_and_reduce(GetComputeType(float_type), -INFINITY, LogAddExp, float_type);
    default:
      ThrowError("argmax and argmin reduce complete axes only");
  }
}

ArgReductionSpec MakeArgReductionSpec(Op x, const Dims& axes, bool largest) {
  Builder& b = x.builder();
  const Shape shape = x.shape();
  double count = 1;
  for (const std::int64_t axis : axes) count *= static_cast<double>(shape.dims()[axis]);
  const Shape indices(ChooseIndexType(count), shape.dims());
  Op index_array = axes.empty() ? b.Broadcast(b.Constant(indices.type(), 0), shape.dims()) : b.Iota(indices, axes[0]);
  for (std::size_t i = 1; i < axes.size(); ++i) {
    index_array = (index_array * static_cast<double>(shape.dims()[axes[i]])) + b.Iota(indices, axes[i]);
  }
  // The initial index is the highest, so an element that equals the initial value replaces it.
  return {{x, index_array},
          {MakeLimitConstant(b, shape.type(), !largest), MakeLimitConstant(b, indices.type(), /*highest=*/true)},
          ArgReducer(shape.type(), indices.type(), largest)};
}

Op CountTaps(Builder& b, Type type, const Dims& dims, const WindowSpec& window, const Dims& result_dims) {
  double constant = 1;
  std::optional<Op> varying;
  for (std::size_t d = 0; d < dims.size(); ++d) {
    const auto [low, high] = std::get<ExplicitPadding>(window.padding)[d];
    if (low <= 0 && high <= 0 && window.base_dilations[d] == 1) {
      constant *= static_cast<double>(window.size[d]);
      continue;
    }
    const Op along = b.Broadcast(CountTapsAlongDimension(b, type, dims[d], window, d, result_dims[d]), result_dims,
                                 {static_cast<std::int64_t>(d)});
    varying = varying ? *varying * along : along;
  }
  if (!varying) return b.Constant(type, constant);
  return constant == 1 ? *varying : *varying * constant;
}

Op ReduceWindows(Op x, Reduction reduction, const WindowSpec& window, std::optional<Type> type, double zero) {
  Builder& b = x.builder();
  const ReductionSpec spec = MakeReductionSpec(x, reduction, type, zero);
  Op reduced = b.ReduceWindow(spec.input, spec.init, spec.combiner, window);
  if (reduction == Reduction::kMean) {
    reduced = reduced / CountTaps(b, reduced.shape().type(), x.shape().dims(), window, reduced.shape().dims());
  }
  return b.Convert(reduced, spec.result);
}

WindowSpec MakeUnitWindow(int rank) {
  const Dims ones(rank, 1);
  return {ones, ones, ExplicitPadding(rank), ones, ones};
}

}  // namespace shapejit::ops
