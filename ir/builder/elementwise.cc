#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "ir/dims.h"
#include "ir/module.h"
#include "ir/verify/op_view.h"
#include "shapejit/builder.h"
#include "support/error.h"

namespace shapejit {
namespace {

using enum ir::Opcode;
using enum ir::Direction;

ir::Instruction MakeComparison(ir::Direction direction, ir::ComparisonOrder order = ir::ComparisonOrder::kPartial) {
  return {.opcode = kCompare, .direction = direction, .order = order};
}

Dims MakeIdentityDimensions(int count) {
  Dims dims(count);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

// The dimensions that both operands are broadcast to, when dimension d of `low` matches dimension dims[d] of `high`.
Dims InferBroadcastDims(std::string_view opcode, const Shape& low, const Shape& high, const Dims& dims) {
  if (std::ssize(dims) != low.rank()) {
    ThrowError("{}: to broadcast {} against {}, give the matching dimension for each of its {}, not {{{}}}", opcode,
               low.ToString(), high.ToString(), low.rank(), fmt::join(dims, ","));
  }
  ir::CheckDimensions(dims, high, fmt::format("{}: dims", opcode));
  Dims common = high.dims();
  for (int d = 0; d < low.rank(); ++d) {
    std::int64_t& size = common[dims[d]];
    if (size == 1) size = low.dims()[d];
    if (low.dims()[d] == size || low.dims()[d] == 1) continue;
    ThrowError("{}: dimension {} of {} does not match dimension {} of {}", opcode, d, low.ToString(), dims[d],
               high.ToString());
  }
  return common;
}

Op BroadcastIfScalar(Op x, const Dims& dims) {
  return x.shape().rank() == 0 && !dims.empty() ? x.builder().Broadcast(x, dims) : x;
}

}  // namespace

Op Builder::Unary(ir::Opcode opcode, Op x) { return Append({.opcode = opcode}, {x}); }

Op Builder::Binary(ir::Instruction&& instruction, Operand x, Operand y, const Dims& dims) {
  auto [left, right] = Resolve(x, y);
  const bool left_is_lower = left.shape().rank() < right.shape().rank();
  Op& low = left_is_lower ? left : right;
  Op& high = left_is_lower ? right : left;
  const Shape low_shape = low.shape();
  const Shape high_shape = high.shape();
  const Dims identity_dims = MakeIdentityDimensions(high_shape.rank());
  const Dims& low_dims = dims.empty() && low_shape.rank() == high_shape.rank() ? identity_dims : dims;
  const Dims common = InferBroadcastDims(NameOf(instruction.opcode), low_shape, high_shape, low_dims);
  if (low_shape.dims() != common || low_dims != identity_dims) low = Broadcast(low, common, low_dims);
  if (high_shape.dims() != common) high = Broadcast(high, common, identity_dims);
  return Append(std::move(instruction), {left, right});
}

Op Builder::Select(Op condition, Operand on_true, Operand on_false) {
  const auto [true_value, false_value] = Resolve(on_true, on_false);
  const Dims dims = std::max({condition.shape().dims(), true_value.shape().dims(),
                              false_value.shape().dims()});  // A scalar's are the smallest.
  return Append({.opcode = kSelect},
                {condition, BroadcastIfScalar(true_value, dims), BroadcastIfScalar(false_value, dims)});
}

Op Builder::Fma(Operand x, Operand y, Operand z) {
  if (const Op* const addend = std::get_if<Op>(&z.value_)) x = Resolve(x, addend->shape().type());
  const auto [left, right] = Resolve(x, y);
  const Op addend = Resolve(z, left.shape().type());
  const Dims dims =
      std::max({left.shape().dims(), right.shape().dims(), addend.shape().dims()});  // A scalar's are the smallest.
  return Append({.opcode = kFma},
                {BroadcastIfScalar(left, dims), BroadcastIfScalar(right, dims), BroadcastIfScalar(addend, dims)});
}

Op Builder::Clamp(Operand low, Op x, Operand high) {
  const Type type = x.shape().type();
  return Append({.opcode = kClamp}, {Resolve(low, type), x, Resolve(high, type)});
}

Op Builder::Convert(Op x, Type type) { return Append({.opcode = kConvert, .shape = Shape(type, {})}, {x}); }

Op Builder::BitcastConvert(Op x, Type type) {
  return Append({.opcode = kBitcastConvert, .shape = Shape(type, {})}, {x});
}

Op Builder::ReducePrecision(Op x, int exponent_bits, int mantissa_bits) {
  return Append({.opcode = kReducePrecision, .exponent_bits = exponent_bits, .mantissa_bits = mantissa_bits}, {x});
}

Op Builder::Abs(Op x) { return Unary(kAbs, x); }
Op Builder::Acos(Op x) { return Unary(kAcos, x); }
Op Builder::Acosh(Op x) { return Unary(kAcosh, x); }
Op Builder::Asin(Op x) { return Unary(kAsin, x); }
Op Builder::Asinh(Op x) { return Unary(kAsinh, x); }
Op Builder::Atanh(Op x) { return Unary(kAtanh, x); }
Op Builder::Cbrt(Op x) { return Unary(kCbrt, x); }
Op Builder::Ceil(Op x) { return Unary(kCeil, x); }
Op Builder::Clz(Op x) { return Unary(kClz, x); }
Op Builder::Cos(Op x) { return Unary(kCos, x); }
Op Builder::Cosh(Op x) { return Unary(kCosh, x); }
Op Builder::Erf(Op x) { return Unary(kErf, x); }
Op Builder::Exp(Op x) { return Unary(kExp, x); }
Op Builder::Exp2(Op x) { return Unary(kExp2, x); }
Op Builder::Expm1(Op x) { return Unary(kExpm1, x); }
Op Builder::Floor(Op x) { return Unary(kFloor, x); }
Op Builder::IsFinite(Op x) { return Unary(kIsFinite, x); }
Op Builder::Log(Op x) { return Unary(kLog, x); }
Op Builder::Log1p(Op x) { return Unary(kLog1p, x); }
Op Builder::Log2(Op x) { return Unary(kLog2, x); }
Op Builder::Logistic(Op x) { return Unary(kLogistic, x); }
Op Builder::Neg(Op x) { return Unary(kNegate, x); }
Op Builder::Not(Op x) { return Unary(kNot, x); }
Op Builder::Popcnt(Op x) { return Unary(kPopcnt, x); }
Op Builder::RoundAway(Op x) { return Unary(kRoundAway, x); }
Op Builder::RoundEven(Op x) { return Unary(kRoundEven, x); }
Op Builder::Rsqrt(Op x) { return Unary(kRsqrt, x); }
Op Builder::Sign(Op x) { return Unary(kSign, x); }
Op Builder::Sin(Op x) { return Unary(kSin, x); }
Op Builder::Sinh(Op x) { return Unary(kSinh, x); }
Op Builder::Sqrt(Op x) { return Unary(kSqrt, x); }
Op Builder::Tan(Op x) { return Unary(kTan, x); }
Op Builder::Tanh(Op x) { return Unary(kTanh, x); }

Op Builder::Add(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kAdd}, x, y, dims); }
Op Builder::And(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kAnd}, x, y, dims); }
Op Builder::Atan2(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kAtan2}, x, y, dims); }
Op Builder::Div(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kDivide}, x, y, dims); }
Op Builder::Max(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kMaximum}, x, y, dims); }
Op Builder::Min(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kMinimum}, x, y, dims); }
Op Builder::Mul(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kMultiply}, x, y, dims); }
Op Builder::MulHi(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kMulHi}, x, y, dims); }
Op Builder::Or(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kOr}, x, y, dims); }
Op Builder::Pow(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kPower}, x, y, dims); }
Op Builder::Rem(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kRemainder}, x, y, dims); }
Op Builder::ShiftLeft(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kShiftLeft}, x, y, dims); }
Op Builder::ShiftRightArithmetic(Operand x, Operand y, const Dims& dims) {
  return Binary({.opcode = kShiftRightArithmetic}, x, y, dims);
}
Op Builder::ShiftRightLogical(Operand x, Operand y, const Dims& dims) {
  return Binary({.opcode = kShiftRightLogical}, x, y, dims);
}
Op Builder::Sub(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kSubtract}, x, y, dims); }
Op Builder::Xor(Operand x, Operand y, const Dims& dims) { return Binary({.opcode = kXor}, x, y, dims); }

