#pragma once

#include <optional>

#include "codegen/lower/rounding.h"

namespace shapejit::codegen {

// If `op` is a float add or subtract with a multiply as an operand, lowers both as one fused multiply-add: c - a * b
// becomes fma(a, -b, c). A shared product is not contracted, because its other users would see a different rounding.
std::optional<Value> ContractMultiplyAdd(Tensors& tensors, const FlatProgram& program, LoweredValues& values,
                                         const FlatOp& op);

}  // namespace shapejit::codegen
