#include "codegen/lower/fma_contraction.h"

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {

std::optional<Value> ContractMultiplyAdd(Tensors& tensors, const FlatProgram& program, LoweredValues& values,
                                         const FlatOp& op) {
  constexpr int kMultiplyAddCost = 2;  // That of the two ops that it replaces.
  const bool is_subtract = op.instruction->opcode == ir::Opcode::kSubtract;
  const Type type = GetComputeType(op.instruction->shape.type());
  if (!IsFloat(type) || (!is_subtract && op.instruction->opcode != ir::Opcode::kAdd)) return std::nullopt;
  for (const int product_index : {0, 1}) {
    const FlatOp& product = program.ops[op.operands[product_index].op];
    const bool is_multiply = product.instruction != nullptr && product.instruction->opcode == ir::Opcode::kMultiply;
    if (!is_multiply || values.IsShared(op.operands[product_index])) continue;
    const bool negates_product = is_subtract && product_index == 1;
    const bool negates_addend = is_subtract && product_index == 0;
    const Values operands =
        values.WidenAll({{product.operands[0], product.operands[1], op.operands[1 - product_index]}});
    return tensors.Map(type, operands, kMultiplyAddCost, [=](Graph& graph, std::span<const NodeId> x) {
      const NodeId factor = negates_product ? graph.Op(Opcode::kNegate, x[1]) : x[1];
      const NodeId addend = negates_addend ? graph.Op(Opcode::kNegate, x[2]) : x[2];
      return graph.Fma(x[0], factor, addend);
    });
  }
  return std::nullopt;
}

}  // namespace shapejit::codegen
