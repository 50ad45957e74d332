#include "codegen/lower/flatten.h"

#include <algorithm>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>

#include "ir/attributes.h"
#include "support/interrupt.h"

namespace shapejit::codegen {
namespace {

using Leaves = std::vector<FlatValue>;

// A larger constant equals only itself, because comparing it would cost more than merging saves.
constexpr std::int64_t kMaxComparedLiteralBytes = 256;

int CountLeaves(const Shape& shape) {
  if (!shape.is_tuple()) return 1;
  int count = 0;
  for (const Shape& element : shape.elements()) count += CountLeaves(element);
  return count;
}

// Bytes that are equal only for equal sequences of values.
class CseKey {
 public:
  template <typename T>
  void Add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <typename T>
  void Add(const std::vector<T>& values) {
    Add(static_cast<int>(values.size()));
    for (const T& value : values) Add(value);
  }
  void Add(const Shape& shape) {
    Add(shape.type());
    Add(shape.dims());
  }
  void Add(const Literal& literal) {
    const std::int64_t size = literal.shape().ByteSize();
    if (size > kMaxComparedLiteralBytes) return Add(literal.data());
    if (size > 0) bytes_.append(reinterpret_cast<const char*>(literal.data()), size);
  }
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Flattener {
 public:
  explicit Flattener(const ir::Module& module) : module_(module) {}

  FlatProgram Run(int index) {
    const ir::Computation& computation = module_.computations[index];
    std::vector<Leaves> arguments;
    for (const int parameter : computation.parameters) {
      Leaves& leaves = arguments.emplace_back();
      for (Shape& shape : computation.instructions[parameter].shape.Leaves()) {
        leaves.push_back({static_cast<int>(program_.ops.size()), 0});
        program_.ops.emplace_back();
        program_.parameters.push_back(std::move(shape));
      }
    }
    program_.results = Inline(computation, arguments);
    for (const FlatValue& result : program_.results) ++program_.ops[result.op].use_count;
    for (auto op = program_.ops.rbegin(); op != program_.ops.rend(); ++op) {
      for (const FlatValue& operand : op->operands) program_.ops[operand.op].use_count += op->use_count > 0 ? 1 : 0;
    }
    return std::move(program_);
  }

 private:
  Leaves Inline(const ir::Computation& computation, const std::vector<Leaves>& arguments) {
    std::vector<Leaves> values;
    values.reserve(computation.instructions.size());
    for (const ir::Instruction& instruction : computation.instructions) {
      PollInterrupt();
      values.push_back(instruction.opcode == ir::Opcode::kParameter
                           ? arguments[instruction.index]
                           : FlattenInstruction(computation, instruction, values));
    }
    return values[computation.root];
  }

  Leaves FlattenInstruction(const ir::Computation& computation, const ir::Instruction& instruction,
                            const std::vector<Leaves>& values) {
    if (instruction.opcode == ir::Opcode::kCall || instruction.opcode == ir::Opcode::kFusion) {
      std::vector<Leaves> arguments;
      arguments.reserve(instruction.operands.size());
      for (const int operand : instruction.operands) arguments.push_back(values[operand]);
      return Inline(module_.computations[instruction.callees[0]], arguments);
    }
    FlatOp op{&instruction, &computation};
    if (instruction.opcode == ir::Opcode::kGetTupleElement) {
      const auto first =
          values[instruction.operands[0]].begin() + GetLeafOffsets(op.GetOperandShape(0))[instruction.index];
      return {first, first + CountLeaves(instruction.shape)};
    }
    for (const int operand : instruction.operands) {
      op.operands.append_range(values[operand]);
    }
    if (IsIdentityOp(op)) return op.operands;

    const auto [entry, is_new] = op_ids_by_key_.try_emplace(ComputeCseKey(op), static_cast<int>(program_.ops.size()));
    if (is_new) program_.ops.push_back(std::move(op));
    Leaves leaves(CountLeaves(instruction.shape));
    for (std::size_t i = 0; i < leaves.size(); ++i) leaves[i] = {entry->second, static_cast<int>(i)};
    return leaves;
  }

  // Returns the index of the first leaf of each element. It is cached, so that unpacking a wide tuple takes linear
  // time.
  const std::vector<int>& GetLeafOffsets(const Shape& tuple) {
    std::vector<int>& offsets = leaf_offsets_[&tuple];
    if (!offsets.empty()) return offsets;
    int next = 0;
    for (const Shape& element : tuple.elements()) offsets.push_back(std::exchange(next, next + CountLeaves(element)));
    return offsets;
  }

  static bool IsIdentityOp(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    switch (instruction.opcode) {
      case ir::Opcode::kTuple:
      case ir::Opcode::kCopy:
      case ir::Opcode::kOptBarrier:
        return true;
      case ir::Opcode::kBroadcast:
        if (!std::ranges::is_sorted(instruction.dimensions)) return false;
        [[fallthrough]];
      case ir::Opcode::kReshape:
        return instruction.shape.dims() == op.GetOperandShape(0).dims();
      default:
        return false;
    }
  }

  std::string ComputeCseKey(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    CseKey key;
    key.Add(instruction.opcode);
    key.Add(instruction.shape);
    if (ir::IsCommutative(instruction.opcode)) {
      key.Add(std::min(op.operands[0], op.operands[1]));
      key.Add(std::max(op.operands[0], op.operands[1]));
    } else {
      key.Add(op.operands);
    }
    attribute_words_.clear();
    ir::GetAttributeTable().AppendCseKey(instruction, attribute_words_);
    key.Add(attribute_words_);
    for (const int callee : instruction.callees) key.Add(GetCalleeId(callee));
    if (instruction.opcode == ir::Opcode::kConstant) key.Add(instruction.literal);
    // A bitcast depends on declared layouts, which the key omits, so it equals only itself.
    if (instruction.opcode == ir::Opcode::kBitcast) key.Add(op.instruction);
    return key.Take();
  }

  // JAX prints a new reducer for every reduce. Callees with equal bodies get the same id.
  int GetCalleeId(int callee) {
    if (const auto known = callee_ids_.find(callee); known != callee_ids_.end()) return known->second;
    const FlatProgram body = Flatten(module_, callee);
    CseKey signature;
    signature.Add(body.parameters);
    signature.Add(body.results);
    std::string key = signature.Take();
    for (const FlatOp& op : std::span(body.ops).subspan(body.parameters.size())) key += ComputeCseKey(op);
    const int id =
        callee_ids_by_key_.try_emplace(std::move(key), static_cast<int>(callee_ids_by_key_.size())).first->second;
    return callee_ids_[callee] = id;
  }

  const ir::Module& module_;
  FlatProgram program_;
  Dims attribute_words_;  // Reused by ComputeCseKey, to save an allocation for each op.
  std::unordered_map<std::string, int> op_ids_by_key_;
  std::unordered_map<std::string, int> callee_ids_by_key_;
  std::unordered_map<int, int> callee_ids_;
  std::unordered_map<const Shape*, std::vector<int>> leaf_offsets_;
};

}  // namespace

FlatProgram Flatten(const ir::Module& module, int computation) { return Flattener(module).Run(computation); }

}  // namespace shapejit::codegen
