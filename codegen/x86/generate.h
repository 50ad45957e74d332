#pragma once

#include <cstddef>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/x86/kernel_abi.h"
#include "codegen/x86/schedule.h"

namespace shapejit::codegen::x86 {

// Returns position-independent machine code for a KernelFunction, followed by its constant pool. It must be loaded at a
// multiple of 64 bytes.
std::vector<std::byte> Generate(const Kernel& kernel, Isa isa, const Schedule& schedule);

}  // namespace shapejit::codegen::x86
