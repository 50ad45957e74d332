#include "ir/text/attributes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ir/limits.h"
#include "ir/scalar.h"
#include "ir/text/values.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

constexpr std::array<std::string_view, 6> kDirections = {"EQ", "NE", "LT", "LE", "GT", "GE"};  // As in the enum.
constexpr std::array<std::string_view, 3> kOrders = {"PARTIAL", "TOTAL", "WEAK"};              // Likewise.

struct WindowField {
  std::string_view name;
  std::int64_t WindowDim::* first;
  std::int64_t WindowDim::* second = nullptr;  // After a '_'.
};

constexpr std::array<WindowField, 5> kWindowFields = {{
    {"size", &WindowDim::size},
    {"stride", &WindowDim::stride},
    {"pad", &WindowDim::pad_low, &WindowDim::pad_high},
    {"lhs_dilate", &WindowDim::base_dilation},
    {"rhs_dilate", &WindowDim::window_dilation},
}};

// The 'x' of "2x3". After a space it may instead begin the next instruction, as in "padding=1_1 x2 = ...".
bool AcceptDimensionSeparator(Scanner& scanner) {
  if (scanner.Peek() != 'x') return false;
  const std::size_t start = scanner.GetOffset();
  scanner.AcceptWord();
  const bool is_name = scanner.Peek() == '=';
  scanner.Seek(is_name ? start : start + 1);
  return !is_name;
}

// Returns the number of dimensions that the field has.
std::size_t ReadWindowField(Scanner& scanner, const WindowField& field, std::vector<WindowDim>& window) {
  std::size_t rank = 0;
  do {
    if (rank == kMaxRank)
      ThrowError(ErrorCode::kResourceExhausted, "the window's rank is past the limit of {}", kMaxRank);
    if (rank == window.size()) window.emplace_back();
    WindowDim& dim = window[rank++];
    dim.*field.first = scanner.ReadInteger("a number of the window");
    if (field.second == nullptr) continue;
    scanner.Expect('_', "between the low and the high padding");
    dim.*field.second = scanner.ReadInteger("the high padding");
  } while (scanner.Accept('x'));
  return rank;
}

// XLA prints this field only for convolutions, but reads it in any window.
void ReadWindowReversal(Scanner& scanner) {
  scanner.Expect('=', "after the window's field");
  do {
    if (scanner.ReadInteger("0 or 1") != 0)
      ThrowError(ErrorCode::kUnsupported, "a reversed window (rhs_reversal) is not supported");
  } while (scanner.Accept('x'));
}

std::vector<WindowDim> ReadWindow(Scanner& scanner) {
  const std::size_t start = scanner.GetOffset();
  scanner.Expect('{', "to open the window");
  std::vector<WindowDim> window;
  std::array<std::size_t, kWindowFields.size()> ranks{};
  while (!scanner.Accept('}')) {
    const std::string_view name = scanner.ReadWord("a field of the window, or '}'");
    if (name == "rhs_reversal") {
      ReadWindowReversal(scanner);
      continue;
    }
    const auto* const field = std::ranges::find(kWindowFields, name, &WindowField::name);
    if (field == kWindowFields.end()) {
      ThrowError("a window has no field {}; it has size, stride, pad, lhs_dilate and rhs_dilate", Quote(name));
    }
    std::size_t& rank = ranks[field - kWindowFields.begin()];
    if (rank != 0) ThrowError("the window's {} is given twice", name);
    scanner.Expect('=', "after the window's field");
    rank = ReadWindowField(scanner, *field, window);
  }
  scanner.SetErrorOffset(start);
  if (ranks[0] == 0 && !window.empty()) ThrowError("the window has no size");
  for (std::size_t i = 1; i < ranks.size(); ++i) {
    if (ranks[i] == 0 || ranks[i] == ranks[0]) continue;
    ThrowError("the window's {} has {}, but its size has {}", kWindowFields[i].name, FormatCount(ranks[i], "dimension"),
               ranks[0]);
  }
  return window;
}

std::string FormatWindow(const std::vector<WindowDim>& window) {
  std::string text;
  for (const WindowField& field : kWindowFields) {
    std::string values;
    bool is_needed = text.empty();  // The size always is.
    for (const WindowDim& dim : window) {
      if (!values.empty()) values += 'x';
      for (const auto member : {field.first, field.second}) {
        if (member == nullptr) continue;
        values += fmt::format("{}{}", member == field.second ? "_" : "", dim.*member);
        is_needed |= dim.*member != WindowDim{}.*member;
      }
    }
    if (is_needed) text += fmt::format("{}{}={}", text.empty() ? '{' : ' ', field.name, values);
  }
  return text + '}';
}

