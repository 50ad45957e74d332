#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shapejit/shape.h"

namespace shapejit::codegen {

constexpr std::int64_t FloorDiv(std::int64_t a, std::int64_t b) { return (a / b) - (a % b != 0 && (a < 0) != (b < 0)); }
constexpr std::int64_t CeilDiv(std::int64_t a, std::int64_t b) { return -FloorDiv(-a, b); }
constexpr std::int64_t RoundUp(std::int64_t a, std::int64_t multiple) { return CeilDiv(a, multiple) * multiple; }
// Pads a row of `size` elements to an odd multiple of `unit`. Consecutive rows then start in different cache sets, or
// in different banks of shared memory.
constexpr std::int64_t RoundUpToOddMultiple(std::int64_t size, std::int64_t unit) {
  return (CeilDiv(size, unit) | 1) * unit;
}
// Saturates at INT64_MAX.
std::int64_t Product(std::span<const std::int64_t> values);

// Both ends are included.
struct Interval {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

// A constant plus a multiple of each of some axes. Every index, address and border in a kernel is one of these.
struct Affine {
  struct Term {
    int axis = 0;
    std::int64_t scale = 0;
    bool operator==(const Term&) const = default;
  };

  Affine() = default;
  Affine(std::int64_t value) : constant(value) {}  // NOLINT(google-explicit-constructor): constants are affine.
  static Affine Axis(int axis, std::int64_t scale = 1);

  bool IsConstant() const { return terms.empty(); }
  std::int64_t GetScale(int axis) const;
  // Returns the lowest and highest value when axis i runs from 0 to extents[i] - 1.
  Interval ComputeBounds(std::span<const std::int64_t> extents) const;
  // Replaces axis i by axes[i].
  Affine Substitute(std::span<const Affine> axes) const;
  void AddScaled(const Affine& other, std::int64_t scale);

  bool operator==(const Affine&) const = default;

  std::int64_t constant = 0;
  std::vector<Term> terms;  // By ascending axis, with no zero scale.
};

Affine operator+(Affine a, const Affine& b);
Affine operator-(Affine a, const Affine& b);
Affine operator*(const Affine& a, std::int64_t scale);

// One Affine for each dimension of an array.
using Index = std::vector<Affine>;

// The index that maps each of `count` axes to itself.
Index MakeIdentityIndex(std::size_t count);
Affine Dot(const Index& index, std::span<const std::int64_t> strides);

enum class CheckResult : std::uint8_t { kNever, kSometimes, kAlways };

// The condition 0 <= index < limit.
struct BoundsCheck {
  Affine index;
  std::int64_t limit = 0;

  // Returns whether the condition holds when `index` takes any of `values`.
  CheckResult EvaluateCheck(Interval values) const;
  bool operator==(const BoundsCheck&) const = default;
};

}  // namespace shapejit::codegen
