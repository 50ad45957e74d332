#include "codegen/kernel/opcode.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {
namespace {

constexpr auto kOpcodes = std::to_array<OpcodeInfo>({
    {Opcode::kAbs, "abs", 1, ir::kNumberTypes, 1},
    {Opcode::kAcos, "acos", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kAcosh, "acosh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kAsin, "asin", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kAsinh, "asinh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kAtanh, "atanh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kBitcastConvert, "bitcast-convert", 1, ir::kNumberTypes, 0, 0, 0},
    {Opcode::kCbrt, "cbrt", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kCeil, "ceil", 1, ir::kFloatTypes, 1},
    {Opcode::kClz, "count-leading-zeros", 1, ir::kIntegerTypes, kExpensiveOpCost},
    {Opcode::kConvert, "convert", 1, ir::kAllTypes, 1, 3, 3},
    {Opcode::kCos, "cosine", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kCosh, "cosh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kErf, "erf", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kExp, "exponential", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kExp2, "exp2", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kExpm1, "exponential-minus-one", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kFloor, "floor", 1, ir::kFloatTypes, 1},
    {Opcode::kLog, "log", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kLog1p, "log-plus-one", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kLog2, "log2", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kNegate, "negate", 1, ir::kNumberTypes, 1},
    {Opcode::kNot, "not", 1, ir::kLogicalTypes, 1},
    {Opcode::kPopcnt, "popcnt", 1, ir::kIntegerTypes, kExpensiveOpCost},
    {Opcode::kRoundEven, "round-nearest-even", 1, ir::kFloatTypes, 1},
    {Opcode::kRsqrt, "rsqrt", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kSin, "sine", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kSinh, "sinh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kSqrt, "sqrt", 1, ir::kFloatTypes, kExpensiveOpCost, 10},
    {Opcode::kTan, "tan", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kTanh, "tanh", 1, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kAdd, "add", 2, ir::kNumberTypes, 1, 3},
    {Opcode::kAnd, "and", 2, ir::kLogicalTypes, 1},
    {Opcode::kAtan2, "atan2", 2, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kCompare, "compare", 2, ir::kNumberTypes, 1},
    {Opcode::kDivide, "divide", 2, ir::kNumberTypes, kExpensiveOpCost, 10, 10},
    {Opcode::kMaximum, "maximum", 2, ir::kNumberTypes, 1},
    {Opcode::kMinimum, "minimum", 2, ir::kNumberTypes, 1},
    {Opcode::kMultiply, "multiply", 2, ir::kNumberTypes, 1, 3},
    {Opcode::kOr, "or", 2, ir::kLogicalTypes, 1},
    {Opcode::kPower, "power", 2, ir::kFloatTypes, kExpensiveOpCost},
    {Opcode::kRemainder, "remainder", 2, ir::kNumberTypes, kExpensiveOpCost},
    {Opcode::kScale, "scale", 2, ir::kFloatTypes, 1},
    {Opcode::kShiftLeft, "shift-left", 2, ir::kIntegerTypes, 2},
    {Opcode::kShiftRightArithmetic, "shift-right-arithmetic", 2, ir::kIntegerTypes, 2},
    {Opcode::kShiftRightLogical, "shift-right-logical", 2, ir::kIntegerTypes, 2},
    {Opcode::kSubtract, "subtract", 2, ir::kNumberTypes, 1, 3},
    {Opcode::kXor, "xor", 2, ir::kLogicalTypes, 1},
    {Opcode::kSelect, "select", 3, ir::kAllTypes, 1},
});
static_assert(std::ranges::equal(kOpcodes, std::views::iota(0, std::to_underlying(Opcode::kSelect) + 1), {},
                                 [](const OpcodeInfo& info) { return std::to_underlying(info.opcode); }),
              "the rows must be in the order of the enumerators");

}  // namespace

const OpcodeInfo& GetOpcodeInfo(Opcode opcode) { return kOpcodes[std::to_underlying(opcode)]; }

bool IsCommutative(Opcode opcode) {
  return ir::ParseOpcode(NameOf(opcode)).transform(ir::IsCommutative).value_or(false);
}

std::optional<Opcode> FindKernelOpcode(ir::Opcode opcode) {
  const auto* found = std::ranges::find(kOpcodes, ir::NameOf(opcode), &OpcodeInfo::name);
  return found == kOpcodes.end() ? std::nullopt : std::optional(found->opcode);
}

bool IsDefinedFor(Opcode opcode, Type operand_type, Type result_type) {
  if (!ir::IsIn(operand_type, GetOpcodeInfo(opcode).types)) return false;
  switch (opcode) {
    case Opcode::kBitcastConvert:
      return result_type != Type::kPred && SizeOf(result_type) == SizeOf(operand_type);
    case Opcode::kConvert:
      if (IsHalf(operand_type) || IsHalf(result_type)) return operand_type == Type::kF32 || result_type == Type::kF32;
      return result_type != Type::kPred && (!IsFloat(operand_type) || SizeOf(result_type) >= 4);
    case Opcode::kCompare:
      return !IsHalf(operand_type) && result_type == Type::kPred;
    default:
      return result_type == operand_type && (opcode == Opcode::kSelect || !IsHalf(operand_type));
  }
}

}  // namespace shapejit::codegen
