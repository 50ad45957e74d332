#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/kernel/scalar.h"
#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/library.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {
namespace {

// Of vcmpps.
constexpr int kUnorderedPredicate = 3;
constexpr int kOrderedPredicate = 7;
// Of vroundps.
constexpr int kSuppressInexact = 8;

}  // namespace

Reg VectorBuilder::EmitInstruction(std::uint32_t op, Operand a, Operand b, Operand c, int size) {
  return function_.EmitPure(
      {.op = op, .sources = {a, b, c}, .size = static_cast<std::uint8_t>(size), .can_fold_load = true});
}

Reg VectorBuilder::EmitUnfoldable(std::uint32_t op, Operand a, Operand b, Operand c, int size) {
  return function_.EmitPure({.op = op, .sources = {a, b, c}, .size = static_cast<std::uint8_t>(size)});
}

Reg VectorBuilder::EmitConstantBytes(const std::array<std::uint8_t, 64>& contents) {
  return function_.EmitPoolConstant(RegisterClass::kVector, std::as_bytes(std::span(contents).first(bytes())));
}

Vec VectorBuilder::EmitConstantVector(Type type, std::span<const std::int64_t> elements) {
  std::array<std::uint8_t, 64> contents{};
  const std::size_t size = SizeOf(type);
  for (std::size_t lane = 0; lane < std::min(elements.size(), bytes() / size); ++lane) {
    std::memcpy(&contents[lane * size], &elements[lane], size);
  }
  return {type, EmitConstantBytes(contents)};
}

Reg VectorBuilder::GetRegister(const Vec& value) {
  if (value.reg) return value.reg;
  std::array<std::int64_t, 8> words;
  words.fill(static_cast<std::int64_t>(value.bits * (~std::uint64_t{0} / GetAllOnes(value.type))));
  return EmitConstantVector(Type::kU64, words).reg;
}

Vec VectorBuilder::EmitBroadcast(Type type, Reg scalar) {
  const Reg low = EmitUnfoldable(kIdVmovq, scalar, {}, {}, 16);
  return {type,
          EmitUnfoldable(SelectBySize(SizeOf(type), kIdVpbroadcastb, kIdVpbroadcastw, kIdVpbroadcastd, kIdVpbroadcastq),
                         {low, 16})};
}

Reg VectorBuilder::ExtractFirstElement(const Vec& value) {
  return function_.EmitPure({kIdVmovq, {Operand(GetRegister(value), 16)}, RegisterClass::kGeneral});
}

// vmaxps and vminps return their second operand if either is NaN.
Vec VectorBuilder::EmitMinMax(Opcode opcode, std::span<const Vec> values) {
  const Type type = values[0].type;
  const Id op = opcode == Opcode::kMaximum ? SelectByFloatType(type, kIdVmaxps, kIdVmaxpd)
                                           : SelectByFloatType(type, kIdVminps, kIdVminpd);
  const auto is_non_nan_constant = [&](const Vec& value) {
    return !value.reg && !std::isnan(ir::BitsToDouble(type, value.bits));
  };
  if (values.size() == 1) return values[0];
  if (values.size() == 2 && (is_non_nan_constant(values[0]) || is_non_nan_constant(values[1]))) {
    const int first = is_non_nan_constant(values[0]) ? 0 : 1;
    return {type, EmitInstruction(op, GetRegister(values[first]), GetRegister(values[1 - first]))};
  }
  // The last value is always a second operand, so only the others need a test.
  std::vector<Reg> level;
  Reg nan_test;
  for (std::size_t i = 0; i < values.size(); ++i) {
    level.push_back(GetRegister(values[i]));
    if (i % 2 != 0 || i + 1 == values.size()) continue;
    const Vec& partner = values[std::min(i + 1, values.size() - 2)];
    const Reg test = CompareFloats(is_avx512_ ? kOrderedPredicate : kUnorderedPredicate, values[i], partner,
                                   is_avx512_ ? nan_test : Reg())
                         .reg;
    nan_test = is_avx512_ || !nan_test ? test : EmitInstruction(kIdVpor, nan_test, test);
  }
  while (level.size() > 2) {
    for (std::size_t i = 0; i < level.size(); i += 2)
      level[i / 2] = i + 1 < level.size() ? EmitInstruction(op, level[i], level[i + 1]) : level[i];
    level.resize((level.size() + 1) / 2);
  }
  // All ones is a NaN.
  if (!is_avx512_) return {type, EmitInstruction(kIdVpor, EmitInstruction(op, level[0], level[1]), nan_test)};
  const Reg nan = values.size() == 2 ? level[0] : GetRegister(Vec::Constant(type, ToBits(type, NAN)));
  return {
      type,
      function_.EmitPure(
          {.op = op, .sources = {level[0], level[1]}, .can_fold_load = true, .mask = nan_test, .tied_source = nan})};
}

