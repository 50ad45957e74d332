#pragma once

#include <asmjit/x86/x86globals.h>

#include <array>
#include <bit>

#include "codegen/kernel/graph.h"
#include "codegen/x86/machine/machine_function.h"

namespace shapejit::codegen::x86 {

using enum asmjit::x86::Inst::Id;
using Id = asmjit::x86::Inst::Id;

// Returns the variant of an instruction for an `element_size` of 1, 2, 4 or 8 bytes.
constexpr Id SelectBySize(int element_size, Id one, Id two, Id four, Id eight) {
  return std::array{one, two, four, eight}[std::countr_zero(static_cast<unsigned>(element_size))];
}

constexpr Id SelectByFloatType(Type type, Id f32, Id f64) { return type == Type::kF32 ? f32 : f64; }

Id GetIntegerInstruction(Opcode opcode, Type type);
[[noreturn]] void ThrowNoInstruction(Opcode opcode, Type type);

inline Operand Imm(std::int64_t value) { return Operand::Immediate(value); }

}  // namespace shapejit::codegen::x86
