#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "ir/opcode.h"
#include "shapejit/literal.h"
#include "shapejit/shape.h"

// One element of any type, held as its bits, zero-extended.
namespace shapejit::ir {

bool IsIn(Type type, TypeSet set);

// With a constant size, memcpy is one move instead of a call.
inline void CopyElement(void* to, const void* from, int size) {
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 2) {
    std::memcpy(to, from, 2);
  } else if (size == 1) {
    std::memcpy(to, from, 1);
  } else {
    std::memcpy(to, from, 8);
  }
}

// `offset` counts elements of `size` bytes.
inline std::uint64_t LoadBits(const std::byte* data, std::int64_t offset, int size) {
  std::uint64_t bits = 0;
  CopyElement(&bits, data + offset * size, size);
  return bits;
}

inline void StoreBits(std::byte* data, std::int64_t offset, int size, std::uint64_t bits) {
  CopyElement(data + offset * size, &bits, size);
}

// Whether all elements have the same bits.
inline bool IsSplat(const Literal& literal) {
  const std::int64_t size = SizeOf(literal.shape().type());
  const std::int64_t byte_count = literal.shape().ByteSize();
  return byte_count <= size || std::memcmp(literal.data(), literal.data() + size, byte_count - size) == 0;
}

// All ones, in the width of the type.
std::uint64_t BitMask(Type type);
// The mantissa of a float type, which is a NaN's payload.
std::uint64_t MantissaMask(Type type);
std::int64_t SignExtend(Type type, std::uint64_t bits);

double BitsToDouble(Type type, std::uint64_t bits);
// As `convert` does: floats round to nearest even; integers truncate and saturate, and NaN gives 0.
std::uint64_t DoubleToBits(Type type, double value);
// The same for a long double, which holds every s64 and u64. It rounds once.
std::uint64_t LongDoubleToBits(Type type, long double value);
long double BitsToLongDouble(Type type, std::uint64_t bits);

// Text that reads back as the same value, in few digits.
std::string FormatScalar(Type type, std::uint64_t bits);

}  // namespace shapejit::ir
