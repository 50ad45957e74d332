#pragma once

#include <cstddef>
#include <vector>

#include "codegen/x86/machine/machine_function.h"

namespace shapejit::codegen::x86 {

// Folds loads, allocates registers and assembles `function`. Returns the machine code, followed by the constant pool.
std::vector<std::byte> EncodeFunction(const MachineFunction& function);

}  // namespace shapejit::codegen::x86
