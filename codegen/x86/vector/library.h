#pragma once

#include <optional>

#include "codegen/kernel/graph.h"
#include "codegen/x86/schedule.h"

// The functions that kernels call instead of inlining. Calls go through a table, so that code needs no relocations.
namespace shapejit::codegen::x86 {

// Returns the function's index in the table, or nullopt. It takes one or two full vectors and returns one.
std::optional<int> FindLibraryFunction(Opcode opcode, Type type);

const void* const* GetLibraryTable(Isa isa);

}  // namespace shapejit::codegen::x86
