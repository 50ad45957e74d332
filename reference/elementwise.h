#pragma once

#include "ir/module.h"
#include "reference/scalar.h"

namespace shapejit::reference {

// The result of an elementwise op on one element, before it is rounded to its type. `type` is that of the op's last
// operand. Operands that the op lacks are ignored.
Scalar ApplyWide(const ir::Instruction& op, Type type, const Scalar& a, const Scalar& b, const Scalar& c);

// The same, rounded once.
Scalar ApplyRounded(const ir::Instruction& op, Type type, const Scalar& a, const Scalar& b, const Scalar& c);

// Whether two correct implementations of `op` may return different bits. Reducers are judged by their own instructions.
bool IsApproximate(const ir::Instruction& op);

}  // namespace shapejit::reference
