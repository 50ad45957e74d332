#pragma once

// The element types, under their names in HLO. No header of the toolkit may be included: users do not have them.
namespace sj {

using pred = bool;
using s8 = signed char;
using s16 = short;
using s32 = int;
using s64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Only stored and converted. Arithmetic is in f32.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <bool kFirst, class First, class Second>
struct Choice {
  using Type = First;
};
template <class First, class Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool kFirst, class First, class Second>
using Choose = typename Choice<kFirst, First, Second>::Type;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;

template <int kBytes>
using Unsigned = Choose<kBytes == 1, u8, Choose<kBytes == 2, u16, Choose<kBytes == 4, u32, u64>>>;

// The register or two that hold a T.
template <class T>
using Word = Choose<sizeof(T) == 8, u64, u32>;

template <class To, class From>
SJ_DEVICE To Bitcast(From from) {
  return __builtin_bit_cast(To, from);
}

// Takes the low bits. Any nonzero byte is a true pred.
template <class T>
SJ_DEVICE T FromBits(Word<T> bits) {
  if constexpr (kSame<T, pred>) {
    return static_cast<u8>(bits) != 0;
  } else {
    return __builtin_bit_cast(T, static_cast<Unsigned<sizeof(T)>>(bits));
  }
}

template <class T>
SJ_DEVICE Word<T> ToBits(T value) {
  if constexpr (kSame<T, pred>) {
    return value;
  } else {
    return __builtin_bit_cast(Unsigned<sizeof(T)>, value);
  }
}

}  // namespace sj
