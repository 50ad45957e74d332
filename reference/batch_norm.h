#pragma once

#include "ir/module.h"
#include "reference/indexing.h"
#include "reference/noise.h"

namespace shapejit::reference {

Arrays BatchNormTraining(const ir::Instruction& op, const Arrays& operands, Noise& noise);
Arrays BatchNormInference(const ir::Instruction& op, const Arrays& operands, Noise& noise);
Arrays BatchNormGrad(const ir::Instruction& op, const Arrays& operands, Noise& noise);

}  // namespace shapejit::reference
