#include "shapejit/literal.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "ir/dims.h"
#include "ir/limits.h"
#include "ir/scalar.h"
#include "support/error.h"

namespace shapejit {
namespace {

constexpr std::size_t kAlignment = 64;
// As in NumPy: an array of more than 1000 elements shows three at each end of each dimension.
constexpr std::int64_t kMaxPrintedElements = 1000;
constexpr std::int64_t kPrintedEdgeCount = 3;

// Stores next_bits() in each element, in row-major order.
template <typename NextBits>
Literal FillElements(Literal literal, NextBits next_bits) {
  const int size = SizeOf(literal.shape().type());
  std::byte* const data = literal.data();
  ir::ForEachOffset(literal.shape(), [&](std::int64_t offset) { ir::StoreBits(data, offset, size, next_bits()); });
  return literal;
}

// Prints the part of the array under `index`. `remaining_count` truncates an array whose rank, not its sizes, makes it
// large.
void AppendValues(const Literal& literal, Dims& index, std::int64_t& remaining_count, std::string& text) {
  const Shape& shape = literal.shape();
  const int depth = static_cast<int>(index.size());
  if (depth == shape.rank()) {
    text += ir::FormatScalar(shape.type(), literal.GetBits(index));
    --remaining_count;
    return;
  }
  const std::int64_t size = shape.dims()[depth];
  const bool abbreviate = shape.ElementCount() > kMaxPrintedElements && size > 2 * kPrintedEdgeCount;
  text += '{';
  for (std::int64_t i = 0; i < size; ++i) {
    if (i > 0) text += depth + 1 == shape.rank() ? ", " : ",\n" + std::string(depth + 1, ' ');
    if (remaining_count <= 0 || (abbreviate && i == kPrintedEdgeCount)) {
      text += "...";
      i = remaining_count <= 0 ? size : size - kPrintedEdgeCount - 1;
      continue;
    }
    index.push_back(i);
    AppendValues(literal, index, remaining_count, text);
    index.pop_back();
  }
  text += '}';
}

}  // namespace

Literal::Literal(Shape shape) : shape_(std::move(shape)) {
  if (shape_.is_tuple()) ThrowError("a literal is one array, but {} is a tuple", shape_.ToString());
  const std::int64_t size = shape_.ByteSize();
  if (size > ir::kMaxLiteralBytes) {
    ThrowError(ErrorCode::kResourceExhausted, "{} takes {} bytes, past the limit of {} for one array",
               shape_.ToString(), size, ir::kMaxLiteralBytes);
  }
  // calloc, unlike an aligned allocation and a memset, leaves the pages of a large array untouched.
  std::size_t capacity = size + kAlignment;
  void* start = std::calloc(capacity, 1);
  if (start == nullptr) {
    ThrowError(ErrorCode::kResourceExhausted, "out of memory: {} takes {} bytes", shape_.ToString(), size);
  }
  const std::shared_ptr<void> owner(start, std::free);
  bytes_ = {owner, static_cast<std::byte*>(std::align(kAlignment, size, start, capacity))};
}

Literal Literal::Holding(Shape shape, std::size_t value_count) {
  if (std::cmp_not_equal(shape.ElementCount(), value_count)) {
    ThrowError("{} has {} elements, but {} values were given", shape.ToString(), shape.ElementCount(), value_count);
  }
  return Literal(std::move(shape));
}

Literal Literal::Filled(Shape shape, long double value) {
  const std::uint64_t bits = ir::LongDoubleToBits(shape.type(), value);
  return FillElements(Literal(std::move(shape)), [bits] { return bits; });
}

Literal Literal::FromDoubles(Shape shape, const std::vector<double>& values) {
  const Type type = shape.type();
  auto next = values.begin();
  return FillElements(Holding(std::move(shape), values.size()), [&] { return ir::DoubleToBits(type, *next++); });
}

Literal Literal::Random(Shape shape, std::uint64_t seed, double low, double high) {
  const Type type = shape.type();
  const bool is_integral = !IsFloat(type);
  std::mt19937_64 engine(seed);
  return FillElements(Literal(std::move(shape)), [&] {
    // The standard fixes the engine's output but not a distribution's.
    const double value = low + (high - low) * (static_cast<double>(engine() >> 11) * 0x1p-53);
    return ir::DoubleToBits(type, is_integral ? std::floor(value) : value);
  });
}

Literal Literal::Random(Shape shape, std::uint64_t seed) {
  const Type type = shape.type();
  if (IsFloat(type)) return Random(std::move(shape), seed, -1, 1);
  if (IsSigned(type)) return Random(std::move(shape), seed, -100, 100);
  return Random(std::move(shape), seed, 0, type == Type::kPred ? 2 : 200);
}

std::size_t Literal::CountOf(Type type) const {
  if (type != shape_.type()) ThrowError("the elements of {} are not {}", shape_.ToString(), NameOf(type));
  return bytes_ ? shape_.ElementCount() : 0;
}

std::int64_t Literal::OffsetOf(const Dims& index) const {
  if (!bytes_) ThrowError("a default-constructed literal has no elements");
  const auto is_in_range = [](std::int64_t i, std::int64_t size) { return 0 <= i && i < size; };
  if (!std::ranges::equal(index, shape_.dims(), is_in_range)) {
    ThrowError("the index [{}] is outside {}", fmt::join(index, ","), shape_.ToString());
  }
  std::int64_t offset = 0;
  for (int i = shape_.rank() - 1; i >= 0; --i) {
    const std::int64_t d = shape_.minor_to_major()[i];
    offset = offset * shape_.dims()[d] + index[d];
  }
  return offset;
}

double Literal::Get(const Dims& index) const { return ir::BitsToDouble(shape_.type(), GetBits(index)); }

void Literal::Set(const Dims& index, long double value) { SetBits(index, ir::LongDoubleToBits(shape_.type(), value)); }

std::uint64_t Literal::GetBits(const Dims& index) const {
  return ir::LoadBits(data(), OffsetOf(index), SizeOf(shape_.type()));
}

void Literal::SetBits(const Dims& index, std::uint64_t bits) {
  ir::StoreBits(data(), OffsetOf(index), SizeOf(shape_.type()), bits);
}

std::vector<double> Literal::ToDoubles() const {
  std::vector<double> values;
  if (!bytes_) return values;
  const int size = SizeOf(shape_.type());
  values.reserve(shape_.ElementCount());
  ir::ForEachOffset(shape_, [&](std::int64_t offset) {
    values.push_back(ir::BitsToDouble(shape_.type(), ir::LoadBits(data(), offset, size)));
  });
  return values;
}

Literal Literal::Relayout(Dims minor_to_major) const {
  if (!bytes_) return {};
  Literal result(Shape(shape_.type(), shape_.dims(), std::move(minor_to_major)));
  if (result.shape_ == shape_) {
    std::memcpy(result.data(), data(), shape_.ByteSize());
    return result;
  }
  // Renumber the dimensions so that the result is row-major; then it is written in order.
  Dims dims;
  Dims position(shape_.rank());
  for (int i = shape_.rank() - 1; i >= 0; --i) {
    const std::int64_t d = result.shape_.minor_to_major()[i];
    position[d] = std::ssize(dims);
    dims.push_back(shape_.dims()[d]);
  }
  Dims layout;
  for (const std::int64_t d : shape_.minor_to_major()) layout.push_back(position[d]);

  const int size = SizeOf(shape_.type());
  std::int64_t next = 0;
  ir::ForEachOffset(Shape(shape_.type(), dims, layout), [&](std::int64_t offset) {
    ir::StoreBits(result.data(), next++, size, ir::LoadBits(data(), offset, size));
  });
  return result;
}

std::string Literal::ToString() const {
  if (!bytes_) return "(no array)";
  std::string text = shape_.ToString();
  if (shape_.ElementCount() == 0) return text + " {}";
  text += shape_.rank() > 1 ? '\n' : ' ';
  Dims index;
  std::int64_t remaining_count = 2 * kMaxPrintedElements;
  AppendValues(*this, index, remaining_count, text);
  return text;
}

bool Literal::operator==(const Literal& other) const {
  if (!bytes_ || !other.bytes_) return bytes_ == other.bytes_;
  if (!shape_.EqualIgnoringLayout(other.shape_)) return false;
  const Literal other_in_layout = shape_ == other.shape_ ? other : other.Relayout(shape_.minor_to_major());
  return std::memcmp(data(), other_in_layout.data(), shape_.ByteSize()) == 0;
}

}  // namespace shapejit
