#pragma once

#include "ir/module_builder.h"

namespace shapejit::ir {

// Throws if only the text can give the shape of an op, as for reshape.
void CheckShapeMayBeOmitted(Opcode opcode);

// Gives an instruction that was written without a shape the shape and layout that XLA's parser would.
void InferOmittedShape(const ModuleBuilder& module_builder, Instruction& instruction);

}  // namespace shapejit::ir