Op Builder::Eq(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kEq), x, y, dims); }
Op Builder::Ne(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kNe), x, y, dims); }
Op Builder::Lt(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kLt), x, y, dims); }
Op Builder::Le(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kLe), x, y, dims); }
Op Builder::Gt(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kGt), x, y, dims); }
Op Builder::Ge(Operand x, Operand y, const Dims& dims) { return Binary(MakeComparison(kGe), x, y, dims); }
Op Builder::EqTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kEq, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::NeTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kNe, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::LtTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kLt, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::LeTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kLe, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::GtTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kGt, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::GeTotalOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kGe, ir::ComparisonOrder::kTotal), x, y, dims);
}
Op Builder::EqWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kEq, ir::ComparisonOrder::kWeak), x, y, dims);
}
Op Builder::NeWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kNe, ir::ComparisonOrder::kWeak), x, y, dims);
}
Op Builder::LtWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kLt, ir::ComparisonOrder::kWeak), x, y, dims);
}
Op Builder::LeWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kLe, ir::ComparisonOrder::kWeak), x, y, dims);
}
Op Builder::GtWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kGt, ir::ComparisonOrder::kWeak), x, y, dims);
}
Op Builder::GeWeakOrder(Operand x, Operand y, const Dims& dims) {
  return Binary(MakeComparison(kGe, ir::ComparisonOrder::kWeak), x, y, dims);
}

Combiner Combiner::Add() {
  return [](Builder& b, Op x, Op y) { return b.Add(x, y); };
}
Combiner Combiner::Mul() {
  return [](Builder& b, Op x, Op y) { return b.Mul(x, y); };
}
Combiner Combiner::Max() {
  return [](Builder& b, Op x, Op y) { return b.Max(x, y); };
}
Combiner Combiner::Min() {
  return [](Builder& b, Op x, Op y) { return b.Min(x, y); };
}
Combiner Combiner::And() {
  return [](Builder& b, Op x, Op y) { return b.And(x, y); };
}
Combiner Combiner::Or() {
  return [](Builder& b, Op x, Op y) { return b.Or(x, y); };
}
Combiner Combiner::Xor() {
  return [](Builder& b, Op x, Op y) { return b.Xor(x, y); };
}
Combiner Combiner::Ge() {
  return [](Builder& b, Op x, Op y) { return b.Ge(x, y); };
}
Combiner Combiner::Le() {
  return [](Builder& b, Op x, Op y) { return b.Le(x, y); };
}

}  // namespace shapejit
