#include "codegen/lower/rounding.h"

#include <ranges>
#include <utility>

#include "codegen/lower/shared_values.h"

namespace shapejit::codegen {

LoweredValues::LoweredValues(const FlatProgram& program, Tensors& tensors)
    : program_(program), tensors_(tensors), is_shared_(FindSharedValues(program)), values_(program.ops.size()) {}

void LoweredValues::SetResults(int op_id, Values results) {
  values_[op_id] = std::move(results);
  if (!is_shared_[op_id]) return;
  for (auto [i, result] : std::views::enumerate(values_[op_id])) {
    result = RoundToDeclaredType({op_id, static_cast<int>(i)});
  }
}

Value LoweredValues::RoundToDeclaredType(FlatValue value) {
  const ir::Instruction* instruction = program_.ops[value.op].instruction;
  if (instruction == nullptr) return GetAsComputed(value);
  const Shape& shape = instruction->shape.is_tuple() ? instruction->shape.elements()[value.result] : instruction->shape;
  return tensors_.Convert(GetAsComputed(value), shape.type());
}

Values LoweredValues::RoundAllToDeclaredTypes(std::span<const FlatValue> values) {
  Values rounded;
  for (const FlatValue& value : values) rounded.push_back(RoundToDeclaredType(value));
  return rounded;
}

Values LoweredValues::WidenAll(std::span<const FlatValue> values) {
  Values widened;
  for (const FlatValue& value : values) widened.push_back(tensors_.Widen(GetAsComputed(value)));
  return widened;
}

}  // namespace shapejit::codegen
