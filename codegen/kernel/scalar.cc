#include "codegen/kernel/scalar.h"

#include <array>
#include <bit>
#include <cmath>

namespace shapejit::codegen {

Type GetSignedType(int bytes) {
  return std::array{Type::kS8, Type::kS16, Type::kS32, Type::kS64}[std::countr_zero(static_cast<unsigned>(bytes))];
}

Type GetUnsignedType(int bytes) {
  return std::array{Type::kU8, Type::kU16, Type::kU32, Type::kU64}[std::countr_zero(static_cast<unsigned>(bytes))];
}

std::uint64_t GetAllOnes(Type type) { return type == Type::kPred ? 1 : ir::BitMask(type); }

std::uint64_t GetSignBit(Type type) { return std::uint64_t{1} << (GetBitWidth(type) - 1); }

std::uint64_t GetLowestBits(Type type) {
  if (IsFloat(type)) return ToBits(type, -INFINITY);
  return IsSigned(type) ? GetSignBit(type) : 0;
}

std::uint64_t GetHighestBits(Type type) {
  if (IsFloat(type)) return ToBits(type, INFINITY);
  return IsSigned(type) ? GetSignBit(type) - 1 : GetAllOnes(type);
}

std::uint64_t ToBits(Type type, double value) {
  if (IsFloat(type)) return ir::DoubleToBits(type, value);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) & GetAllOnes(type);
}

std::int64_t ToInteger(Type type, std::uint64_t bits) {
  return IsSigned(type) ? ir::SignExtend(type, bits) : static_cast<std::int64_t>(bits);
}

}  // namespace shapejit::codegen
