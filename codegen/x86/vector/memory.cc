#include <algorithm>
#include <bit>

#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {
namespace {

Id GetMaskedMove(int element_size) {
  return SelectBySize(element_size, kIdVmovdqu8, kIdVmovdqu16, kIdVmovups, kIdVmovupd);
}
Id GetUnmaskedMove(int size) { return size == 4 ? kIdVmovd : size == 8 ? kIdVmovq : kIdVmovups; }
Id GetElementExtract(int element_size) {
  return SelectBySize(element_size, kIdVpextrb, kIdVpextrw, kIdVpextrd, kIdVpextrq);
}

}  // namespace

Reg VectorBuilder::LoadBytes(const Address& address, int size, bool is_pinned) {
  if (size < 4) return LoadSplat(address, size);
  const Instruction load{.op = GetUnmaskedMove(size),
                         .sources = {function_.MakeMemoryOperand(address, size)},
                         .size = static_cast<std::uint8_t>(std::max(size, 16))};
  return is_pinned ? function_.EmitPinned(load) : function_.EmitPure(load);
}

Reg VectorBuilder::LoadSplat(const Address& address, int element_size) {
  return EmitUnfoldable(SelectBySize(element_size, kIdVpbroadcastb, kIdVpbroadcastw, kIdVbroadcastss, kIdVbroadcastsd),
                        function_.MakeMemoryOperand(address, element_size));
}

Reg VectorBuilder::LoadLanes(const Address& address, int element_size, LaneBits lanes) {
  const int count = std::bit_width(lanes);
  const auto size = static_cast<unsigned>(count * element_size);
  if (lanes == MaskFirstLanes(count) && std::has_single_bit(size)) return LoadBytes(address, static_cast<int>(size));
  if (is_avx512_) {
    // Use the narrowest register: masked-off bytes still take time if they are in another cache line.
    const auto width = static_cast<int>(std::max(16U, std::bit_ceil(size)));
    return function_.EmitPure({.op = GetMaskedMove(element_size),
                               .sources = {function_.MakeMemoryOperand(address, width)},
                               .size = static_cast<std::uint8_t>(width),
                               .is_zero_masked = true,
                               .mask = GetMaskRegister(Vec::Constant(Type::kPred, lanes), element_size)});
  }
  // AVX2 masks only complete dwords. The remaining elements are loaded one at a time.
  LaneBits dwords = 0;
  LaneBits rest = lanes;
  for (int dword = 0; dword < 8; ++dword) {
    const LaneBits members = MaskFirstLanes(std::max(1, 4 / element_size)) << (4 * dword / element_size);
    if ((lanes & members) != members) continue;
    dwords |= LaneBits{1} << dword;
    rest &= ~members;
  }
  Reg result = dwords == 0 ? Reg()
                           : EmitUnfoldable(kIdVmaskmovps, GetMaskRegister(Vec::Constant(Type::kPred, dwords), 4),
                                            function_.MakeMemoryOperand(address, 32));
  for (; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const Reg element = LoadSplat(address + (static_cast<std::int64_t>(lane) * element_size), element_size);
    result = result ? EmitBlend(result, element, element_size, LaneBits{1} << lane) : element;
  }
  return result;
}

std::optional<Reg> VectorBuilder::LoadMasked(const Address& address, int element_size, Reg lane_bits) {
  if (!is_avx512_ && element_size < 4) return std::nullopt;
  const Reg mask = EmitPredicate(lane_bits, element_size).reg;
  if (!is_avx512_) return EmitUnfoldable(kIdVmaskmovps, mask, function_.MakeMemoryOperand(address, 32));
  return function_.EmitPure({.op = GetMaskedMove(element_size),
                             .sources = {function_.MakeMemoryOperand(address, 64)},
                             .is_zero_masked = true,
                             .mask = mask});
}

Reg VectorBuilder::ExtractSubvector(Reg value, int index) {
  return index == 0 ? value
                    : EmitUnfoldable(is_avx512_ ? kIdVextractf32x4 : kIdVextractf128, value, Imm(index), {}, 16);
}

Reg VectorBuilder::InsertSubvector(Reg value, int index, Operand subvector) {
  return EmitUnfoldable(is_avx512_ ? kIdVinsertf32x4 : kIdVinsertf128, value, subvector, Imm(index));
}

