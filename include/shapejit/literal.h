#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "shapejit/export.h"
#include "shapejit/shape.h"

namespace shapejit {

// An array that owns its elements, in its shape's layout, 64-byte aligned. Copies share the elements.
//
// Indices and lists of values are logical: they mean the same in every layout, and lists are in row-major order.
// A number becomes an element as `convert` would make it: floats round to nearest even, integers truncate and saturate.
// Single numbers are passed as long double, which holds every s64 and u64 exactly.
class SHAPEJIT_EXPORT Literal {
 public:
  Literal() = default;
  explicit Literal(Shape shape);  // Filled with zeros.

  // Literal::Of<float>({2, 2}, {1, 2, 3, 4})
  template <NativeElement T>
  static Literal Of(Dims dims, const std::vector<T>& values) {
    Literal literal = Holding(Shape(TypeOf<T>(), std::move(dims)), values.size());
    std::copy(values.begin(), values.end(), literal.Elements<T>().begin());
    return literal;
  }
  template <NativeElement T>
  static Literal Vector(const std::vector<T>& values) {
    return Of<T>({static_cast<std::int64_t>(values.size())}, values);
  }
  template <NativeElement T>
  static Literal Scalar(T value) {
    return Of<T>({}, {value});
  }

  static Literal Scalar(Type type, long double value) { return Filled(Shape(type, {}), value); }
  static Literal Filled(Shape shape, long double value);
  static Literal FromDoubles(Shape shape, const std::vector<double>& values);
  // Uniform in [low, high), before rounding to the element type. A seed yields the same values in every layout.
  static Literal Random(Shape shape, std::uint64_t seed, double low, double high);
  // Floats in [-1, 1), signed integers in [-100, 100), unsigned ones in [0, 200), and pred with probability 0.5.
  static Literal Random(Shape shape, std::uint64_t seed);

  const Shape& shape() const { return shape_; }
  std::byte* data() { return bytes_.get(); }
  const std::byte* data() const { return bytes_.get(); }

  // The elements in memory order. Throws unless T is the element type.
  template <NativeElement T>
  std::span<T> Elements() {
    return {reinterpret_cast<T*>(data()), CountOf(TypeOf<T>())};
  }
  template <NativeElement T>
  std::span<const T> Elements() const {
    return {reinterpret_cast<const T*>(data()), CountOf(TypeOf<T>())};
  }

  // These throw for an index out of bounds. Bits are zero-extended. Get rounds an integer beyond 2^53.
  double Get(const Dims& index) const;
  void Set(const Dims& index, long double value);
  std::uint64_t GetBits(const Dims& index) const;
  void SetBits(const Dims& index, std::uint64_t bits);

  std::vector<double> ToDoubles() const;

  // These two copy the elements.
  Literal Clone() const { return Relayout(shape_.minor_to_major()); }
  Literal Relayout(Dims minor_to_major) const;

  // The shape, then the values in nested braces. A large array shows only the ends of each dimension.
  std::string ToString() const;

  // The same type, dimensions and bits at every index, whatever the layouts.
  bool operator==(const Literal& other) const;

 private:
  static Literal Holding(Shape shape, std::size_t value_count);
  std::size_t CountOf(Type type) const;
  std::int64_t OffsetOf(const Dims& index) const;

  Shape shape_;
  std::shared_ptr<std::byte> bytes_;
};

}  // namespace shapejit
