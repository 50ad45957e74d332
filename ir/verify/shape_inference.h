#pragma once

#include "ir/verify/op_view.h"

namespace shapejit::ir {

// Checks an instruction's operands and attributes, and returns the shape of its result. What they do not determine (the
// dimensions of a reshape, the type of a convert, all of a parameter) is read from the instruction's own shape.
Shape InferShape(const OpView& op);

// The parts of InferShape. They rely on it for the operand count and the first operand's type.
Shape InferDataMovement(const OpView& op);
Shape InferGather(const OpView& op);
Shape InferReduction(const OpView& op);

}  // namespace shapejit::ir
