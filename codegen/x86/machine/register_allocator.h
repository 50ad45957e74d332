#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/x86/machine/machine_function.h"

namespace shapejit::codegen::x86 {

// Where a value is, for all of its live interval. A kConstant is not stored: each use rematerializes it.
struct ValueLocation {
  enum class Kind : std::uint8_t { kRegister, kFrame, kConstant };
  Kind kind = Kind::kRegister;
  std::int64_t index = 0;  // The register number, the frame offset in bytes, or the operand of the kConstant.
};

struct Allocation {
  std::vector<ValueLocation> locations;  // By Reg::id.
  int frame_bytes = 0;                   // Including the spill slots.
};

// Never allocated: the encoder loads spilled values into them.
constexpr std::array<std::uint32_t, 3> kGeneralTemporaries{0, 2, 11};  // rax, rdx, r11
constexpr std::array<std::uint32_t, 3> kVectorTemporaries{0, 1, 2};
constexpr std::array<std::uint32_t, 3> kMaskTemporaries{0, 7, 7};

// Assigns a location to each value of `instructions`, the flattened form of `function`.
Allocation AllocateRegisters(const MachineFunction& function, std::span<const Instruction> instructions);

}  // namespace shapejit::codegen::x86
