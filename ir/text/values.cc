#include "ir/text/values.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <vector>

#include "ir/dims.h"
#include "ir/scalar.h"
#include "ir/text/unsupported.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace shapejit::ir {
namespace {

constexpr std::size_t kReservedRank = 4;

// A brace after a shape may also open the body of a computation, whose first token is a name.
bool AcceptLayoutBrace(Scanner& scanner) {
  const std::size_t start = scanner.GetOffset();
  if (!scanner.Accept('{')) return false;
  const char next = scanner.Peek();
  if (IsDigit(next) || next == '}' || next == ':' || next == '-') return true;
  scanner.Seek(start);
  return false;
}

Dims ReadLayout(Scanner& scanner, bool& saw_tiles) {
  Dims layout;
  if (scanner.Peek() != '}' && scanner.Peek() != ':') {
    layout.reserve(kReservedRank);
    do {
      layout.push_back(scanner.ReadInteger("a dimension of the layout"));
    } while (scanner.Accept(','));
  }
  if (scanner.Accept(':')) {
    saw_tiles |= scanner.Peek() == 'T';
    scanner.SkipToClosingBracket();
  } else {
    scanner.Expect('}', "to close the layout");
  }
  return layout;
}

Shape ReadArrayShape(Scanner& scanner, bool& saw_tiles) {
  const std::size_t start = scanner.GetOffset();
  const std::string_view name = scanner.ReadWord("a shape, such as f32[2,3]");
  const std::optional<Type> type = TypeNamed(name);
  if (!type) {
    const bool is_shape = scanner.Peek() == '[';
    scanner.Seek(start);
    if (!is_shape) scanner.ThrowExpected("a shape, such as f32[2,3]");
    scanner.SetErrorOffset(start);
    ThrowUnknownType(name);
  }
  scanner.Expect('[', "after the element type");
  Dims dims;
  scanner.ReadList(']', "to close the dimensions", [&] {
    if (scanner.Peek() == '<' || scanner.Peek() == '?') {
      ThrowError(ErrorCode::kUnsupported, "dynamic dimensions are not supported; every size must be a fixed number");
    }
    dims.reserve(kReservedRank);
    dims.push_back(scanner.ReadInteger("the size of a dimension"));
  });
  if (!AcceptLayoutBrace(scanner)) {
    scanner.SetErrorOffset(start);
    return {*type, std::move(dims)};
  }
  Dims layout = ReadLayout(scanner, saw_tiles);
  scanner.SetErrorOffset(start);
  return {*type, std::move(dims), std::move(layout)};
}

// `size` counts the elements read so far, at any depth.
Shape ReadNestedShape(Scanner& scanner, bool& saw_tiles, int depth, std::int64_t& size) {
  if (!scanner.Accept('(')) return ReadArrayShape(scanner, saw_tiles);
  CheckTupleDepth(depth);
  std::vector<Shape> elements;
  scanner.ReadList(')', "to close the tuple's shape", [&] {
    CheckTupleSize(++size);
    elements.push_back(ReadNestedShape(scanner, saw_tiles, depth + 1, size));
  });
  return Shape::Tuple(std::move(elements));
}

// from_chars, but all of `text` must be the number.
template <typename T>
std::errc ParseNumber(std::string_view text, T& value, auto... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

[[noreturn]] void ThrowInvalidValue(std::string_view text, Type type, std::errc error) {
  if (error == std::errc::invalid_argument) ThrowError("{} is not a value of type {}", Quote(text), NameOf(type));
  ThrowError("the value {} is out of range for {}", Quote(text), NameOf(type));
}

std::uint64_t ParseIntegerBits(std::string_view text, Type type) {
  const bool negative = text.starts_with('-');
  std::uint64_t magnitude = 0;
  const std::errc error = ParseNumber(text.substr(negative ? 1 : 0), magnitude);
  const std::uint64_t highest = IsSigned(type) ? BitMask(type) >> 1 : BitMask(type);
  const std::uint64_t most_negative = IsSigned(type) ? highest + 1 : 0;
  if (error != std::errc() || magnitude > (negative ? most_negative : highest)) ThrowInvalidValue(text, type, error);
  return (negative ? -magnitude : magnitude) & BitMask(type);
}

std::uint64_t ParseFloatBits(std::string_view text, Type type) {
  if (float narrow = 0; type == Type::kF32 && ParseNumber(text, narrow) == std::errc()) {
    return std::bit_cast<std::uint32_t>(narrow);  // Going through double would round twice.
  }
  double value = 0;
  const std::errc error = ParseNumber(text, value);
  const bool underflows = error == std::errc::result_out_of_range &&
                          (text.find("e-") != std::string_view::npos || text.find("E-") != std::string_view::npos);
  if (underflows) return DoubleToBits(type, text.starts_with('-') ? -0.0 : 0.0);
  const std::uint64_t bits = DoubleToBits(type, value);
  if (error != std::errc() || std::isinf(BitsToDouble(type, bits)) != std::isinf(value))
    ThrowInvalidValue(text, type, error);
  return bits;
}

// The "(0x1)" of "nan(0x1)", after its opening bracket.
std::uint64_t ReadNanPayload(Scanner& scanner, Type type) {
  const std::string_view text = scanner.ReadNumberText();
  std::uint64_t payload = 0;
  if (!text.starts_with("0x") || ParseNumber(text.substr(2), payload, 16) != std::errc() || payload == 0 ||
      payload > MantissaMask(type)) {
    ThrowError("{} is not the payload of a NaN of type {}", Quote(text), NameOf(type));
  }
  scanner.Expect(')', "after the payload");
  return payload;
}

void RejectEllipsis(Scanner& scanner) {
  if (scanner.Peek() != '.' || !scanner.Accept("...")) return;
  ThrowError(
      "the constant's values are elided with '...'; print the module with print_large_constants set, or pass the "
      "array as an argument");
}

// The bytes grow with the text that is read, so a huge declared shape allocates nothing.
void ReadElements(Scanner& scanner, const Shape& shape, int dimension, std::vector<std::byte>& bytes) {
  RejectEllipsis(scanner);
  if (dimension == shape.rank()) {
    const int size = SizeOf(shape.type());
    bytes.resize(bytes.size() + size);
    StoreBits(&bytes[bytes.size() - size], 0, size, ReadElement(scanner, shape.type()));
    return;
  }
  const std::size_t start = scanner.GetOffset();
  scanner.Expect('{', "to open a dimension of the constant");
  std::int64_t count = 0;
  for (; !scanner.Accept('}'); ++count) {
    ReadElements(scanner, shape, dimension + 1, bytes);
    scanner.Accept(',');  // XLA does not require it.
    PollInterrupt(count);
  }
  if (count == shape.dims()[dimension] || (count == 0 && shape.ElementCount() == 0)) return;
  scanner.SetErrorOffset(start);
  ThrowError("the constant has {} along dimension {}, but its shape is {}", FormatCount(count, "value"), dimension,
             shape.ToString());
}

}  // namespace

Shape ReadShape(Scanner& scanner, bool& saw_tiles) {
  std::int64_t size = 0;
  return ReadNestedShape(scanner, saw_tiles, 1, size);
}

bool IsShapeNext(Scanner& scanner) {
  const std::size_t start = scanner.GetOffset();
  const bool has_word = !scanner.AcceptWord().empty();
  const bool is_shape = scanner.Peek() == (has_word ? '[' : '(');
  scanner.Seek(start);
  return is_shape;
}

void SkipShape(Scanner& scanner) {
  const bool is_array = !scanner.AcceptWord().empty();
  scanner.Expect(is_array ? '[' : '(', "in a shape");
  scanner.SkipToClosingBracket();
  if (is_array && AcceptLayoutBrace(scanner)) scanner.SkipToClosingBracket();
}

Dims ReadIntegers(Scanner& scanner) {
  scanner.Expect('{', "to open a list of integers");
  Dims values;
  scanner.ReadList('}', "to close the list", [&] { values.push_back(scanner.ReadInteger("an integer")); });
  return values;
}

std::uint64_t ReadElement(Scanner& scanner, Type type) {
  std::string_view text = scanner.ReadNumberText();
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (type == Type::kPred) {
    if (text == "true" || text == "1") return 1;
    if (text == "false" || text == "0") return 0;
    ThrowInvalidValue(text, type, std::errc::invalid_argument);
  }
  if (!IsFloat(type)) return ParseIntegerBits(text, type);
  const std::uint64_t bits = ParseFloatBits(text, type);
  if (!text.ends_with("nan") || !scanner.Accept('(')) return bits;
  return (bits & ~MantissaMask(type)) | ReadNanPayload(scanner, type);
}

Literal ReadLiteral(Scanner& scanner, const Shape& shape) {
  std::vector<std::byte> bytes;
  const bool omits_braces = shape.ElementCount() == 1 && scanner.Peek() != '{';
  ReadElements(scanner, shape, omits_braces ? shape.rank() : 0, bytes);
  Literal literal(Shape(shape.type(), shape.dims()));
  std::ranges::copy(bytes, literal.data());
  return literal;
}

}  // namespace shapejit::ir
