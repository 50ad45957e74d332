#pragma once

#include <span>

#include "codegen/kernel/expression.h"
#include "codegen/lower/flatten.h"

namespace shapejit::codegen {

// An elementwise op in terms of the smaller set that graph.h allows. Operands that are declared f16 or
// bf16 may be f32, and the result has GetElementwiseType().
NodeId BuildElementwise(Graph& graph, const FlatOp& op, std::span<const NodeId> operands);
Type GetElementwiseType(const FlatOp& op, std::span<const Type> operand_types);

// HLO's convert, between any two types.
Expr ConvertElement(Expr x, Type to);
// HLO's bitcast-convert, between types of one size.
Expr Reinterpret(Expr x, Type to);
// In the unit of OpcodeInfo::cost.
int GetElementwiseCost(ir::Opcode opcode);

// The bits of an element of a literal, by its `offset` in memory.
std::uint64_t GetElementBits(const Literal& literal, std::int64_t offset);

}  // namespace shapejit::codegen
