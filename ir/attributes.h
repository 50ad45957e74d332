#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/module.h"

// The `name=value` attributes of HLO instructions. Each is one row of the table in attributes.cc, which names the
// field of Instruction that holds it. The field's type selects how it is parsed, printed, compared and hashed.
namespace shapejit::ir {

template <typename T>
using Field = const T& (*)(const Instruction&);

// kField<&Instruction::gather, &GatherDims::offset_dims> is the Field for instruction.gather.offset_dims.
template <auto... kPath>
constexpr auto kField = +[](const Instruction& instruction) -> const auto& { return (instruction.*....*kPath); };

// Names the computation Instruction::callees[index]. CSE and the problem id cover all callees.
struct Callee {
  std::size_t index;
};

// compare's `type`, which is a second spelling of its `order`.
struct ComparisonType {};

// A value that cannot affect a result. The parser checks its syntax and discards it.
struct Ignored {
  enum class Syntax : std::uint8_t { kInteger, kBoolean, kWord };
  Syntax syntax;
  std::string_view printed_value;  // Empty: the attribute is not printed.
};

using AttributeStorage =
    std::variant<Field<std::int64_t>, Field<int>, Field<bool>, Field<double>, Field<Direction>, Field<ComparisonOrder>,
                 Field<Dims>, Field<std::vector<WindowDim>>, Field<std::vector<PadDim>>, Field<std::vector<SliceDim>>,
                 Callee, ComparisonType, Ignored>;

// A field's position in the fixed part of the problem id. That part is a stored format, so a new row sets no position.
struct IdSlot {
  static constexpr int kNone = -1;
  int position = kNone;  // Rows that share a field share its position.
  bool is_for_every_opcode = true;
};

struct AttributeInfo {
  std::string_view name;
  AttributeStorage storage;
  std::vector<Opcode> required_by;
  std::vector<Opcode> optional_for;
  IdSlot id_slot;

  bool IsRequiredBy(Opcode opcode) const;
  bool IsAcceptedBy(Opcode opcode) const;
  // Whether the field in `instruction` equals that of a default-constructed Instruction. True if there is no field.
  bool HasDefaultValue(const Instruction& instruction) const;
};

class AttributeTable {
 public:
  // `rows` are in printing order, and must outlive the table.
  explicit AttributeTable(std::span<const AttributeInfo> rows);

  // Returns the attributes that `opcode` accepts, in printing order.
  std::span<const AttributeInfo* const> GetAttributes(Opcode opcode) const;

  // Appends words that are equal for two instructions with one opcode only if all their attributes' fields are.
  void AppendCseKey(const Instruction& instruction, std::vector<std::int64_t>& words) const;

  // Appends the attributes' part of the problem id: the fields that have an IdSlot, by position, and then the name and
  // value of each other attribute that is not at its default. So a new row changes no id of a module that lacks it.
  void AppendProblemId(const Instruction& instruction, std::vector<std::int64_t>& words) const;

 private:
  std::vector<std::vector<const AttributeInfo*>> by_opcode_;
  std::vector<const AttributeInfo*> by_id_position_;
};

const AttributeTable& GetAttributeTable();

}  // namespace shapejit::ir
