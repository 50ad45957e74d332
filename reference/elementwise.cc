#include "reference/elementwise.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>

#include "shapejit/error.h"

namespace shapejit::reference {
namespace {

using ir::Opcode;
using enum ir::Opcode;

[[noreturn]] void ThrowUndefinedOp(Opcode opcode, const char* kind) {
  throw Error(ErrorCode::kUnsupported, fmt::format("{} is not defined on {}", ir::NameOf(opcode), kind));
}

template <typename T>
T ApplyFloatOp(Opcode opcode, T a, T b) {
  switch (opcode) {
    case kAbs:
      return std::abs(a);
    case kAcos:
      return std::acos(a);
    case kAcosh:
      return std::acosh(a);
    case kAsin:
      return std::asin(a);
    case kAsinh:
      return std::asinh(a);
    case kAtanh:
      return std::atanh(a);
    case kCbrt:
      return std::cbrt(a);
    case kCeil:
      return std::ceil(a);
    case kCos:
      return std::cos(a);
    case kCosh:
      return std::cosh(a);
    case kErf:
      return std::erf(a);
    case kExp:
      return std::exp(a);
    case kExp2:
      return std::exp2(a);
    case kExpm1:
      return std::expm1(a);
    case kFloor:
      return std::floor(a);
    case kLog:
      return std::log(a);
    case kLog1p:
      return std::log1p(a);
    case kLog2:
      return std::log2(a);
    case kLogistic:
      return 1 / (1 + std::exp(-a));
    case kNegate:
      return -a;
    case kRoundAway:
      return std::round(a);
    case kRoundEven:
      return std::rint(a);
    case kRsqrt:
      return 1 / std::sqrt(a);
    case kSign:
      return a == 0 || std::isnan(a) ? a : std::copysign(T{1}, a);
    case kSin:
      return std::sin(a);
    case kSinh:
      return std::sinh(a);
    case kSqrt:
      return std::sqrt(a);
    case kTan:
      return std::tan(a);
    case kTanh:
      return std::tanh(a);
    case kAdd:
      return a + b;
    case kAtan2:
      return std::atan2(a, b);
    case kDivide:
      return a / b;
    case kMaximum:
      return a > b || std::isnan(a) ? a : b;
    case kMinimum:
      return a < b || std::isnan(a) ? a : b;
    case kMultiply:
      return a * b;
    case kPower:
      return std::pow(a, b);
    case kRemainder:
      return std::fmod(a, b);
    case kSubtract:
      return a - b;
    default:
      ThrowUndefinedOp(opcode, "floats");
  }
}

std::uint64_t ComputeIntegerPower(std::uint64_t base, std::uint64_t exponent, bool is_signed) {
  if (is_signed && static_cast<std::int64_t>(exponent) < 0) {
    // The true result is a fraction, unless the base is 1 or -1.
    if (base != 1 && base != ~std::uint64_t{0}) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  std::uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

// The caller wraps the result.
std::uint64_t ApplyIntegerOp(Opcode opcode, Type type, std::uint64_t a, std::uint64_t b) {
  const bool is_signed = IsSigned(type);
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  const std::uint64_t width = 8ULL * SizeOf(type);
  const std::uint64_t left_aligned = a << (64 - width);
  switch (opcode) {
    case kAbs:
      return is_signed && signed_a < 0 ? -a : a;
    case kClz:
      return a == 0 ? width : std::countl_zero(left_aligned);
    case kNegate:
      return -a;
    case kNot:
      return type == Type::kPred ? a ^ 1 : ~a;
    case kPopcnt:
      return std::popcount(left_aligned);
    case kSign:
      return is_signed && signed_a < 0 ? -1 : std::min<std::uint64_t>(a, 1);
    case kAdd:
      return a + b;
    case kAnd:
      return a & b;
    case kDivide:
      if (b == 0) return -1;
      if (!is_signed) return a / b;
      return signed_b == -1 ? -a : signed_a / signed_b;
    case kMaximum:
      return less ? b : a;
    case kMinimum:
      return less ? a : b;
    case kMulHi:
      if (is_signed) return static_cast<std::uint64_t>(static_cast<__int128>(signed_a) * signed_b >> width);
      return static_cast<std::uint64_t>(static_cast<unsigned __int128>(a) * b >> width);
    case kMultiply:
      return a * b;
    case kOr:
      return a | b;
    case kPower:
      return ComputeIntegerPower(a, b, is_signed);
    case kRemainder:
      if (b == 0) return a;
      if (!is_signed) return a % b;
      return signed_b == -1 ? 0 : signed_a % signed_b;
    case kShiftLeft:
      return b < width ? a << b : 0;
    case kShiftRightArithmetic:
      return static_cast<std::int64_t>(left_aligned) >> (64 - width) >> std::min(b, width - 1);
    case kShiftRightLogical:
      return b < width ? left_aligned >> (64 - width) >> b : 0;
    case kSubtract:
      return a - b;
    case kXor:
      return a ^ b;
    default:
      ThrowUndefinedOp(opcode, "integers");
  }
}

Scalar ApplyArithmetic(Opcode opcode, Type type, const Scalar& a, const Scalar& b) {
  if (type == Type::kF64) return {.real = ApplyFloatOp<Real>(opcode, a.real, b.real)};
  if (IsFloat(type)) return {.real = ApplyFloatOp(opcode, static_cast<double>(a.real), static_cast<double>(b.real))};
  return {.bits = Wrap(ApplyIntegerOp(opcode, type, a.bits, b.bits), type)};
}

// -NaN < -inf < ... < -0 < +0 < ... < +inf < +NaN
std::int64_t ComputeTotalOrderKey(const Scalar& x, Type type) {
  const auto key = static_cast<std::int64_t>(Encode(x, type) << (64 - 8 * SizeOf(type)));
  return key < 0 ? key ^ std::numeric_limits<std::int64_t>::max() : key;
}

bool Compare(const ir::Instruction& op, Type type, const Scalar& a, const Scalar& b) {
  std::partial_ordering order = ToReal(a, type) <=> ToReal(b, type);
  if (op.order == ir::ComparisonOrder::kTotal) order = ComputeTotalOrderKey(a, type) <=> ComputeTotalOrderKey(b, type);
  if (op.order == ir::ComparisonOrder::kWeak && order == std::partial_ordering::unordered) {
    order = std::isnan(a.real) <=> std::isnan(b.real);
  }
  switch (op.direction) {
    case ir::Direction::kEq:
      return std::is_eq(order);
    case ir::Direction::kNe:
      return std::is_neq(order);
    case ir::Direction::kLt:
      return std::is_lt(order);
    case ir::Direction::kLe:
      return std::is_lteq(order);
    case ir::Direction::kGt:
      return std::is_gt(order);
    default:
      return std::is_gteq(order);
  }
}

// Rounds the mantissa to nearest even. A narrower exponent then overflows to infinity, and has no subnormals.
Real ReducePrecision(const Scalar& value, Type type, FloatFormat to) {
  if (std::isnan(value.real)) return value.real;
  const FloatFormat from = FormatOf(type);
  std::uint64_t bits = Encode(value, type);
  if (to.mantissa_bits < from.mantissa_bits) {
    const std::uint64_t unit = std::uint64_t{1} << (from.mantissa_bits - to.mantissa_bits);
    const std::uint64_t dropped = bits % unit;
    bits -= dropped;
    if (dropped > unit / 2 || (dropped == unit / 2 && (bits & unit) != 0)) bits += unit;
  }
  const Real x = Decode(bits, type).real;
  if (to.exponent_bits >= from.exponent_bits) return x;
  if (std::ilogb(x) > to.bias()) return std::copysign(std::numeric_limits<Real>::infinity(), x);
  return std::ilogb(x) <= -to.bias() ? std::copysign(Real{0}, x) : x;
}

// Returns a value that rounds to `type` as the exact a * b + c does.
Real FusedMultiplyAdd(Real a, Real b, Real c, Type type) {
  const auto x = static_cast<double>(a);
  const auto y = static_cast<double>(b);
  const auto z = static_cast<double>(c);
  const double sum = std::fma(x, y, z);
  if (type == Type::kF64 || !std::isfinite(sum)) return sum;
  // The product of narrower floats is exact in a double, so Knuth's two-sum gives the exact error. A step towards it,
  // smaller than a double's ulp, breaks a tie.
  const double z_part = sum - (x * y);
  const double error = ((x * y) - (sum - z_part)) + (z - z_part);
  return error == 0 ? sum : sum + std::copysign(sum * 0x1p-60L, error);
}

// IEEE 754 fixes every bit of these.
bool IsCorrectlyRounded(Opcode opcode) {
  return opcode == kAdd || opcode == kSubtract || opcode == kMultiply || opcode == kDivide || opcode == kSqrt;
}

}  // namespace

Scalar ApplyWide(const ir::Instruction& op, Type type, const Scalar& a, const Scalar& b, const Scalar& c) {
  switch (op.opcode) {
    case kBitcastConvert:
      return Decode(Encode(a, type), op.shape.type());
    case kClamp:
      return ApplyArithmetic(kMinimum, type, ApplyArithmetic(kMaximum, type, a, b), c);
    case kCompare:
      return {.bits = Compare(op, type, a, b)};
    case kConvert:
      return Convert(a, type, op.shape.type());
    case kFma:
      return {.real = std::fma(a.real, b.real, c.real)};
    case kIsFinite:
      return {.bits = std::isfinite(a.real)};
    case kReducePrecision:
      return {.real = ReducePrecision(a, type, {op.exponent_bits, op.mantissa_bits})};
    case kSelect:
      return a.bits != 0 ? b : c;
    default:
      return ApplyArithmetic(op.opcode, type, a, b);
  }
}

Scalar ApplyRounded(const ir::Instruction& op, Type type, const Scalar& a, const Scalar& b, const Scalar& c) {
  // Real has only 11 more bits than f64, so rounding to Real and then to f64 could be wrong by 1 ulp.
  if (type == Type::kF64 && IsCorrectlyRounded(op.opcode)) {
    return {.real = ApplyFloatOp(op.opcode, static_cast<double>(a.real), static_cast<double>(b.real))};
  }
  if (op.opcode == kFma) return {.real = Round(FusedMultiplyAdd(a.real, b.real, c.real, type), type)};
  const Scalar wide = ApplyWide(op, type, a, b, c);
  return IsFloat(op.shape.type()) ? Scalar{.real = Round(wide.real, op.shape.type())} : wide;
}

bool IsApproximate(const ir::Instruction& op) {
  switch (op.opcode) {
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return true;
    case kAbs:
    case kBitcastConvert:
    case kCeil:
    case kClamp:
    case kConvert:
    case kFloor:
    case kMaximum:
    case kMinimum:
    case kNegate:
    case kReducePrecision:
    case kRemainder:
    case kRoundAway:
    case kRoundEven:
    case kSelect:
    case kSign:
      return false;
    default:
      return ir::IsElementwise(op.opcode) && IsFloat(op.shape.type());
  }
}

}  // namespace shapejit::reference
