#include "ir/scalar.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "ir/half.h"

namespace shapejit::ir {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "a long double must hold every 64-bit integer");

template <typename Float>
std::uint64_t SaturateToInteger(Type type, Float value) {
  if (std::isnan(value)) return 0;
  const std::uint64_t highest = IsSigned(type) ? BitMask(type) >> 1 : BitMask(type);
  if (value >= static_cast<Float>(highest)) return highest;
  if (value >= 0) return static_cast<std::uint64_t>(value);
  if (IsUnsigned(type)) return 0;
  if (value <= -static_cast<Float>(highest + 1)) return highest + 1;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) & BitMask(type);
}

std::string FormatHalf(Type type, std::uint64_t bits) {
  const double value = BitsToDouble(type, bits);
  if (!std::isfinite(value)) return fmt::format("{}", value);
  // Five digits tell all 16-bit floats apart.
  for (int digits = 3; digits < 5; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value, digits);
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (DoubleToBits(type, read) == bits) return fmt::format("{}", read);
  }
  return fmt::format("{:.5g}", value);
}

}  // namespace

std::uint64_t BitMask(Type type) { return ~std::uint64_t{0} >> (64 - 8 * SizeOf(type)); }

std::uint64_t MantissaMask(Type type) {
  const std::uint64_t infinity = DoubleToBits(type, std::numeric_limits<double>::infinity());
  return (BitMask(type) >> 1) & ~infinity;
}

std::int64_t SignExtend(Type type, std::uint64_t bits) {
  const int unused = 64 - 8 * SizeOf(type);
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

double BitsToDouble(Type type, std::uint64_t bits) {
  switch (type) {
    case Type::kPred:
      return bits != 0 ? 1 : 0;
    case Type::kF16:
      return F16ToDouble(static_cast<std::uint16_t>(bits));
    case Type::kBF16:
      return Bf16ToDouble(static_cast<std::uint16_t>(bits));
    case Type::kF32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case Type::kF64:
      return std::bit_cast<double>(bits);
    default:
      return IsSigned(type) ? static_cast<double>(SignExtend(type, bits)) : static_cast<double>(bits);
  }
}

std::uint64_t DoubleToBits(Type type, double value) {
  switch (type) {
    case Type::kPred:
      return value != 0 ? 1 : 0;
    case Type::kF16:
      return DoubleToF16(value);
    case Type::kBF16:
      return DoubleToBf16(value);
    case Type::kF32:
      return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case Type::kF64:
      return std::bit_cast<std::uint64_t>(value);
    default:
      return SaturateToInteger(type, value);
  }
}

std::uint64_t LongDoubleToBits(Type type, long double value) {
  if (IsIn(type, kIntegerTypes)) return SaturateToInteger(type, value);
  const auto nearest = static_cast<double>(value);
  if (type == Type::kF64 || nearest == value || std::isnan(value)) return DoubleToBits(type, nearest);
  // Rounding to odd records that bits were lost, so that the second rounding gives what a single one would.
  const std::uint64_t truncated = std::bit_cast<std::uint64_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return DoubleToBits(type, std::bit_cast<double>(truncated | 1));
}

long double BitsToLongDouble(Type type, std::uint64_t bits) {
  if (IsSigned(type)) return static_cast<long double>(SignExtend(type, bits));
  return IsUnsigned(type) ? static_cast<long double>(bits) : BitsToDouble(type, bits);
}

std::string FormatScalar(Type type, std::uint64_t bits) {
  switch (type) {
    case Type::kPred:
      return bits != 0 ? "true" : "false";
    case Type::kF16:
    case Type::kBF16:
      return FormatHalf(type, bits);
    case Type::kF32:
      return fmt::format("{}", std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    case Type::kF64:
      return fmt::format("{}", std::bit_cast<double>(bits));
    default:
      return IsSigned(type) ? std::to_string(SignExtend(type, bits)) : std::to_string(bits);
  }
}

}  // namespace shapejit::ir
