#pragma once

#include <cstdint>

#include "ir/scalar.h"

// Facts about element types, and single values as bits.
namespace shapejit::codegen {

constexpr bool IsHalf(Type type) { return type == Type::kF16 || type == Type::kBF16; }
// The type that arithmetic on `type` is done in.
constexpr Type GetComputeType(Type type) { return IsHalf(type) ? Type::kF32 : type; }
inline int GetBitWidth(Type type) { return 8 * SizeOf(type); }
Type GetSignedType(int bytes);
Type GetUnsignedType(int bytes);

std::uint64_t GetAllOnes(Type type);
std::uint64_t GetSignBit(Type type);
// The ends of a type's order. For floats, the infinities.
std::uint64_t GetLowestBits(Type type);
std::uint64_t GetHighestBits(Type type);

std::uint64_t ToBits(Type type, double value);

// An integer's value, extended by its own signedness.
std::int64_t ToInteger(Type type, std::uint64_t bits);

}  // namespace shapejit::codegen
