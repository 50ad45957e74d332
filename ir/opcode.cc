#include "ir/opcode.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <unordered_map>

namespace shapejit::ir {
namespace {

constexpr int kVariadic = OpcodeInfo::kVariadic;

// The rows follow the enum, whose groups are ranges: IsElementwise, InferShape and others compare an opcode with the
// first or last of a group. A new opcode therefore goes between those.
constexpr auto kOpcodes = std::to_array<OpcodeInfo>({
    {Opcode::kAbs, "abs", 1, kNumberTypes},
    {Opcode::kAcos, "acos", 1, kFloatTypes},
    {Opcode::kAcosh, "acosh", 1, kFloatTypes},
    {Opcode::kAsin, "asin", 1, kFloatTypes},
    {Opcode::kAsinh, "asinh", 1, kFloatTypes},
    {Opcode::kAtanh, "atanh", 1, kFloatTypes},
    {Opcode::kBitcastConvert, "bitcast-convert", 1},
    {Opcode::kCbrt, "cbrt", 1, kFloatTypes},
    {Opcode::kCeil, "ceil", 1, kFloatTypes},
    {Opcode::kClz, "count-leading-zeros", 1, kIntegerTypes},
    {Opcode::kConvert, "convert", 1},
    {Opcode::kCos, "cosine", 1, kFloatTypes},
    {Opcode::kCosh, "cosh", 1, kFloatTypes},
    {Opcode::kErf, "erf", 1, kFloatTypes},
    {Opcode::kExp, "exponential", 1, kFloatTypes},
    {Opcode::kExp2, "exp2", 1, kFloatTypes},
    {Opcode::kExpm1, "exponential-minus-one", 1, kFloatTypes},
    {Opcode::kFloor, "floor", 1, kFloatTypes},
    {Opcode::kIsFinite, "is-finite", 1, kFloatTypes},
    {Opcode::kLog, "log", 1, kFloatTypes},
    {Opcode::kLog1p, "log-plus-one", 1, kFloatTypes},
    {Opcode::kLog2, "log2", 1, kFloatTypes},
    {Opcode::kLogistic, "logistic", 1, kFloatTypes},
    {Opcode::kNegate, "negate", 1, kNumberTypes},
    {Opcode::kNot, "not", 1, kLogicalTypes},
    {Opcode::kPopcnt, "popcnt", 1, kIntegerTypes},
    {Opcode::kReducePrecision, "reduce-precision", 1, kFloatTypes},
    {Opcode::kRoundAway, "round-nearest-afz", 1, kFloatTypes},
    {Opcode::kRoundEven, "round-nearest-even", 1, kFloatTypes},
    {Opcode::kRsqrt, "rsqrt", 1, kFloatTypes},
    {Opcode::kSign, "sign", 1, kNumberTypes},
    {Opcode::kSin, "sine", 1, kFloatTypes},
    {Opcode::kSinh, "sinh", 1, kFloatTypes},
    {Opcode::kSqrt, "sqrt", 1, kFloatTypes},
    {Opcode::kTan, "tan", 1, kFloatTypes},
    {Opcode::kTanh, "tanh", 1, kFloatTypes},
    {Opcode::kAdd, "add", 2},
    {Opcode::kAnd, "and", 2, kLogicalTypes},
    {Opcode::kAtan2, "atan2", 2, kFloatTypes},
    {Opcode::kCompare, "compare", 2},
    {Opcode::kDivide, "divide", 2, kNumberTypes},
    {Opcode::kMaximum, "maximum", 2},
    {Opcode::kMinimum, "minimum", 2},
    {Opcode::kMulHi, "mulhi", 2, kIntegerTypes},
    {Opcode::kMultiply, "multiply", 2},
    {Opcode::kOr, "or", 2, kLogicalTypes},
    {Opcode::kPower, "power", 2, kNumberTypes},
    {Opcode::kRemainder, "remainder", 2, kNumberTypes},
    {Opcode::kShiftLeft, "shift-left", 2, kIntegerTypes},
    {Opcode::kShiftRightArithmetic, "shift-right-arithmetic", 2, kIntegerTypes},
    {Opcode::kShiftRightLogical, "shift-right-logical", 2, kIntegerTypes},
    {Opcode::kSubtract, "subtract", 2, kNumberTypes},
    {Opcode::kXor, "xor", 2, kLogicalTypes},
    {Opcode::kClamp, "clamp", 3},
    {Opcode::kFma, "fma", 3, kFloatTypes},
    {Opcode::kSelect, "select", 3, kPredTypes},
    {Opcode::kConstant, "constant", 0},
    {Opcode::kIota, "iota", 0},
    {Opcode::kParameter, "parameter", 0},
    {Opcode::kBitcast, "bitcast", 1},
    {Opcode::kBroadcast, "broadcast", 1},
    {Opcode::kConcatenate, "concatenate", kVariadic},
    {Opcode::kCopy, "copy", 1},
    {Opcode::kDynamicSlice, "dynamic-slice", kVariadic},
    {Opcode::kDynamicUpdateSlice, "dynamic-update-slice", kVariadic},
    {Opcode::kGather, "gather", 2},
    {Opcode::kPad, "pad", 2},
    {Opcode::kReshape, "reshape", 1},
    {Opcode::kReverse, "reverse", 1},
    {Opcode::kSlice, "slice", 1},
    {Opcode::kTranspose, "transpose", 1},
    {Opcode::kBatchNormGrad, "batch-norm-grad", 5, kFloatTypes},
    {Opcode::kBatchNormInference, "batch-norm-inference", 5, kFloatTypes},
    {Opcode::kBatchNormTraining, "batch-norm-training", 3, kFloatTypes},
    {Opcode::kReduce, "reduce", kVariadic},
    {Opcode::kReduceWindow, "reduce-window", kVariadic},
    {Opcode::kScan, "scan", kVariadic},
    {Opcode::kSelectAndScatter, "select-and-scatter", 3},
    {Opcode::kCall, "call", kVariadic},
    {Opcode::kFusion, "fusion", kVariadic},
    {Opcode::kGetTupleElement, "get-tuple-element", 1},
    {Opcode::kOptBarrier, "opt-barrier", 1},
    {Opcode::kTuple, "tuple", kVariadic},
});
static_assert(kOpcodes.size() == static_cast<std::size_t>(Opcode::kTuple) + 1 &&
                  std::ranges::is_sorted(kOpcodes, {}, &OpcodeInfo::opcode),
              "one row for each opcode, in the order of the enum");

}  // namespace

const OpcodeInfo& GetOpcodeInfo(Opcode opcode) { return kOpcodes[static_cast<std::size_t>(opcode)]; }

std::string_view NameOf(Opcode opcode) { return GetOpcodeInfo(opcode).name; }

std::optional<Opcode> ParseOpcode(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Opcode> by_name;
    for (const OpcodeInfo& info : kOpcodes) by_name.emplace(info.name, info.opcode);
    return by_name;
  }();
  const auto found = kByName.find(name);
  if (found == kByName.end()) return std::nullopt;
  return found->second;
}

bool IsElementwise(Opcode opcode) { return opcode <= Opcode::kSelect; }

bool IsCommutative(Opcode opcode) {
  static constexpr std::array kCommutative = {Opcode::kAdd,   Opcode::kAnd,      Opcode::kMaximum, Opcode::kMinimum,
                                              Opcode::kMulHi, Opcode::kMultiply, Opcode::kOr,      Opcode::kXor};
  return std::ranges::contains(kCommutative, opcode);
}

}  // namespace shapejit::ir
