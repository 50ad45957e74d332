#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shapejit::ir {

// Code tests each group as a range, by its first or last enumerator, so a new opcode goes between those.
// clang-format off
enum class Opcode : std::uint8_t {
  // Elementwise, one operand.
  kAbs, kAcos, kAcosh, kAsin, kAsinh, kAtanh, kBitcastConvert, kCbrt, kCeil, kClz, kConvert, kCos, kCosh, kErf, kExp,
  kExp2, kExpm1, kFloor, kIsFinite, kLog, kLog1p, kLog2, kLogistic, kNegate, kNot, kPopcnt, kReducePrecision,
  kRoundAway, kRoundEven, kRsqrt, kSign, kSin, kSinh, kSqrt, kTan, kTanh,
  // Elementwise, two operands.
  kAdd, kAnd, kAtan2, kCompare, kDivide, kMaximum, kMinimum, kMulHi, kMultiply, kOr, kPower, kRemainder, kShiftLeft,
  kShiftRightArithmetic, kShiftRightLogical, kSubtract, kXor,
  // Elementwise, three operands.
  kClamp, kFma, kSelect,
  // Sources.
  kConstant, kIota, kParameter,
  // Data movement.
  kBitcast, kBroadcast, kConcatenate, kCopy, kDynamicSlice, kDynamicUpdateSlice, kGather, kPad, kReshape, kReverse,
  kSlice, kTranspose,
  // Reductions.
  kBatchNormGrad, kBatchNormInference, kBatchNormTraining, kReduce, kReduceWindow, kScan, kSelectAndScatter,
  // Structure.
  kCall, kFusion, kGetTupleElement, kOptBarrier, kTuple,
};
// clang-format on

// The opcode's spelling in HLO text.
std::string_view NameOf(Opcode opcode);
std::optional<Opcode> ParseOpcode(std::string_view name);
bool IsElementwise(Opcode opcode);
// Whether swapping the two operands leaves the result unchanged, apart from the sign of a zero and a NaN's payload.
bool IsCommutative(Opcode opcode);

// Sets of element types.
enum TypeSet : std::uint8_t {
  kPredTypes = 1,
  kSignedTypes = 2,
  kUnsignedTypes = 4,
  kFloatTypes = 8,
  kIntegerTypes = kSignedTypes | kUnsignedTypes,
  kLogicalTypes = kPredTypes | kIntegerTypes,
  kNumberTypes = kIntegerTypes | kFloatTypes,
  kAllTypes = kPredTypes | kNumberTypes,
};

// A row of the table that the parser, the printer and the verifier share. attributes.h has the attributes.
struct OpcodeInfo {
  static constexpr int kVariadic = -1;

  Opcode opcode;
  std::string_view name;
  int arity;
  TypeSet types = kAllTypes;  // That the first operand may have.
};

const OpcodeInfo& GetOpcodeInfo(Opcode opcode);

}  // namespace shapejit::ir
