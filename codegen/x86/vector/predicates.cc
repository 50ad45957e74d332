// Predicates: comparisons, logic and selects. AVX-512 keeps predicates in mask registers, and AVX2 in vectors.
#include "codegen/kernel/scalar.h"
#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {
namespace {

constexpr int kGreaterPredicate = 0x1e;  // Of vcmpps: greater, false for NaN.

}  // namespace

Vec VectorBuilder::EmitPredicate(Reg lane_bits, int element_size) {
  if (is_avx512_) return {Type::kPred, function_.EmitPure({kIdKmovq, {lane_bits}, RegisterClass::kMask})};
  std::array<std::uint8_t, 64> byte_indices{};
  std::array<std::uint8_t, 64> bit_masks{};
  for (int i = 0; i < bytes(); ++i) {
    byte_indices[i] = i / element_size / 8;
    bit_masks[i] = 1U << (i / element_size % 8);
  }
  const Reg spread =
      EmitInstruction(kIdVpshufb, EmitBroadcast(Type::kU32, lane_bits).reg, EmitConstantBytes(byte_indices));
  return {Type::kPred,
          EmitInstruction(kIdVpcmpeqb, EmitInstruction(kIdVpand, spread, EmitConstantBytes(bit_masks)),
                          EmitConstantBytes(bit_masks)),
          0, element_size};
}

Reg VectorBuilder::GetMaskRegister(const Vec& pred, int element_size) {
  if (pred.reg)
    return is_avx512_ ? pred.reg : ResizeElements(pred.reg, pred.mask_size, element_size, /*is_signed=*/true);
  if (is_avx512_) return function_.EmitPoolConstant(RegisterClass::kMask, std::as_bytes(std::span(&pred.bits, 1)));
  std::array<std::uint8_t, 64> contents{};
  for (int i = 0; i < bytes(); ++i) contents[i] = HasLane(pred.bits, i / element_size) ? 0xff : 0;
  return EmitConstantBytes(contents);
}

Vec VectorBuilder::EmitNot(const Vec& pred) {
  const Instruction* definition = function_.GetDefiningInstruction(pred.reg);
  const bool has_predicate =
      definition != nullptr && (is_avx512_ ? !definition->mask && definition->can_fold_load
                                           : definition->op == kIdVcmpps || definition->op == kIdVcmppd);
  if (has_predicate) {
    // This bit of a compare's predicate negates it.
    Instruction opposite = *definition;
    opposite.sources[2].value ^= 4;
    return {Type::kPred, function_.EmitPure(opposite), 0, pred.mask_size};
  }
  if (is_avx512_) return {Type::kPred, function_.EmitPure({kIdKnotq, {pred.reg}, RegisterClass::kMask})};
  return {Type::kPred, EmitInstruction(kIdVpxor, pred.reg, GetRegister(Vec::Constant(Type::kU8, 0xff))), 0,
          pred.mask_size};
}

Vec VectorBuilder::EmitLogicOp(Opcode opcode, const Vec& a, const Vec& b) {
  const auto choose = [opcode](auto if_and, auto if_or, auto if_xor) {
    return opcode == Opcode::kAnd ? if_and : opcode == Opcode::kOr ? if_or : if_xor;
  };
  if (!a.reg && !b.reg) return Vec::Constant(a.type, choose(a.bits & b.bits, a.bits | b.bits, a.bits ^ b.bits));
  if (!a.reg) return EmitLogicOp(opcode, b, a);
  const Id bitwise_op = is_avx512_ ? choose(kIdVpandd, kIdVpord, kIdVpxord) : choose(kIdVpand, kIdVpor, kIdVpxor);
  if (a.type != Type::kPred && b.Is(0) && opcode != Opcode::kAnd) return a;
  if (const Instruction* definition = function_.GetDefiningInstruction(b.reg ? b.reg : a.reg);
      opcode == Opcode::kXor && b.reg && definition != nullptr && definition->op == kIdVpandd) {
    // (x & y) ^ a
    return {a.type, function_.EmitPure({.op = kIdVpternlogd,
                                        .sources = {definition->sources[1], a.reg, Imm(0x6a)},
                                        .tied_source = definition->sources[0].reg})};
  }
  if (a.type != Type::kPred) return {a.type, EmitInstruction(bitwise_op, a.reg, GetRegister(b))};
  if (b.Is(0)) return opcode == Opcode::kAnd ? b : a;
  if (b.Is(kAllLanes) && opcode != Opcode::kXor) return opcode == Opcode::kAnd ? a : b;
  if (b.Is(kAllLanes)) return EmitNot(a);
  if (!is_avx512_)
    return {Type::kPred, EmitInstruction(bitwise_op, a.reg, GetMaskRegister(b, a.mask_size)), 0, a.mask_size};
  for (const auto& [comparison, write_mask] : {std::pair(b, a), std::pair(a, b)}) {
    // An AND of a comparison becomes that comparison with the other operand as its write mask.
    const Instruction* definition =
        opcode == Opcode::kAnd && comparison.reg ? function_.GetDefiningInstruction(comparison.reg) : nullptr;
    if (definition == nullptr || definition->mask || !definition->can_fold_load) continue;
    Instruction masked = *definition;
    masked.mask = GetMaskRegister(write_mask, 0);
    return {Type::kPred, function_.EmitPure(masked)};
  }
  return {
      Type::kPred,
      function_.EmitPure({choose(kIdKandq, kIdKorq, kIdKxorq), {a.reg, GetMaskRegister(b, 0)}, RegisterClass::kMask})};
}

