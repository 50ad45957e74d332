#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/opcode.h"
#include "shapejit/shape.h"

namespace shapejit::codegen {

// The scalar ops of the kernel IR: what a back end must implement. Those that share a name with an HLO op mean the
// same, within the rules of graph.h. Lowering expands every other elementwise HLO op into these.
// clang-format off
enum class Opcode : std::uint8_t {
  // One argument.
  kAbs, kAcos, kAcosh, kAsin, kAsinh, kAtanh, kBitcastConvert, kCbrt, kCeil, kClz, kConvert, kCos, kCosh, kErf, kExp,
  kExp2, kExpm1, kFloor, kLog, kLog1p, kLog2, kNegate, kNot, kPopcnt, kRoundEven, kRsqrt, kSin, kSinh, kSqrt, kTan, kTanh,
  // Two arguments.
  kAdd, kAnd, kAtan2, kCompare, kDivide, kMaximum, kMinimum, kMultiply, kOr, kPower, kRemainder,
  kScale,  // a * 2^b, for floats where b is an integer. Only the x86 legalizer produces it.
  kShiftLeft, kShiftRightArithmetic, kShiftRightLogical, kSubtract, kXor,
  // Three arguments.
  kSelect,
};
// clang-format on

struct OpcodeInfo {
  Opcode opcode;
  std::string_view name;
  int arity;
  ir::TypeSet types;  // That its last argument may have.
  // Its reciprocal throughput, in simple vector instructions. Fusion, tiling and the GPU's mapping weigh work by it.
  int cost;
  // The cycles until its result is ready, on floats and on integers. Loop fission measures dependence chains by it.
  int float_latency = 1;
  int integer_latency = 1;
};

// The cost of a division, an elementary function, or any other op that expands to a sequence of instructions.
inline constexpr int kExpensiveOpCost = 12;

const OpcodeInfo& GetOpcodeInfo(Opcode opcode);
inline std::string_view NameOf(Opcode opcode) { return GetOpcodeInfo(opcode).name; }
inline int GetOpCost(Opcode opcode) { return GetOpcodeInfo(opcode).cost; }

// Whether swapping the arguments preserves the result, apart from the sign of a zero and the payload of a NaN.
bool IsCommutative(Opcode opcode);

// Returns the kernel op that has the name of `opcode`, if there is one.
std::optional<Opcode> FindKernelOpcode(ir::Opcode opcode);

// Whether a back end must implement `opcode` with a last argument of `operand_type` and a result of `result_type`.
bool IsDefinedFor(Opcode opcode, Type operand_type, Type result_type);

}  // namespace shapejit::codegen