std::vector<PadDim> ReadPadding(Scanner& scanner) {
  std::vector<PadDim> padding;
  do {
    PadDim& pad = padding.emplace_back();
    pad.low = scanner.ReadInteger("the low padding");
    scanner.Expect('_', "between the low and the high padding");
    pad.high = scanner.ReadInteger("the high padding");
    // Not Accept: the next instruction's name may begin with '_'.
    if (scanner.GetUnreadText().starts_with('_') && scanner.Accept('_'))
      pad.interior = scanner.ReadInteger("the interior padding");
  } while (AcceptDimensionSeparator(scanner));
  return padding;
}

std::string FormatPadding(const std::vector<PadDim>& padding) {
  const bool has_interior = std::ranges::any_of(padding, [](const PadDim& pad) { return pad.interior != 0; });
  std::string text;
  for (const PadDim& pad : padding) {
    text += fmt::format("{}{}_{}", text.empty() ? "" : "x", pad.low, pad.high);
    if (has_interior) text += fmt::format("_{}", pad.interior);
  }
  return text;
}

std::vector<SliceDim> ReadSlice(Scanner& scanner) {
  std::vector<SliceDim> slice;
  scanner.Expect('{', "to open the slice");
  scanner.ReadList('}', "to close the slice", [&] {
    SliceDim& dim = slice.emplace_back();
    scanner.Expect('[', "to open a range, such as [0:4]");
    dim.start = scanner.ReadInteger("the start of the range");
    scanner.Expect(':', "after the start of the range");
    dim.limit = scanner.ReadInteger("the end of the range");
    if (scanner.Accept(':')) dim.stride = scanner.ReadInteger("the stride");
    scanner.Expect(']', "to close the range");
  });
  return slice;
}

std::string FormatSlice(const std::vector<SliceDim>& slice) {
  std::string text;
  for (const SliceDim& dim : slice) {
    text += fmt::format("{}[{}:{}", text.empty() ? "" : ", ", dim.start, dim.limit);
    text += dim.stride == 1 ? "]" : fmt::format(":{}]", dim.stride);
  }
  return '{' + text + '}';
}

Direction ReadDirection(Scanner& scanner) {
  const std::string_view name = scanner.ReadWord("a direction");
  const auto* const found = std::ranges::find(kDirections, name);
  if (found == kDirections.end()) ThrowError("the direction must be EQ, NE, LT, LE, GT or GE, not {}", Quote(name));
  return static_cast<Direction>(found - kDirections.begin());
}

// Apart from TOTALORDER, compare's type only repeats what the operands say.
ComparisonOrder ReadComparisonType(Scanner& scanner, Type type) {
  const std::string_view name = scanner.ReadWord("the type of comparison");
  if (name == "TOTALORDER") return ComparisonOrder::kTotal;
  const std::string_view expected_name = IsFloat(type) ? "FLOAT" : IsSigned(type) ? "SIGNED" : "UNSIGNED";
  if (name != expected_name) ThrowError("a comparison of {} cannot have the type {}", NameOf(type), Quote(name));
  return ComparisonOrder::kPartial;
}

ComparisonOrder ReadComparisonOrder(Scanner& scanner, Type type) {
  const std::string_view name = scanner.ReadWord("an order");
  const auto* const found = std::ranges::find(kOrders, name);
  if (found == kOrders.end()) ThrowError("the order must be PARTIAL, TOTAL or WEAK, not {}", Quote(name));
  // The orders differ only in zeros and NaNs.
  return IsFloat(type) ? static_cast<ComparisonOrder>(found - kOrders.begin()) : ComparisonOrder::kPartial;
}

bool ReadBoolean(Scanner& scanner) { return ReadElement(scanner, Type::kPred) != 0; }

Type GetFloatAttributeType(Type operand_type) { return operand_type == Type::kF64 ? Type::kF64 : Type::kF32; }

int ReadBitCount(Scanner& scanner) {
  const std::int64_t count = scanner.ReadInteger("a number of bits");
  if (!std::in_range<int>(count)) ThrowError("{} bits is out of range", count);
  return static_cast<int>(count);
}

// A type that AttributeStorage gains does not compile until both visitors have an overload for it.
struct AttributeReader {
  // The Field is a const accessor, but `instruction` is mutable.
  template <typename T>
  void Store(Field<T> field, T value) const {
    const_cast<T&>(field(instruction)) = std::move(value);
  }

