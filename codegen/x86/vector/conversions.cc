#include <algorithm>

#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {

Reg VectorBuilder::ResizeElements(Reg value, int from_size, int to_size, bool is_signed) {
  if (from_size == to_size) return value;
  const int narrow = std::min(from_size, to_size);
  const int ratio = std::max(from_size, to_size) / narrow;
  // Bytes to words, dwords and qwords; words to dwords and qwords; dwords to qwords.
  const int form = (narrow == 1 ? 0 : narrow == 2 ? 3 : 5) + std::countr_zero(static_cast<unsigned>(ratio)) - 1;

  if (to_size > from_size) {
    static constexpr std::array kSigned{kIdVpmovsxbw, kIdVpmovsxbd, kIdVpmovsxbq,
                                        kIdVpmovsxwd, kIdVpmovsxwq, kIdVpmovsxdq};
    static constexpr std::array kUnsigned{kIdVpmovzxbw, kIdVpmovzxbd, kIdVpmovzxbq,
                                          kIdVpmovzxwd, kIdVpmovzxwq, kIdVpmovzxdq};
    return EmitInstruction((is_signed ? kSigned : kUnsigned)[form], {value, bytes() / ratio});
  }
  const Instruction* definition = function_.GetDefiningInstruction(value);
  if (definition != nullptr && definition->op == kIdVpsrld && definition->sources[1] == Imm(16) && from_size == 4 &&
      to_size == 2) {
    // Selecting the high word of each dword, as rounding to bf16 does, is a single shuffle.
    const Reg dwords = definition->sources[0].reg;
    ShuffleMask halves;
    for (int lane = 0; lane < bytes() / 4; ++lane) halves[lane] = MakeShuffleIndex(0, (2 * lane) + 1);
    return EmitShuffle({&dwords, 1}, 2, halves);
  }
  if (is_avx512_) {
    static constexpr std::array kTruncate{kIdVpmovwb, kIdVpmovdb, kIdVpmovqb, kIdVpmovdw, kIdVpmovqw, kIdVpmovqd};
    return EmitUnfoldable(kTruncate[form], value, {}, {}, std::max(16, bytes() / ratio));
  }
  ShuffleMask shuffle_mask;
  for (int lane = 0; lane < bytes() / from_size; ++lane)
    shuffle_mask[lane] = MakeShuffleIndex(0, static_cast<std::int64_t>(lane) * ratio);
  return EmitShuffle({&value, 1}, to_size, shuffle_mask);
}

// The result is unspecified for a float outside the range of an integer type `to`.
Vec VectorBuilder::EmitConvert(Type to, const Vec& a) {
  if (!IsFloat(a.type) && !IsFloat(to))
    return {to, ResizeElements(GetRegister(a), SizeOf(a.type), SizeOf(to), IsSigned(a.type))};
  struct Form {
    Type from;
    Type to;
    Id op;
  };
  using enum Type;
  static constexpr auto kForms = std::to_array<Form>({
      {kF16, kF32, kIdVcvtph2ps},   {kF32, kF16, kIdVcvtps2ph},   {kF32, kF64, kIdVcvtps2pd},
      {kF64, kF32, kIdVcvtpd2ps},   {kS32, kF32, kIdVcvtdq2ps},   {kS32, kF64, kIdVcvtdq2pd},
      {kF32, kS32, kIdVcvttps2dq},  {kF64, kS32, kIdVcvttpd2dq},  {kU32, kF32, kIdVcvtudq2ps},
      {kU32, kF64, kIdVcvtudq2pd},  {kF32, kU32, kIdVcvttps2udq}, {kF64, kU32, kIdVcvttpd2udq},
      {kS64, kF32, kIdVcvtqq2ps},   {kS64, kF64, kIdVcvtqq2pd},   {kF32, kS64, kIdVcvttps2qq},
      {kF64, kS64, kIdVcvttpd2qq},  {kU64, kF32, kIdVcvtuqq2ps},  {kU64, kF64, kIdVcvtuqq2pd},
      {kF32, kU64, kIdVcvttps2uqq}, {kF64, kU64, kIdVcvttpd2uqq},
  });
  const auto* form = std::ranges::find_if(kForms, [&](const Form& f) { return f.from == a.type && f.to == to; });
  if (form == kForms.end()) ThrowNoInstruction(Opcode::kConvert, to);
  const int lanes = bytes() / std::max(SizeOf(a.type), SizeOf(to));
  const Operand source(GetRegister(a), lanes * SizeOf(a.type));
  constexpr int kNearestEven = 0;
  if (to == kF16) return {to, EmitUnfoldable(form->op, source, Imm(kNearestEven), {}, lanes * SizeOf(to))};
  return {to, EmitInstruction(form->op, source, {}, {}, lanes * SizeOf(to))};
}

// Puts word i of `words` in the high half of dword i, which widens bf16 in one shuffle. AVX2 needs the words in both
// subvectors, so it returns nullopt unless they come from a load, which can broadcast them at no cost.
std::optional<Reg> VectorBuilder::WidenToHighWords(Reg words) {
  if (is_avx512_) {
    std::array<std::int64_t, 32> doubled{};
    for (int word = 0; word < 32; ++word) doubled[word] = word / 2;
    const Reg index = EmitConstantVector(Type::kU16, doubled).reg;
    const Reg high_words = GetMaskRegister(Vec::Constant(Type::kPred, 0xaaaaaaaa), 2);
    return function_.EmitPure({.op = kIdVpermw, .sources = {index, words}, .is_zero_masked = true, .mask = high_words});
  }
  const Operand* memory = function_.GetLoadOperand(words);
  if (memory == nullptr || memory->size != 16) return std::nullopt;
  const Reg duplicated = EmitUnfoldable(kIdVbroadcastf128, *memory);
  std::array<std::uint8_t, 64> control{};
  for (int byte = 0; byte < bytes(); ++byte) control[byte] = byte % 4 < 2 ? kZeroByte : (byte / 4 * 2) + (byte % 2);
  return EmitInstruction(kIdVpshufb, duplicated, EmitConstantBytes(control));
}

}  // namespace shapejit::codegen::x86