Vec VectorBuilder::EmitFloatOp(Opcode opcode, const Vec& a, const Vec& b) {
  const Type type = a.type;
  const auto binary = [&](Id f32, Id f64) {
    return Vec{type, EmitInstruction(SelectByFloatType(type, f32, f64), GetRegister(a), GetRegister(b))};
  };
  const auto round = [&](int mode) {
    const Id op = is_avx512_ ? SelectByFloatType(type, kIdVrndscaleps, kIdVrndscalepd)
                             : SelectByFloatType(type, kIdVroundps, kIdVroundpd);
    return Vec{type, EmitInstruction(op, GetRegister(a), Imm(mode + kSuppressInexact))};
  };
  switch (opcode) {
    case Opcode::kAdd:
      return !a.reg && b.reg ? EmitFloatOp(opcode, b, a) : binary(kIdVaddps, kIdVaddpd);
    case Opcode::kSubtract:
      return binary(kIdVsubps, kIdVsubpd);
    case Opcode::kMultiply:
      return !a.reg && b.reg ? EmitFloatOp(opcode, b, a) : binary(kIdVmulps, kIdVmulpd);
    case Opcode::kDivide:
      return binary(kIdVdivps, kIdVdivpd);
    case Opcode::kScale:
      return binary(kIdVscalefps, kIdVscalefpd);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      return EmitMinMax(opcode, std::array{a, b});
    case Opcode::kSqrt:
      return {type, EmitInstruction(SelectByFloatType(type, kIdVsqrtps, kIdVsqrtpd), GetRegister(a))};
    case Opcode::kAbs:
      return EmitLogicOp(Opcode::kAnd, a, Vec::Constant(type, GetSignBit(type) - 1));
    case Opcode::kNegate:
      return EmitLogicOp(Opcode::kXor, a, Vec::Constant(type, GetSignBit(type)));
    case Opcode::kRoundEven:
      return round(0);
    case Opcode::kFloor:
      return round(1);
    case Opcode::kCeil:
      return round(2);
    default:
      ThrowNoInstruction(opcode, type);
  }
}

Vec VectorBuilder::EmitShift(Opcode opcode, const Vec& a, const Vec& count) {
  static constexpr std::array<std::array<Id, 3>, 6> kForms{{{kIdVpsllw, kIdVpslld, kIdVpsllq},
                                                            {kIdVpsraw, kIdVpsrad, kIdVpsraq},
                                                            {kIdVpsrlw, kIdVpsrld, kIdVpsrlq},
                                                            {kIdVpsllvw, kIdVpsllvd, kIdVpsllvq},
                                                            {kIdVpsravw, kIdVpsravd, kIdVpsravq},
                                                            {kIdVpsrlvw, kIdVpsrlvd, kIdVpsrlvq}}};
  // The rows of kForms are three directions by an immediate, then the same by a vector of counts.
  const int direction = opcode == Opcode::kShiftLeft ? 0 : opcode == Opcode::kShiftRightArithmetic ? 1 : 2;
  const Instruction* definition = a.reg ? function_.GetDefiningInstruction(a.reg) : nullptr;
  if (definition != nullptr && definition->op == kIdVpmovzxwd && SizeOf(a.type) == 4 && direction == 0 &&
      count.Is(16)) {
    if (const std::optional<Reg> widened = WidenToHighWords(definition->sources[0].reg)) return {a.type, *widened};
  }
  const Id op = kForms[direction + (count.reg ? 3 : 0)][SizeOf(a.type) / 4];
  return {a.type, EmitUnfoldable(op, GetRegister(a),
                                 count.reg ? Operand(count.reg) : Imm(static_cast<std::int64_t>(count.bits)))};
}

