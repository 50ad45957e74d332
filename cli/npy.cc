#include "cli/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <optional>
#include <utility>

#include "shapejit/error.h"

namespace shapejit::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

// NumPy's codes, in the order of Type. It has no bf16, and saves ml_dtypes' as two raw bytes.
constexpr std::array<std::string_view, 13> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                         "u4", "u8", "f2", "V2", "f4", "f8"};

// The names and one-letter codes that numpy.dtype takes for the same types, on 64-bit Linux.
using TypeAlias = std::pair<std::string_view, std::string_view>;
// clang-format off
constexpr auto kTypeAliases = std::to_array<TypeAlias>({
    {"?", "b1"}, {"bool", "b1"}, {"bool_", "b1"},
    {"b", "i1"}, {"int8", "i1"}, {"byte", "i1"}, {"h", "i2"}, {"int16", "i2"}, {"short", "i2"},
    {"i", "i4"}, {"int32", "i4"}, {"intc", "i4"}, {"l", "i8"}, {"q", "i8"}, {"n", "i8"}, {"p", "i8"}, {"int64", "i8"},
    {"int", "i8"}, {"int_", "i8"}, {"intp", "i8"}, {"long", "i8"}, {"longlong", "i8"},
    {"B", "u1"}, {"uint8", "u1"}, {"ubyte", "u1"}, {"H", "u2"}, {"uint16", "u2"}, {"ushort", "u2"},
    {"I", "u4"}, {"uint32", "u4"}, {"uintc", "u4"}, {"L", "u8"}, {"Q", "u8"}, {"N", "u8"}, {"P", "u8"}, {"uint64", "u8"},
    {"uint", "u8"}, {"uintp", "u8"}, {"ulong", "u8"}, {"ulonglong", "u8"},
    {"e", "f2"}, {"float16", "f2"}, {"half", "f2"}, {"bfloat16", "V2"}, {"f", "f4"}, {"float32", "f4"}, {"single", "f4"},
    {"d", "f8"}, {"float64", "f8"}, {"double", "f8"}, {"float", "f8"},
});
// clang-format on

[[noreturn]] void ThrowNpyError(const std::string& message) { throw Error(ErrorCode::kInvalidArgument, message); }

std::string ReadHeaderBytes(std::istream& in, std::size_t count) {
  std::string bytes(count, '\0');
  if (!in.read(bytes.data(), static_cast<std::streamsize>(count)))
    ThrowNpyError("the file ends inside its .npy header");
  return bytes;
}

// `descr` is an optional byte order and a code or name: "<f4", "f4", "f" or "float32".
Type ParseDescr(std::string_view descr) {
  std::string_view name = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const auto* alias = std::ranges::find(kTypeAliases, name, &TypeAlias::first); alias != kTypeAliases.end()) {
    name = alias->second;
  }
  const auto* code = std::ranges::find(kTypeCodes, name);
  if (code == kTypeCodes.end()) {
    ThrowNpyError(fmt::format("the array's type '{}' is not supported; expected bool, an integer or a float",
                              descr.substr(0, 16)));
  }
  return static_cast<Type>(code - kTypeCodes.begin());
}

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader Parse() {
    std::string_view descr;
    std::optional<bool> fortran_order;
    std::optional<Dims> dims;
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = ParseString();
      Expect(":");
      if (key == "descr") {
        if (Accept("[")) ThrowNpyError("the array has a structured type; expected plain numbers");
        descr = ParseString();
      } else if (key == "fortran_order") {
        fortran_order = Accept("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        dims = ParseTuple();
      } else {
        ThrowMalformed("descr, fortran_order or shape");
      }
      Accept(",");
    }
    if (descr.empty() || !fortran_order || !dims) ThrowMalformed("descr, fortran_order and shape");

    Dims minor_to_major(dims->size());
    std::iota(minor_to_major.begin(), minor_to_major.end(), 0);
    if (!*fortran_order) std::ranges::reverse(minor_to_major);
    return {Shape(ParseDescr(descr), *dims, minor_to_major), descr[0] == '>'};
  }

 private:
  [[noreturn]] static void ThrowMalformed(std::string_view expected) {
    ThrowNpyError(fmt::format("the .npy header is malformed: expected {}", expected));
  }

  bool Accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) ThrowMalformed(token);
  }

  std::string_view ParseString() {
    Accept("u");  // Python 2's prefix for text.
    const std::size_t end = Accept("'") ? rest_.find('\'') : Accept("\"") ? rest_.find('"') : std::string_view::npos;
    if (end == std::string_view::npos) ThrowMalformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Dims ParseTuple() {
    Dims dims;
    Expect("(");
    while (!Accept(")")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dims.emplace_back());
      if (error != std::errc()) ThrowMalformed("a size");
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // Python 2's suffix for a long integer.
      Accept(",");
    }
    return dims;
  }

  std::string_view rest_;
};

}  // namespace

NpyHeader ReadNpyHeader(std::istream& in) {
  std::string magic(kMagic.size(), '\0');
  in.read(magic.data(), kMagic.size());
  if (magic.starts_with("PK")) ThrowNpyError("the file is an .npz archive; save each array with numpy.save");
  if (magic != kMagic) ThrowNpyError("the file is not in .npy format");
  const int version = static_cast<unsigned char>(ReadHeaderBytes(in, 2)[0]);
  if (version < 1 || version > 3)
    ThrowNpyError(fmt::format("the file has .npy format {}; expected 1, 2 or 3", version));
  std::size_t length = 0;
  for (int shift = 0; const char byte : ReadHeaderBytes(in, version == 1 ? 2 : 4)) {
    length |= std::size_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  if (length > kMaxHeaderBytes)
    ThrowNpyError(fmt::format("the .npy header has {} bytes; the limit is {}", length, kMaxHeaderBytes));
  return HeaderParser(ReadHeaderBytes(in, length)).Parse();
}

Literal ReadNpyData(std::istream& in, const NpyHeader& header) {
  Literal literal(header.shape);
  std::byte* const data = literal.data();
  const std::int64_t bytes = header.shape.ByteSize();
  if (!in.read(reinterpret_cast<char*>(data), bytes)) {
    ThrowNpyError(fmt::format("the file ends after {} of its array's {} bytes", in.gcount(), bytes));
  }
  if (header.big_endian) {
    const int size = SizeOf(header.shape.type());
    for (std::int64_t i = 0; i < bytes; i += size) std::reverse(data + i, data + i + size);
  }
  if (header.shape.type() == Type::kPred) {
    // NumPy treats any nonzero byte as true, but kernels require 1.
    for (std::int64_t i = 0; i < bytes; ++i) data[i] = std::min(data[i], std::byte{1});
  }
  return literal;
}

std::string FormatNpyHeader(const Shape& shape) {
  const bool has_byte_order = SizeOf(shape.type()) > 1 && shape.type() != Type::kBF16;
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 has_byte_order ? '<' : '|', kTypeCodes.at(static_cast<std::size_t>(shape.type())),
                                 fmt::join(shape.dims(), ", "), shape.rank() == 1 ? "," : "");
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4;    // The version and the length follow the magic.
  dict.append(63 - (kPrefixBytes + dict.size()) % 64, ' ');  // The data is 64-byte aligned.
  dict += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(dict.size() % 256) +
         static_cast<char>(dict.size() / 256) + dict;
}

}  // namespace shapejit::cli
