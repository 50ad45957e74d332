#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/export.h"

namespace shapejit {

enum class Type : std::uint8_t { kPred, kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64, kF16, kBF16, kF32, kF64 };

SHAPEJIT_EXPORT std::string_view NameOf(Type type);
SHAPEJIT_EXPORT int SizeOf(Type type);
SHAPEJIT_EXPORT bool IsFloat(Type type);
SHAPEJIT_EXPORT bool IsSigned(Type type);    // Signed integers only.
SHAPEJIT_EXPORT bool IsUnsigned(Type type);  // Unsigned integers only; not pred.
SHAPEJIT_EXPORT std::optional<Type> TypeNamed(std::string_view name);

template <typename T>
concept NativeElement = std::integral<T> || std::same_as<T, float> || std::same_as<T, double>;

// The element type that is stored as the C++ type T.
template <NativeElement T>
constexpr Type TypeOf() {
  if (std::same_as<T, bool>) return Type::kPred;
  if (std::floating_point<T>) return sizeof(T) == 4 ? Type::kF32 : Type::kF64;
  if (std::signed_integral<T>) {
    return sizeof(T) == 1 ? Type::kS8 : sizeof(T) == 2 ? Type::kS16 : sizeof(T) == 4 ? Type::kS32 : Type::kS64;
  }
  return sizeof(T) == 1 ? Type::kU8 : sizeof(T) == 2 ? Type::kU16 : sizeof(T) == 4 ? Type::kU32 : Type::kU64;
}

using Dims = std::vector<std::int64_t>;

// An array's element type, dimensions and layout, or a tuple of shapes.
// The constructors throw for a negative size, a layout that is no permutation, or a rank or size past the limits.
class SHAPEJIT_EXPORT Shape {
 public:
  Shape() = default;            // f32[]
  Shape(Type type, Dims dims);  // Row-major.
  Shape(Type type, Dims dims, Dims minor_to_major);
  static Shape Tuple(std::vector<Shape> elements);

  bool is_tuple() const { return is_tuple_; }
  const std::vector<Shape>& elements() const { return elements_; }
  // The arrays inside, depth first. An array is its own only leaf.
  std::vector<Shape> Leaves() const;

  Type type() const { return type_; }
  const Dims& dims() const { return dims_; }
  const Dims& minor_to_major() const { return minor_to_major_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  std::int64_t ElementCount() const;
  std::int64_t ByteSize() const;
  // The distance, in elements, between neighbours along each dimension.
  Dims Strides() const;

  // The same dimensions and layout with another element type.
  Shape WithType(Type type) const;
  bool IsRowMajor() const;
  bool EqualIgnoringLayout(const Shape& other) const;

  // As in HLO text. A row-major layout is left out: f32[2,3], but f32[2,3]{0,1}.
  std::string ToString() const;
  bool operator==(const Shape&) const = default;

 private:
  Type type_ = Type::kF32;
  bool is_tuple_ = false;
  Dims dims_;
  Dims minor_to_major_;
  std::vector<Shape> elements_;
};

}  // namespace shapejit
