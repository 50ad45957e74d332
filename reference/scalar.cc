#include "reference/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shapejit::reference {

FloatFormat FormatOf(Type type) {
  switch (type) {
    case Type::kF16:
      return {5, 10};
    case Type::kBF16:
      return {8, 7};
    case Type::kF32:
      return {8, 23};
    default:
      return {11, 52};
  }
}

bool IsHalf(Type type) { return type == Type::kF16 || type == Type::kBF16; }

Real Ulp(Real x, Type type) {
  const FloatFormat format = FormatOf(type);
  const int exponent = std::clamp(std::ilogb(x), 1 - format.bias(), format.bias());
  return std::ldexp(1.0, exponent - format.mantissa_bits);
}

Real Round(Real x, Type type) {
  switch (type) {
    case Type::kF16:
      return static_cast<_Float16>(x);
    case Type::kBF16: {
      if (!std::isfinite(x)) return x;
      // bf16 has the range of f32, so the cast overflows when it should.
      const Real ulp = Ulp(x, type);
      return static_cast<float>(std::rint(x / ulp) * ulp);
    }
    case Type::kF32:
      return static_cast<float>(x);
    default:
      return static_cast<double>(x);
  }
}

std::uint64_t Wrap(std::uint64_t bits, Type type) {
  if (type == Type::kPred) return bits != 0 ? 1 : 0;
  const int unused = 64 - 8 * SizeOf(type);
  return IsSigned(type) ? static_cast<std::int64_t>(bits << unused) >> unused : bits << unused >> unused;
}

std::uint64_t Encode(const Scalar& value, Type type) {
  switch (type) {
    case Type::kF16:
      return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value.real));
    case Type::kBF16:
      return std::bit_cast<std::uint32_t>(static_cast<float>(Round(value.real, type))) >> 16;
    case Type::kF32:
      return std::bit_cast<std::uint32_t>(static_cast<float>(value.real));
    case Type::kF64:
      return std::bit_cast<std::uint64_t>(static_cast<double>(value.real));
    default:
      return value.bits;
  }
}

Scalar Decode(std::uint64_t bits, Type type) {
  switch (type) {
    case Type::kF16:
      return {.real = std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits))};
    case Type::kBF16:
      return {.real = std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16))};
    case Type::kF32:
      return {.real = std::bit_cast<float>(static_cast<std::uint32_t>(bits))};
    case Type::kF64:
      return {.real = std::bit_cast<double>(bits)};
    default:
      return {.bits = Wrap(bits, type)};
  }
}

Real ToReal(const Scalar& value, Type type) {
  if (IsFloat(type)) return value.real;
  return IsSigned(type) ? static_cast<Real>(static_cast<std::int64_t>(value.bits)) : static_cast<Real>(value.bits);
}

Scalar Convert(const Scalar& value, Type from, Type to) {
  const Real x = ToReal(value, from);
  if (IsFloat(to)) return {.real = Round(x, to)};
  if (to == Type::kPred) return {.bits = x != 0};
  if (!IsFloat(from)) return {.bits = Wrap(value.bits, to)};
  if (std::isnan(x)) return {};
  const Real span = std::ldexp(1.0, 8 * SizeOf(to));
  if (IsUnsigned(to)) return {.bits = static_cast<std::uint64_t>(std::clamp<Real>(x, 0, span - 1))};
  return {.bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(std::clamp(x, -span / 2, span / 2 - 1)))};
}

std::uint64_t ReadBits(const Literal& literal, std::int64_t offset) {
  switch (SizeOf(literal.shape().type())) {
    case 1:
      return reinterpret_cast<const std::uint8_t*>(literal.data())[offset];
    case 2:
      return reinterpret_cast<const std::uint16_t*>(literal.data())[offset];
    case 4:
      return reinterpret_cast<const std::uint32_t*>(literal.data())[offset];
    default:
      return reinterpret_cast<const std::uint64_t*>(literal.data())[offset];
  }
}

void WriteBits(Literal& literal, std::int64_t offset, std::uint64_t bits) {
  switch (SizeOf(literal.shape().type())) {
    case 1:
      reinterpret_cast<std::uint8_t*>(literal.data())[offset] = bits;
      break;
    case 2:
      reinterpret_cast<std::uint16_t*>(literal.data())[offset] = bits;
      break;
    case 4:
      reinterpret_cast<std::uint32_t*>(literal.data())[offset] = bits;
      break;
    default:
      reinterpret_cast<std::uint64_t*>(literal.data())[offset] = bits;
  }
}

Scalar Read(const Literal& literal, std::int64_t offset) {
  return Decode(ReadBits(literal, offset), literal.shape().type());
}

void Write(Literal& literal, std::int64_t offset, const Scalar& value) {
  WriteBits(literal, offset, Encode(value, literal.shape().type()));
}

}  // namespace shapejit::reference
