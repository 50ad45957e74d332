#pragma once

#include "ir/module.h"
#include "reference/indexing.h"
#include "reference/noise.h"

namespace shapejit::reference {

// Each accumulates in wide precision, in row-major order, and rounds once.
Arrays Reduce(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise);
Arrays ReduceWindow(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise);
Arrays Scan(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise);
Literal SelectAndScatter(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise);

}  // namespace shapejit::reference
