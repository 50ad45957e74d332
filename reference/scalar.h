#pragma once

#include <cstdint>

#include "shapejit/literal.h"
#include "shapejit/shape.h"

namespace shapejit::reference {

// x87's extended format: it holds every f64 and every 64-bit integer exactly.
using Real = long double;

// One element of any type. Its user knows the type.
struct Scalar {
  Real real = 0;           // Floats.
  std::uint64_t bits = 0;  // Integers and pred, extended to 64 bits as their sign says.
};

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
};

FloatFormat FormatOf(Type type);
bool IsHalf(Type type);
// The distance between the values of `type` around x.
Real Ulp(Real x, Type type);
// To nearest, ties to even.
Real Round(Real x, Type type);
// Cuts an integer to the width of `type` and extends it again.
std::uint64_t Wrap(std::uint64_t bits, Type type);

// A value's bits in memory. Encode rounds floats.
std::uint64_t Encode(const Scalar& value, Type type);
Scalar Decode(std::uint64_t bits, Type type);

Real ToReal(const Scalar& value, Type type);
Scalar Convert(const Scalar& value, Type from, Type to);

// `offset` counts elements in memory order.
std::uint64_t ReadBits(const Literal& literal, std::int64_t offset);
void WriteBits(Literal& literal, std::int64_t offset, std::uint64_t bits);
Scalar Read(const Literal& literal, std::int64_t offset);
void Write(Literal& literal, std::int64_t offset, const Scalar& value);

}  // namespace shapejit::reference
