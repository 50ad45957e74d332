#pragma once

#include "prelude.cuh"

// The scalar ops that are not a C++ operator or a function of CUDA's maths library.
namespace sj {

template <class T>
constexpr int kBits = 8 * sizeof(T);
template <class T>
constexpr Word<T> kTopBit = Word<T>{1} << (kBits<T> - 1);

// Integers wrap, so their arithmetic is done unsigned.
template <class T>
SJ_DEVICE T Add(T a, T b) {
  return static_cast<T>(static_cast<Word<T>>(a) + static_cast<Word<T>>(b));
}
template <class T>
SJ_DEVICE T Subtract(T a, T b) {
  return static_cast<T>(static_cast<Word<T>>(a) - static_cast<Word<T>>(b));
}
template <class T>
SJ_DEVICE T Multiply(T a, T b) {
  return static_cast<T>(static_cast<Word<T>>(a) * static_cast<Word<T>>(b));
}

// The float instructions for these two leave the sign of a NaN open.
template <class T>
SJ_DEVICE T Negate(T x) {
  if constexpr (kIsFloat<T>) {
    return FromBits<T>(ToBits(x) ^ kTopBit<T>);
  } else {
    return Subtract(T{0}, x);
  }
}
template <class T>
SJ_DEVICE T Abs(T x) {
  if constexpr (kIsFloat<T>) {
    return FromBits<T>(ToBits(x) & ~kTopBit<T>);
  } else {
    return x < T{0} ? Negate(x) : x;
  }
}

template <class T>
SJ_DEVICE T Maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
SJ_DEVICE T Minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
SJ_DEVICE T Not(T x) {
  return static_cast<T>(ToBits(x) ^ (kSame<T, pred> ? 1 : ~Word<T>{0}));
}
template <class T>
SJ_DEVICE T CountLeadingZeros(T x) {
  return static_cast<T>(LeadingZeros(ToBits(x)) - (kBits<Word<T>> - kBits<T>));
}
template <class T>
SJ_DEVICE T CountOnes(T x) {
  return static_cast<T>(CountOneBits(ToBits(x)));
}

template <class T>
SJ_DEVICE T ShiftLeft(T x, T count) {
  return static_cast<T>(ToBits(x) << ToBits(count));
}
template <class T>
SJ_DEVICE T ShiftRightLogical(T x, T count) {
  return static_cast<T>(ToBits(x) >> ToBits(count));
}
template <class T>
SJ_DEVICE T ShiftRightArithmetic(T x, T count) {
  using Signed = Choose<sizeof(T) == 1, s8, Choose<sizeof(T) == 2, s16, Choose<sizeof(T) == 4, s32, s64>>>;
  return static_cast<T>(static_cast<Signed>(x) >> ToBits(count));
}

SJ_DEVICE f32 Widen(bf16 x) { return FromBits<f32>(static_cast<u32>(x.bits) << 16); }

#ifndef SJ_HAS_SM80_FLOATS
SJ_DEVICE bf16 RoundToBF16(f32 x) {
  const u32 bits = ToBits(x);
  return FromBits<bf16>(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

SJ_DEVICE u32 RoundPairToF16(f32 low, f32 high) { return ToBits(RoundToF16(low)) | ToBits(RoundToF16(high)) << 16; }
SJ_DEVICE u32 RoundPairToBF16(f32 low, f32 high) { return ToBits(RoundToBF16(low)) | ToBits(RoundToBF16(high)) << 16; }
#endif

// A float to an integer of 32 or 64 bits: towards zero, saturating, and 0 for NaN.
template <class To, class From>
SJ_DEVICE To Truncate(From x) {
  constexpr To kLowest = static_cast<To>(kSame<To, Word<To>> ? 0 : kTopBit<To>);
  constexpr To kHighest = ~kLowest;
  constexpr From kPastHighest = 2 * static_cast<From>(kHighest / 2 + 1);
  return x != x ? 0 : x >= kPastHighest ? kHighest : x <= static_cast<From>(kLowest) ? kLowest : static_cast<To>(x);
}

}  // namespace sj
