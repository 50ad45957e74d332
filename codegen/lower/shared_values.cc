// Value numbering that ignores indices. An op that only moves elements joins the class of its data operands, and ops
// with one opcode and type on the same classes join each other. It errs towards equality: x[1:] * w and x[:-1] * w are
// in one class. That costs only a separate rounding.
//
// Attributes are deliberately not compared: reduce(x) over dimension 0 equals reduce(transpose(x)) over dimension 1.
// So a new attribute needs no change here. The CSE in flatten.cc, which must not err that way, compares all of them.
#include "codegen/lower/shared_values.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "codegen/lower/elementwise.h"

namespace shapejit::codegen {
namespace {

// Union-find over ops, with path halving.
class ValueClasses {
 public:
  explicit ValueClasses(std::size_t op_count) : parents_(op_count) { std::iota(parents_.begin(), parents_.end(), 0); }

  int FindClass(int op) {
    while (parents_[op] != op) op = parents_[op] = parents_[parents_[op]];
    return op;
  }

  // The earlier op stays the representative, since the hashes of its users include its id.
  void MergeClasses(int a, int b) {
    a = FindClass(a);
    b = FindClass(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<int> parents_;
};

// The operands whose elements a data movement op copies. Empty for any other op.
std::span<const FlatValue> GetMovedOperands(const FlatOp& op) {
  const ir::Opcode opcode = op.instruction->opcode;
  if (opcode < ir::Opcode::kBitcast || opcode > ir::Opcode::kTranspose) return {};
  if (opcode == ir::Opcode::kConcatenate) return op.operands;
  return std::span(op.operands).first(opcode == ir::Opcode::kDynamicUpdateSlice ? 2 : 1);
}

// A collision only merges two classes.
std::uint64_t HashExpression(const FlatOp& op, ValueClasses& classes) {
  const auto mix = [](std::uint64_t hash, std::uint64_t value) {
    return (hash ^ (hash >> 32U) ^ value) * 0x9E3779B97F4A7C15;
  };
  const ir::Instruction& instruction = *op.instruction;
  const std::uint64_t hash =
      mix(mix(1, std::to_underlying(instruction.opcode)), std::to_underlying(instruction.shape.type()));
  if (instruction.opcode == ir::Opcode::kConstant) {
    return instruction.shape.ElementCount() == 0 ? hash : mix(hash, GetElementBits(instruction.literal, 0));
  }
  if (ir::IsCommutative(instruction.opcode)) {
    const int left = classes.FindClass(op.operands[0].op);
    const int right = classes.FindClass(op.operands[1].op);
    return mix(mix(hash, std::min(left, right)), std::max(left, right));
  }
  return std::ranges::fold_left(op.operands, hash, [&](std::uint64_t partial, FlatValue operand) {
    return mix(partial, classes.FindClass(operand.op));
  });
}

}  // namespace

std::vector<bool> FindSharedValues(const FlatProgram& program) {
  const auto op_count = static_cast<int>(program.ops.size());
  const auto first_instruction = static_cast<int>(program.parameters.size());
  ValueClasses classes(op_count);
  // Data movement is first, because a concatenation merges the classes of earlier ops.
  for (int id = first_instruction; id < op_count; ++id) {
    if (program.ops[id].use_count == 0) continue;
    for (const FlatValue& operand : GetMovedOperands(program.ops[id])) classes.MergeClasses(id, operand.op);
  }
  std::vector<bool> is_shared(op_count);
  std::unordered_map<std::uint64_t, int> first_op_by_hash;
  for (int id = first_instruction; id < op_count; ++id) {
    const FlatOp& op = program.ops[id];
    is_shared[id] = op.use_count > 1;
    if (op.use_count == 0 || !GetMovedOperands(op).empty()) continue;
    const auto [first, is_new] = first_op_by_hash.try_emplace(HashExpression(op, classes), id);
    if (is_new) continue;
    classes.MergeClasses(first->second, id);
    is_shared[first->second] = is_shared[id] = true;
  }
  return is_shared;
}

}  // namespace shapejit::codegen
