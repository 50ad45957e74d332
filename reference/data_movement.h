#pragma once

#include "ir/module.h"
#include "reference/indexing.h"

namespace shapejit::reference {

// The ops that only move elements. They keep every bit.
Literal Bitcast(const ir::Instruction& op, const Shape& get_operand_shape, const Literal& x);
Literal Broadcast(const ir::Instruction& op, const Literal& x);
Literal Concatenate(const ir::Instruction& op, const Arrays& parts);
Literal DynamicSlice(const ir::Instruction& op, const Arrays& operands);
Literal DynamicUpdateSlice(const Arrays& operands);
Literal Gather(const ir::Instruction& op, const Literal& x, const Literal& indices);
Literal Pad(const ir::Instruction& op, const Literal& x, const Literal& value);
Literal Reverse(const ir::Instruction& op, const Literal& x);
Literal Select(const Literal& condition, const Literal& on_true, const Literal& on_false);
Literal Slice(const ir::Instruction& op, const Literal& x);
Literal Transpose(const ir::Instruction& op, const Literal& x);

// The bytes of `x` under another shape, layout included. From or to pred, every nonzero byte becomes 1.
Literal Reinterpret(const Literal& x, const Shape& shape);

}  // namespace shapejit::reference
