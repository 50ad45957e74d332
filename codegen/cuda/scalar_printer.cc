#include "codegen/cuda/scalar_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/kernel/scalar.h"
#include "support/error.h"

namespace shapejit::codegen::cuda {
namespace {

// `{0}`, `{1}` and `{2}` are the arguments. `{f}` picks the f32 function of the maths library.
struct OpSyntax {
  Opcode opcode;
  std::string_view for_floats;
  std::string_view for_other_types;
};

constexpr std::array kOpSyntax = std::to_array<OpSyntax>({
    {Opcode::kAbs, "Abs({0})", "Abs({0})"},
    {Opcode::kAcos, "acos{f}({0})"},
    {Opcode::kAcosh, "acosh{f}({0})"},
    {Opcode::kAsin, "asin{f}({0})"},
    {Opcode::kAsinh, "asinh{f}({0})"},
    {Opcode::kAtanh, "atanh{f}({0})"},
    {Opcode::kCbrt, "cbrt{f}({0})"},
    {Opcode::kCeil, "ceil{f}({0})"},
    {Opcode::kClz, "", "CountLeadingZeros({0})"},
    {Opcode::kCos, "cos{f}({0})"},
    {Opcode::kCosh, "cosh{f}({0})"},
    {Opcode::kErf, "erf{f}({0})"},
    {Opcode::kExp, "exp{f}({0})"},
    {Opcode::kExp2, "exp2{f}({0})"},
    {Opcode::kExpm1, "expm1{f}({0})"},
    {Opcode::kFloor, "floor{f}({0})"},
    {Opcode::kLog, "log{f}({0})"},
    {Opcode::kLog1p, "log1p{f}({0})"},
    {Opcode::kLog2, "log2{f}({0})"},
    {Opcode::kNegate, "Negate({0})", "Negate({0})"},
    {Opcode::kNot, "", "Not({0})"},
    {Opcode::kPopcnt, "", "CountOnes({0})"},
    {Opcode::kRoundEven, "rint{f}({0})"},
    {Opcode::kRsqrt, "rsqrt{f}({0})"},
    {Opcode::kSin, "sin{f}({0})"},
    {Opcode::kSinh, "sinh{f}({0})"},
    {Opcode::kSqrt, "sqrt{f}({0})"},
    {Opcode::kTan, "tan{f}({0})"},
    {Opcode::kTanh, "tanh{f}({0})"},
    {Opcode::kAdd, "{0} + {1}", "Add({0}, {1})"},
    {Opcode::kAnd, "", "{0} & {1}"},
    {Opcode::kAtan2, "atan2{f}({0}, {1})"},
    {Opcode::kDivide, "{0} / {1}", "{0} / {1}"},
    {Opcode::kMaximum, "Maximum({0}, {1})", "Maximum({0}, {1})"},
    {Opcode::kMinimum, "Minimum({0}, {1})", "Minimum({0}, {1})"},
    {Opcode::kMultiply, "{0} * {1}", "Multiply({0}, {1})"},
    {Opcode::kOr, "", "{0} | {1}"},
    {Opcode::kPower, "pow{f}({0}, {1})"},
    {Opcode::kRemainder, "fmod{f}({0}, {1})", "{0} % {1}"},
    {Opcode::kShiftLeft, "", "ShiftLeft({0}, {1})"},
    {Opcode::kShiftRightArithmetic, "", "ShiftRightArithmetic({0}, {1})"},
    {Opcode::kShiftRightLogical, "", "ShiftRightLogical({0}, {1})"},
    {Opcode::kSubtract, "{0} - {1}", "Subtract({0}, {1})"},
    {Opcode::kXor, "", "{0} ^ {1}"},
    {Opcode::kSelect, "{0} ? {1} : {2}", "{0} ? {1} : {2}"},
});

std::string PrintConvert(Type to, Type from, const std::string& value) {
  if (IsHalf(from)) return fmt::format("Widen({})", value);
  if (IsHalf(to)) return fmt::format("RoundTo{}({})", to == Type::kF16 ? "F16" : "BF16", value);
  return fmt::format("{}<{}>({})", IsFloat(from) && !IsFloat(to) ? "Truncate" : "static_cast", NameOf(to), value);
}

}  // namespace

std::string PrintConstant(Type type, std::uint64_t bits) {
  if (type == Type::kPred) return bits != 0 ? "true" : "false";
  if (type == Type::kF32 || type == Type::kF64) {
    const double value = ir::BitsToDouble(type, bits);
    if (value == 0 || (std::abs(value) > 1e-30 && std::abs(value) < 1e30)) {
      std::string digits = type == Type::kF32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
      if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
      return type == Type::kF32 ? digits + "f" : digits;
    }
  } else if (!IsFloat(type) && bits < GetSignBit(type)) {
    return fmt::format("{}({})", NameOf(type), bits);
  }
  return fmt::format("FromBits<{}>({:#x})", NameOf(type), bits);
}

std::string PrintOp(const Graph& graph, const Node& node, std::span<const std::string> arguments) {
  const std::string_view suffix = node.type == Type::kF32 ? "f" : "";
  if (node.kind == NodeKind::kFma) return fmt::format("fma{}({})", suffix, fmt::join(arguments, ", "));
  if (node.Is(Opcode::kConvert)) return PrintConvert(node.type, graph.GetType(node.args[0]), arguments[0]);
  if (node.Is(Opcode::kBitcastConvert)) return fmt::format("Bitcast<{}>({})", NameOf(node.type), arguments[0]);
  if (node.Is(Opcode::kCompare)) {
    constexpr std::array kSigns = {"==", "!=", "<", "<=", ">", ">="};  // In the order of Direction.
    return fmt::format("{} {} {}", arguments[0], kSigns.at(node.payload), arguments[1]);
  }
  const auto* row = std::ranges::find(kOpSyntax, node.opcode, &OpSyntax::opcode);
  const std::string_view pattern = row == kOpSyntax.end() ? ""
                                   : IsFloat(node.type)   ? row->for_floats
                                                          : row->for_other_types;
  if (pattern.empty()) {
    ThrowError(ErrorCode::kInternal, "the CUDA back end has no {} of {}", NameOf(node.opcode), NameOf(node.type));
  }
  return fmt::format(fmt::runtime(pattern), arguments[0], arguments[arguments.size() / 2], arguments.back(),
                     fmt::arg("f", suffix));
}

}  // namespace shapejit::codegen::cuda
