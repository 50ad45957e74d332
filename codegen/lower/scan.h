#pragma once

#include "codegen/lower/reductions.h"

namespace shapejit::codegen {

// HLO's scan. `operands` are in compute types, and so are the results: the outputs, then the final carries.
Values LowerScan(Tensors& tensors, const ir::Module& module, const ir::Instruction& scan, const Values& operands);

}  // namespace shapejit::codegen
