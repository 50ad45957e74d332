#include "ir/attributes.h"

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

namespace shapejit::ir {
namespace {

std::vector<AttributeInfo> MakeAttributeRows() {
  using enum Opcode;
  using enum Ignored::Syntax;
  using I = Instruction;
  const std::vector batch_norms = {kBatchNormGrad, kBatchNormInference, kBatchNormTraining};
  // clang-format off
  return {
      // name, storage, required by, optional for, slot in the problem id (omit it in a new row)
      {"index", kField<&I::index>, {kGetTupleElement}, {}, {0}},
      {"iota_dimension", kField<&I::index>, {kIota}, {}, {0}},
      {"dimensions", kField<&I::dimensions>, {kConcatenate, kReduce, kReverse, kScan, kTranspose}, {kBroadcast}, {8}},
      {"window", kField<&I::window>, {}, {kReduceWindow, kSelectAndScatter}, {15}},
      {"padding", kField<&I::padding>, {}, {kPad}, {16}},
      {"slice", kField<&I::slice>, {kSlice}, {}, {17}},
      {"dynamic_slice_sizes", kField<&I::slice_sizes>, {kDynamicSlice}, {}, {9}},
      {"offset_dims", kField<&I::gather, &GatherDims::offset_dims>, {kGather}, {}, {10}},
      {"collapsed_slice_dims", kField<&I::gather, &GatherDims::collapsed_slice_dims>, {kGather}, {}, {11}},
      {"start_index_map", kField<&I::gather, &GatherDims::start_index_map>, {kGather}, {}, {12}},
      {"operand_batching_dims", kField<&I::gather, &GatherDims::operand_batching_dims>, {}, {kGather}, {13}},
      {"start_indices_batching_dims", kField<&I::gather, &GatherDims::start_indices_batching_dims>, {}, {kGather}, {14}},
      {"index_vector_dim", kField<&I::gather, &GatherDims::index_vector_dim>, {kGather}, {}, {6}},
      {"slice_sizes", kField<&I::slice_sizes>, {kGather}, {}, {9}},
      {"epsilon", kField<&I::epsilon>, batch_norms, {}, {1}},
      {"feature_index", kField<&I::index>, batch_norms, {}, {0}},
      {"direction", kField<&I::direction>, {kCompare}, {}, {2}},
      {"type", ComparisonType{}, {}, {kCompare}},
      {"order", kField<&I::order>, {}, {kCompare}, {3}},
      {"exponent_bits", kField<&I::exponent_bits>, {kReducePrecision}, {}, {4}},
      {"mantissa_bits", kField<&I::mantissa_bits>, {kReducePrecision}, {}, {5}},
      {"inferred_dimension", Ignored{kInteger}, {}, {kReshape}},  // It matters only to dynamic dimensions.
      {"num_carries", kField<&I::index>, {kScan}, {}, {0}},
      {"is_reverse", kField<&I::is_reverse>, {}, {kScan}, {.position = 7, .is_for_every_opcode = false}},
      {"is_associative", Ignored{kBoolean}, {}, {kScan}},  // Only a body's structure allows reassociation.
      {"kind", Ignored{kWord, "kLoop"}, {}, {kFusion}},    // Every kind of fusion is a call.
      {"to_apply", Callee{0}, {kCall, kReduce, kReduceWindow, kScan}},
      {"calls", Callee{0}, {kFusion}},
      {"select", Callee{0}, {kSelectAndScatter}},
      {"scatter", Callee{1}, {kSelectAndScatter}},
  };
  // clang-format on
}

// The encoding of each type of field. The problem id uses it, so it is a stored format.
template <typename T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
void EncodeValue(T value, Dims& words) {
  words.push_back(static_cast<std::int64_t>(value));
}

void EncodeValue(double value, Dims& words) { words.push_back(std::bit_cast<std::int64_t>(value)); }

void EncodeValue(const Dims& values, Dims& words) {
  words.push_back(std::ssize(values));
  words.append_range(values);
}

// The structured bindings stop compiling if a struct gains a member.
void EncodeValue(const std::vector<WindowDim>& window, Dims& words) {
  for (const auto& [size, stride, pad_low, pad_high, base_dilation, window_dilation] : window) {
    words.insert(words.end(), {size, stride, pad_low, pad_high, base_dilation, window_dilation});
  }
}

void EncodeValue(const std::vector<PadDim>& padding, Dims& words) {
  for (const auto& [low, high, interior] : padding) words.insert(words.end(), {low, high, interior});
}

void EncodeValue(const std::vector<SliceDim>& slice, Dims& words) {
  for (const auto& [start, limit, stride] : slice) words.insert(words.end(), {start, limit, stride});
}

// Appends nothing for an attribute without a field.
void EncodeField(const AttributeInfo& attribute, const Instruction& instruction, Dims& words) {
  std::visit(
      [&]<typename Storage>(const Storage& storage) {
        if constexpr (std::is_pointer_v<Storage>) EncodeValue(storage(instruction), words);
      },
      attribute.storage);
}

// Prefixes the field with its word count, so that consecutive fields cannot be confused.
void EncodeDelimitedField(const AttributeInfo& attribute, const Instruction& instruction, Dims& words) {
  const std::int64_t count_index = std::ssize(words);
  words.push_back(0);
  EncodeField(attribute, instruction, words);
  words[count_index] = std::ssize(words) - count_index - 1;
}

}  // namespace

bool AttributeInfo::IsRequiredBy(Opcode opcode) const { return std::ranges::contains(required_by, opcode); }

bool AttributeInfo::IsAcceptedBy(Opcode opcode) const {
  return IsRequiredBy(opcode) || std::ranges::contains(optional_for, opcode);
}

bool AttributeInfo::HasDefaultValue(const Instruction& instruction) const {
  Dims words;
  Dims default_words;
  EncodeField(*this, instruction, words);
  EncodeField(*this, Instruction(), default_words);
  return words == default_words;
}

AttributeTable::AttributeTable(std::span<const AttributeInfo> rows)
    : by_opcode_(std::to_underlying(Opcode::kTuple) + 1) {
  for (const AttributeInfo& row : rows) {
    for (const Opcode opcode : row.required_by) by_opcode_[std::to_underlying(opcode)].push_back(&row);
    for (const Opcode opcode : row.optional_for) by_opcode_[std::to_underlying(opcode)].push_back(&row);
    const int position = row.id_slot.position;
    if (position == IdSlot::kNone) continue;
    if (position >= std::ssize(by_id_position_)) by_id_position_.resize(position + 1);
    by_id_position_[position] = &row;
  }
}

std::span<const AttributeInfo* const> AttributeTable::GetAttributes(Opcode opcode) const {
  return by_opcode_[std::to_underlying(opcode)];
}

void AttributeTable::AppendCseKey(const Instruction& instruction, Dims& words) const {
  for (const AttributeInfo* attribute : GetAttributes(instruction.opcode)) {
    EncodeDelimitedField(*attribute, instruction, words);
  }
}

void AttributeTable::AppendProblemId(const Instruction& instruction, Dims& words) const {
  for (const AttributeInfo* attribute : by_id_position_) {
    if (!attribute->id_slot.is_for_every_opcode && !attribute->IsAcceptedBy(instruction.opcode)) continue;
    if (const auto* const field = std::get_if<Field<double>>(&attribute->storage)) {
      words.push_back(
          std::bit_cast<std::int32_t>(static_cast<float>((*field)(instruction))));  // The slot holds an f32.
    } else {
      EncodeField(*attribute, instruction, words);
    }
  }
  for (const AttributeInfo* attribute : GetAttributes(instruction.opcode)) {
    if (attribute->id_slot.position != IdSlot::kNone || attribute->HasDefaultValue(instruction)) continue;
    words.push_back(std::ssize(attribute->name));
    words.append_range(attribute->name);
    EncodeDelimitedField(*attribute, instruction, words);
  }
}

const AttributeTable& GetAttributeTable() {
  // Never destroyed, because other threads may still compile while the process exits.
  static const auto* const kRows = new std::vector(MakeAttributeRows());
  static const auto* const kTable = new AttributeTable(*kRows);
  return *kTable;
}

}  // namespace shapejit::ir