Vec VectorBuilder::EmitSelect(const Vec& condition, const Vec& if_true, const Vec& if_false) {
  if (condition.Is(kAllLanes)) return if_true;
  if (condition.Is(0)) return if_false;
  if (const Instruction* definition = condition.reg ? function_.GetDefiningInstruction(condition.reg) : nullptr;
      definition != nullptr && definition->op == kIdKnotq) {
    return EmitSelect({Type::kPred, definition->sources[0].reg}, if_false, if_true);
  }
  if (if_true.type == Type::kPred) {
    return EmitLogicOp(Opcode::kOr, EmitLogicOp(Opcode::kAnd, condition, if_true),
                       EmitLogicOp(Opcode::kAnd, EmitOp(Opcode::kNot, condition), if_false));
  }
  const int size = SizeOf(if_true.type);
  const Reg a = GetRegister(if_false);
  const Reg b = GetRegister(if_true);
  if (!condition.reg) return {if_true.type, EmitBlend(a, b, size, condition.bits)};
  if (const Instruction* comparison = function_.GetDefiningInstruction(condition.reg);
      comparison != nullptr && !comparison->mask && (if_true.type == Type::kF32 || if_true.type == Type::kF64) &&
      comparison->op == SelectByFloatType(if_true.type, kIdVcmpps, kIdVcmppd) &&
      comparison->sources[2].value == kGreaterPredicate && comparison->sources[0].reg == a &&
      comparison->sources[1].reg == b) {
    // a > b ? b : a is exactly what the minimum instruction computes, for NaN and zeros too.
    return {if_true.type, EmitInstruction(SelectByFloatType(if_true.type, kIdVminps, kIdVminpd), b, a)};
  }
  if (!is_avx512_)
    return {if_true.type,
            EmitUnfoldable(size >= 4 ? kIdVblendvps : kIdVpblendvb, a, b, GetMaskRegister(condition, size))};
  // A select of a sum becomes a masked add.
  const Id add = IsFloat(if_true.type) ? SelectByFloatType(if_true.type, kIdVaddps, kIdVaddpd)
                                       : GetIntegerInstruction(Opcode::kAdd, if_true.type);
  for (const auto& [sum, other] : {std::pair(b, a), std::pair(a, b)}) {
    const Instruction* definition = function_.GetDefiningInstruction(sum);
    if (definition == nullptr || definition->op != add || definition->mask || IsHalf(if_true.type)) continue;
    Instruction masked = *definition;
    masked.tied_source = other;
    masked.mask = sum == b ? condition.reg : EmitOp(Opcode::kNot, condition).reg;
    return {if_true.type, function_.EmitPure(masked)};
  }
  const Id blend = SelectBySize(size, kIdVpblendmb, kIdVpblendmw, kIdVblendmps, kIdVblendmpd);
  return {if_true.type,
          function_.EmitPure({.op = blend, .sources = {a, b}, .can_fold_load = true, .mask = condition.reg})};
}

Vec VectorBuilder::CompareFloats(int predicate, const Vec& a, const Vec& b, Reg write_mask) {
  const Reg mask = function_.EmitPure({.op = SelectByFloatType(a.type, kIdVcmpps, kIdVcmppd),
                                       .sources = {GetRegister(a), GetRegister(b), Imm(predicate)},
                                       .register_class = is_avx512_ ? RegisterClass::kMask : RegisterClass::kVector,
                                       .can_fold_load = true,
                                       .mask = write_mask});
  return {Type::kPred, mask, 0, SizeOf(a.type)};
}

Vec VectorBuilder::EmitCompare(Direction direction, const Vec& a, const Vec& b) {
  const int size = SizeOf(a.type);
  const auto index = static_cast<int>(direction);
  // The tables of predicates are indexed by Direction.
  if (IsFloat(a.type)) return CompareFloats(std::array{0x00, 0x04, 0x11, 0x12, kGreaterPredicate, 0x1d}[index], a, b);
  if (is_avx512_) {
    const Id op = IsSigned(a.type) ? SelectBySize(size, kIdVpcmpb, kIdVpcmpw, kIdVpcmpd, kIdVpcmpq)
                                   : SelectBySize(size, kIdVpcmpub, kIdVpcmpuw, kIdVpcmpud, kIdVpcmpuq);
    const int predicate = std::array{0, 4, 1, 2, 6, 5}[index];
    return {Type::kPred, function_.EmitPure({.op = op,
                                             .sources = {GetRegister(a), GetRegister(b), Imm(predicate)},
                                             .register_class = RegisterClass::kMask,
                                             .can_fold_load = true})};
  }
  switch (direction) {
    case Direction::kEq:
      return {Type::kPred,
              EmitInstruction(SelectBySize(size, kIdVpcmpeqb, kIdVpcmpeqw, kIdVpcmpeqd, kIdVpcmpeqq), GetRegister(a),
                              GetRegister(b)),
              0, size};
    case Direction::kGt: {
      const auto as_signed = [&](const Vec& x) {
        return GetRegister(IsSigned(x.type) ? x
                                            : EmitLogicOp(Opcode::kXor, x, Vec::Constant(x.type, GetSignBit(x.type))));
      };
      const Reg left = as_signed(a);
      return {
          Type::kPred,
          EmitInstruction(SelectBySize(size, kIdVpcmpgtb, kIdVpcmpgtw, kIdVpcmpgtd, kIdVpcmpgtq), left, as_signed(b)),
          0, size};
    }
    case Direction::kLt:
      return EmitCompare(Direction::kGt, b, a);
    default:
      return EmitOp(Opcode::kNot, EmitCompare(direction == Direction::kNe   ? Direction::kEq
                                              : direction == Direction::kLe ? Direction::kGt
                                                                            : Direction::kLt,
                                              a, b));
  }
}

}  // namespace shapejit::codegen::x86