Vec VectorBuilder::EmitOp(Opcode opcode, const Vec& a, const Vec& b) {
  if (const std::optional<int> table_index = FindLibraryFunction(opcode, a.type)) {
    const Operand entry(Address{function_.LoadArgument(kLibraryArgument)} + (8L * *table_index), 8);
    return {a.type, function_.EmitPure(
                        {kCall, {entry, GetRegister(a), b.type == a.type ? Operand(GetRegister(b)) : Operand()}})};
  }
  if (IsFloat(a.type)) return EmitFloatOp(opcode, a, b);
  switch (opcode) {
    case Opcode::kAnd:
    case Opcode::kOr:
    case Opcode::kXor:
      return EmitLogicOp(opcode, a, b);
    case Opcode::kNot:
      return EmitLogicOp(Opcode::kXor, a,
                         Vec::Constant(a.type, a.type == Type::kPred ? kAllLanes : GetAllOnes(a.type)));
    case Opcode::kNegate:
      return EmitOp(Opcode::kSubtract, Vec::Constant(a.type, 0), a);
    case Opcode::kAbs:
      return {a.type, EmitInstruction(GetIntegerInstruction(opcode, a.type), GetRegister(a))};
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
      return EmitShift(opcode, a, b);
    case Opcode::kMultiply:
      if (is_avx512_ || SizeOf(a.type) < 8) break;
      {
        // AVX2 multiplies only 32-bit halves: a * b = ((a_high * b_low + a_low * b_high) << 32) + a_low * b_low.
        const Vec half = Vec::Constant(a.type, 32);
        const auto low_product = [&](const Vec& x, const Vec& y) {
          return Vec{a.type, EmitInstruction(kIdVpmuludq, GetRegister(x), GetRegister(y))};
        };
        const Vec a_high = low_product(EmitShift(Opcode::kShiftRightLogical, a, half), b);
        const Vec cross_terms =
            EmitOp(Opcode::kAdd, a_high, low_product(a, EmitShift(Opcode::kShiftRightLogical, b, half)));
        const Vec high = EmitShift(Opcode::kShiftLeft, cross_terms, half);
        return EmitOp(Opcode::kAdd, high, low_product(a, b));
      }
    default:
      break;
  }
  const Reg left = GetRegister(a);
  return {a.type, EmitInstruction(GetIntegerInstruction(opcode, a.type), left, GetRegister(b))};
}

// An FMA overwrites its first operand, and only its last can be in memory. The form is chosen to put a constant last.
Vec VectorBuilder::EmitFma(const Vec& a, const Vec& b, const Vec& c) {
  const auto form = [&](Id f32, Id f64, const Vec& overwritten, const Vec& middle, const Vec& last) {
    return Vec{a.type, function_.EmitPure({.op = SelectByFloatType(a.type, f32, f64),
                                           .sources = {GetRegister(middle), GetRegister(last)},
                                           .can_fold_load = true,
                                           .tied_source = GetRegister(overwritten)})};
  };
  if (b.reg) return form(kIdVfmadd213ps, kIdVfmadd213pd, a, b, c);
  return c.reg ? form(kIdVfmadd132ps, kIdVfmadd132pd, a, c, b) : form(kIdVfmadd231ps, kIdVfmadd231pd, c, a, b);
}

Vec VectorBuilder::EmitNode(const Node& node, const Vec& a, const Vec& b, const Vec& c) {
  if (node.kind == NodeKind::kConstant) {
    return Vec::Constant(node.type, node.type == Type::kPred && node.payload != 0 ? kAllLanes : node.payload);
  }
  if (node.kind == NodeKind::kFma) return a.reg ? EmitFma(a, b, c) : EmitFma(b, a, c);
  switch (node.opcode) {
    case Opcode::kSelect:
      return EmitSelect(a, b, c);
    case Opcode::kCompare:
      return EmitCompare(static_cast<Direction>(node.payload), a, b);
    case Opcode::kConvert:
      return EmitConvert(node.type, a);
    case Opcode::kBitcastConvert:
      return a.As(node.type);
    default:
      return EmitOp(node.opcode, a, b);
  }
}

}  // namespace shapejit::codegen::x86