  void operator()(Field<std::int64_t> field) const { Store(field, scanner.ReadInteger("an integer")); }
  void operator()(Field<int> field) const { Store(field, ReadBitCount(scanner)); }
  void operator()(Field<bool> field) const { Store(field, ReadBoolean(scanner)); }
  void operator()(Field<double> field) const {
    const Type type = GetFloatAttributeType(operand_type);
    Store(field, BitsToDouble(type, ReadElement(scanner, type)));
  }
  void operator()(Field<Direction> field) const { Store(field, ReadDirection(scanner)); }
  void operator()(Field<ComparisonOrder> field) const { Store(field, ReadComparisonOrder(scanner, operand_type)); }
  void operator()(Field<Dims> field) const { Store(field, ReadIntegers(scanner)); }
  void operator()(Field<std::vector<WindowDim>> field) const { Store(field, ReadWindow(scanner)); }
  void operator()(Field<std::vector<PadDim>> field) const { Store(field, ReadPadding(scanner)); }
  void operator()(Field<std::vector<SliceDim>> field) const { Store(field, ReadSlice(scanner)); }
  void operator()(Callee /*callee*/) const {}
  void operator()(ComparisonType /*type*/) const { instruction.order = ReadComparisonType(scanner, operand_type); }
  void operator()(const Ignored& ignored) const {
    if (ignored.syntax == Ignored::Syntax::kInteger) scanner.ReadInteger("an integer");
    if (ignored.syntax == Ignored::Syntax::kBoolean) ReadBoolean(scanner);
    if (ignored.syntax == Ignored::Syntax::kWord) scanner.ReadWord("the attribute's value");
  }

  Scanner& scanner;
  Type operand_type;
  Instruction& instruction;
};

struct AttributeFormatter {
  std::string operator()(Field<std::int64_t> field) const { return std::to_string(field(instruction)); }
  std::string operator()(Field<int> field) const { return std::to_string(field(instruction)); }
  std::string operator()(Field<bool> field) const { return field(instruction) ? "true" : "false"; }
  std::string operator()(Field<double> field) const {
    const Type type = GetFloatAttributeType(instruction.shape.Leaves()[0].type());
    return FormatScalar(type, DoubleToBits(type, field(instruction)));
  }
  std::string operator()(Field<Direction> field) const {
    return std::string(kDirections[std::to_underlying(field(instruction))]);
  }
  // The total order is printed as a ComparisonType, which every version of XLA reads.
  std::string operator()(Field<ComparisonOrder> field) const {
    return field(instruction) == ComparisonOrder::kWeak ? "WEAK" : "";
  }
  std::string operator()(Field<Dims> field) const { return fmt::format("{{{}}}", fmt::join(field(instruction), ",")); }
  std::string operator()(Field<std::vector<WindowDim>> field) const { return FormatWindow(field(instruction)); }
  std::string operator()(Field<std::vector<PadDim>> field) const { return FormatPadding(field(instruction)); }
  std::string operator()(Field<std::vector<SliceDim>> field) const { return FormatSlice(field(instruction)); }
  std::string operator()(Callee /*callee*/) const { return {}; }
  std::string operator()(ComparisonType /*type*/) const {
    return instruction.order == ComparisonOrder::kTotal ? "TOTALORDER" : "";
  }
  std::string operator()(const Ignored& ignored) const { return std::string(ignored.printed_value); }

  const Instruction& instruction;
};

}  // namespace

bool IsAnnotation(std::string_view name) {
  // clang-format off
  static constexpr auto kAnnotations = std::to_array<std::string_view>({
      "metadata", "sharding", "frontend_attributes", "backend_config", "control-predecessors", "indices_are_sorted",
      "is_composite", "origin", "original_value", "outer_dimension_partitions", "output_to_operand_aliasing",
      "parameter_replication", "statistics",
  });
  // clang-format on
  return std::ranges::contains(kAnnotations, name);
}

void ReadAttribute(Scanner& scanner, const AttributeInfo& attribute, Type operand_type, Instruction& instruction) {
  std::visit(AttributeReader{scanner, operand_type, instruction}, attribute.storage);
}

std::string FormatAttribute(const AttributeInfo& attribute, const Instruction& instruction) {
  const bool has_field =
      std::visit([]<typename Storage>(Storage) { return std::is_pointer_v<Storage>; }, attribute.storage);
  if (has_field && attribute.required_by.empty() && attribute.HasDefaultValue(instruction)) return {};
  return std::visit(AttributeFormatter{instruction}, attribute.storage);
}

}  // namespace shapejit::ir
