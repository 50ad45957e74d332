#pragma once

#include <vector>

#include "codegen/x86/machine/machine_function.h"

namespace shapejit::codegen::x86 {

// Turns each load with a single use into a memory operand of its user, which saves an instruction and a register. The
// load becomes a kNop, so indices into `instructions` remain valid.
std::vector<Instruction> FoldLoads(const MachineFunction& function, std::vector<Instruction> instructions);

}  // namespace shapejit::codegen::x86
