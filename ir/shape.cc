#include "shapejit/shape.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "ir/dims.h"
#include "ir/limits.h"
#include "support/error.h"

namespace shapejit {
namespace {

void CheckDims(const Dims& dims) {
  if (std::ssize(dims) > ir::kMaxRank) {
    ThrowError(ErrorCode::kResourceExhausted, "rank {} is past the limit of {}", dims.size(), ir::kMaxRank);
  }
  // Zeros are skipped, because the strides of an empty array must not overflow either.
  std::int64_t count = 1;
  for (const std::int64_t size : dims) {
    if (size < 0) ThrowError("the shape [{}] has a negative dimension", fmt::join(dims, ","));
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) || count > ir::kMaxElements) {
      ThrowError(ErrorCode::kResourceExhausted, "the shape [{}] is too large: the limit is {} elements",
                 fmt::join(dims, ","), ir::kMaxElements);
    }
  }
}

void CheckNesting(const Shape& tuple, int depth) {
  ir::CheckTupleDepth(depth);
  for (const Shape& element : tuple.elements()) {
    if (element.is_tuple()) CheckNesting(element, depth + 1);
  }
}

void AppendLeaves(const Shape& shape, std::vector<Shape>& leaves) {
  if (!shape.is_tuple()) leaves.push_back(shape);
  for (const Shape& element : shape.elements()) AppendLeaves(element, leaves);
}

}  // namespace

Shape::Shape(Type type, Dims dims) : type_(type), dims_(std::move(dims)) {
  CheckDims(dims_);
  minor_to_major_ = ir::RowMajorLayout(rank());
}

Shape::Shape(Type type, Dims dims, Dims minor_to_major)
    : type_(type), dims_(std::move(dims)), minor_to_major_(std::move(minor_to_major)) {
  CheckDims(dims_);
  if (!ir::IsPermutation(minor_to_major_, rank())) {
    ThrowError("the layout {{{}}} is not a permutation of the {} dimensions of {}[{}]", fmt::join(minor_to_major_, ","),
               rank(), NameOf(type_), fmt::join(dims_, ","));
  }
}

Shape Shape::Tuple(std::vector<Shape> elements) {
  Shape tuple;
  tuple.is_tuple_ = true;
  tuple.elements_ = std::move(elements);
  ir::CheckTupleSize(ir::CountTupleElements(tuple));
  CheckNesting(tuple, 1);
  return tuple;
}

std::vector<Shape> Shape::Leaves() const {
  std::vector<Shape> leaves;
  AppendLeaves(*this, leaves);
  return leaves;
}

std::int64_t Shape::ElementCount() const {
  std::int64_t count = 1;
  for (const std::int64_t size : dims_) count *= size;
  return count;
}

std::int64_t Shape::ByteSize() const { return ElementCount() * SizeOf(type_); }

Dims Shape::Strides() const {
  Dims strides(dims_.size());
  std::int64_t stride = 1;
  for (const std::int64_t d : minor_to_major_) {
    strides[d] = stride;
    stride *= dims_[d];
  }
  return strides;
}

Shape Shape::WithType(Type type) const {
  Shape shape = *this;
  shape.type_ = type;
  return shape;
}

bool Shape::IsRowMajor() const { return std::is_sorted(minor_to_major_.rbegin(), minor_to_major_.rend()); }

bool Shape::EqualIgnoringLayout(const Shape& other) const {
  return is_tuple_ == other.is_tuple_ && type_ == other.type_ && dims_ == other.dims_ &&
         std::ranges::equal(elements_, other.elements_, &Shape::EqualIgnoringLayout);
}

std::string Shape::ToString() const {
  if (!is_tuple_) {
    const std::string array = fmt::format("{}[{}]", NameOf(type_), fmt::join(dims_, ","));
    return IsRowMajor() ? array : fmt::format("{}{{{}}}", array, fmt::join(minor_to_major_, ","));
  }
  std::string text = "(";
  for (const Shape& element : elements_) {
    if (text.size() > 1) text += ", ";
    text += element.ToString();
  }
  return text + ")";
}

}  // namespace shapejit
