#include "codegen/kernel/affine.h"

#include <algorithm>

#include "support/error.h"

namespace shapejit::codegen {
namespace {

// Larger than any address space, and small enough to add the values of many axes and to scale them to bytes.
constexpr std::int64_t kMaxMagnitude = std::int64_t{1} << 55;

// sum + a * b. A huge padding or stride along a major dimension can take an offset past 64 bits.
std::int64_t MultiplyAdd(std::int64_t sum, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(sum, result, &result) || result > kMaxMagnitude ||
      result < -kMaxMagnitude) {
    ThrowError(ErrorCode::kResourceExhausted,
               "element offset {} + {} * {} exceeds 2^55 in magnitude; reduce the padding, stride or dilation", sum, a,
               b);
  }
  return result;
}

}  // namespace

std::int64_t Product(std::span<const std::int64_t> values) {
  if (std::ranges::contains(values, 0)) return 0;
  std::int64_t product = 1;
  for (const std::int64_t value : values) {
    // A window's outputs times its taps may pass 2^63. Such a count only feeds estimates.
    if (__builtin_mul_overflow(product, value, &product)) return INT64_MAX;
  }
  return product;
}

Affine Affine::Axis(int axis, std::int64_t scale) {
  Affine result;
  if (scale != 0) result.terms.push_back({axis, scale});
  return result;
}

std::int64_t Affine::GetScale(int axis) const {
  const auto term = std::ranges::find(terms, axis, &Term::axis);
  return term == terms.end() ? 0 : term->scale;
}

Interval Affine::ComputeBounds(std::span<const std::int64_t> extents) const {
  Interval values{constant, constant};
  for (const auto& [axis, scale] : terms) {
    std::int64_t& end = scale < 0 ? values.low : values.high;
    end = MultiplyAdd(end, scale, extents[axis] - 1);
  }
  return values;
}

Affine Affine::Substitute(std::span<const Affine> axes) const {
  Affine result(constant);
  for (const auto& [axis, scale] : terms) result.AddScaled(axes[axis], scale);
  return result;
}

void Affine::AddScaled(const Affine& other, std::int64_t scale) {
  if (scale == 0) return;
  constant = MultiplyAdd(constant, other.constant, scale);
  for (const Term& term : other.terms) {
    if (terms.empty()) terms.reserve(4);
    const auto at = std::ranges::lower_bound(terms, term.axis, {}, &Term::axis);
    if (at == terms.end() || at->axis != term.axis) {
      terms.insert(at, {term.axis, MultiplyAdd(0, term.scale, scale)});
    } else if ((at->scale = MultiplyAdd(at->scale, term.scale, scale)) == 0) {
      terms.erase(at);
    }
  }
}

Affine operator+(Affine a, const Affine& b) {
  a.AddScaled(b, 1);
  return a;
}

Affine operator-(Affine a, const Affine& b) {
  a.AddScaled(b, -1);
  return a;
}

Affine operator*(const Affine& a, std::int64_t scale) {
  Affine result;
  result.AddScaled(a, scale);
  return result;
}

Index MakeIdentityIndex(std::size_t count) {
  Index index;
  index.reserve(count);
  for (std::size_t axis = 0; axis < count; ++axis) index.push_back(Affine::Axis(static_cast<int>(axis)));
  return index;
}

Affine Dot(const Index& index, std::span<const std::int64_t> strides) {
  Affine offset;
  for (std::size_t dim = 0; dim < index.size(); ++dim) offset.AddScaled(index[dim], strides[dim]);
  return offset;
}

CheckResult BoundsCheck::EvaluateCheck(Interval values) const {
  if (values.high < 0 || values.low >= limit || limit <= 0) return CheckResult::kNever;
  return values.low >= 0 && values.high < limit ? CheckResult::kAlways : CheckResult::kSometimes;
}

}  // namespace shapejit::codegen