Reg VectorBuilder::LoadSubvectors(std::span<const Address> subvectors) {
  Reg result = LoadBytes(subvectors[0], 16);
  for (int i = 1; i < std::ssize(subvectors); ++i)
    result = InsertSubvector(result, i, function_.MakeMemoryOperand(subvectors[i], 16));
  return result;
}

// Inserts are as fast as the gather instructions, and exist for every element size.
Reg VectorBuilder::GatherElements(std::span<const std::optional<Address>> lanes, int element_size) {
  const Id insert = SelectBySize(element_size, kIdVpinsrb, kIdVpinsrw, kIdVpinsrd, kIdVpinsrq);
  const int lanes_per_subvector = kSubvectorBytes / element_size;
  Reg result;
  for (int first = 0; first < std::ssize(lanes); first += lanes_per_subvector) {
    Reg subvector;
    for (int i = 0; i < lanes_per_subvector && first + i < std::ssize(lanes); ++i) {
      const std::optional<Address>& address = lanes[first + i];
      if (!address) continue;
      subvector = subvector ? EmitUnfoldable(insert, {subvector, 16},
                                             function_.MakeMemoryOperand(*address, element_size), Imm(i), 16)
                            : LoadSplat(*address, element_size);
    }
    if (subvector)
      result = first == 0 ? subvector
                          : InsertSubvector(result ? result : subvector, first / lanes_per_subvector, {subvector, 16});
  }
  return result;
}

void VectorBuilder::StoreBytes(const Address& address, Reg value, int size) {
  if (size < 4)
    return function_.EmitSideEffect(
        {GetElementExtract(size), {function_.MakeMemoryOperand(address, size), Operand(value, 16), Imm(0)}});
  function_.EmitSideEffect(
      {GetUnmaskedMove(size), {function_.MakeMemoryOperand(address, size), Operand(value, std::max(size, 16))}});
}

void VectorBuilder::StoreStreaming(const Address& address, Reg value) {
  function_.EmitSideEffect({kIdVmovntps, {function_.MakeMemoryOperand(address, bytes()), value}});
}

// Stores `count` lanes from lane `first`. `address` is that of lane 0.
void VectorBuilder::StoreLanes(const Address& address, Reg value, int element_size, int first, int count) {
  const int begin = first * element_size;
  const int end = (first + count) * element_size;
  if (first == 0 && std::has_single_bit(static_cast<unsigned>(end))) return StoreBytes(address, value, end);
  if (is_avx512_) {
    const auto width = static_cast<int>(std::max(16U, std::bit_ceil(static_cast<unsigned>(end))));
    const Reg mask = GetMaskRegister(Vec::Constant(Type::kPred, MaskFirstLanes(count) << first), element_size);
    return function_.EmitSideEffect({.op = GetMaskedMove(element_size),
                                     .sources = {function_.MakeMemoryOperand(address, width), Operand(value, width)},
                                     .mask = mask});
  }
  // AVX2's masked store is very slow on some cores, so write aligned parts of the register.
  for (int byte = begin; byte < end;) {
    const int size = std::min(static_cast<int>(std::bit_floor(static_cast<unsigned>(end - byte))),
                              1 << std::countr_zero(byte | 16U));
    const Reg subvector = ExtractSubvector(value, byte / 16);
    if (byte % 16 == 0) {
      StoreBytes(address + byte, subvector, size);
    } else {
      function_.EmitSideEffect(
          {GetElementExtract(size),
           {function_.MakeMemoryOperand(address + byte, size), Operand(subvector, 16), Imm(byte % 16 / size)}});
    }
    byte += size;
  }
}

void VectorBuilder::ScatterElements(std::span<const std::optional<Address>> lanes, Reg value, int element_size) {
  const int lanes_per_subvector = kSubvectorBytes / element_size;
  for (int lane = 0; lane < std::ssize(lanes); ++lane) {
    const std::optional<Address>& address = lanes[lane];
    if (!address) continue;
    const Operand subvector(ExtractSubvector(value, lane / lanes_per_subvector), 16);
    function_.EmitSideEffect(
        {GetElementExtract(element_size),
         {function_.MakeMemoryOperand(*address, element_size), subvector, Imm(lane % lanes_per_subvector)}});
  }
}

void VectorBuilder::PrefetchLine(const Address& address) {
  function_.EmitSideEffect({kIdPrefetcht0, {function_.MakeMemoryOperand(address, 0)}});
}

void VectorBuilder::FenceStreamingStores() { function_.EmitSideEffect({kIdSfence}); }

}  // namespace shapejit::codegen::x86
