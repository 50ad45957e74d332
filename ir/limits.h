#pragma once

#include <cstdint>

// The limits of a module. Each is far above real use, and exceeding one throws kResourceExhausted.
namespace shapejit::ir {

inline constexpr std::int64_t kMaxTextBytes = std::int64_t{1} << 30;
inline constexpr std::int64_t kMaxInstructions = 1'000'000;
// Counted as if every call were inlined: thirty short computations that each call the next twice make a billion.
inline constexpr std::int64_t kMaxExpandedInstructions = 4'000'000;
// These two bound every recursion over a module.
inline constexpr int kMaxCallDepth = 128;
inline constexpr int kMaxTupleDepth = 64;
// Instructions written as operands, and computations written as attributes. It bounds the parser's recursion.
inline constexpr int kMaxTextNestingDepth = 128;
// The arrays and tuples inside one tuple, at any depth.
inline constexpr std::int64_t kMaxTupleSize = 100'000;
inline constexpr int kMaxRank = 32;
// Bounds the elements of an array or a window, and each size, stride, dilation and padding. It exceeds any address
// space, and such numbers can be added and scaled to bytes without overflow.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;
// One allocation for a literal.
inline constexpr std::int64_t kMaxLiteralBytes = std::int64_t{1} << 40;

}  // namespace shapejit::ir
