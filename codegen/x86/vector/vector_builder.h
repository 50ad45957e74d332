#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "codegen/kernel/graph.h"
#include "codegen/x86/machine/machine_function.h"

namespace shapejit::codegen::x86 {

// Most x86 shuffles move elements only within an aligned part of this size.
constexpr int kSubvectorBytes = 16;

constexpr int kMaxLanes = 64;    // The bytes of an AVX-512 register.
using LaneBits = std::uint64_t;  // Bit i stands for lane i.
constexpr LaneBits kAllLanes = ~LaneBits{0};
constexpr LaneBits MaskFirstLanes(std::int64_t count) {
  return count >= kMaxLanes ? kAllLanes : (LaneBits{1} << count) - 1;
}
constexpr bool HasLane(LaneBits lanes, int lane) { return ((lanes >> lane) & 1U) != 0; }

// One value for each lane, in one register. A type narrower than its stage's widest fills only the low part.
struct Vec {
  Type type = Type::kPred;
  Reg reg;                 // None for a constant.
  std::uint64_t bits = 0;  // A constant's element, or for a pred its LaneBits.
  int mask_size = 0;       // On AVX2 a pred is all ones or zeros, in elements of this size.

  static Vec Constant(Type type, std::uint64_t bits) { return {type, {}, bits}; }
  bool Is(std::uint64_t constant) const { return !reg && bits == constant; }
  Vec As(Type other) const { return {other, reg, bits}; }
};

// The element of a source vector that one lane of a shuffle selects. With source -1, the lane is undefined.
struct ShuffleIndex {
  std::int8_t source = -1;
  std::uint8_t element = 0;
};
using ShuffleMask = std::array<ShuffleIndex, kMaxLanes>;
constexpr ShuffleIndex MakeShuffleIndex(int source, std::int64_t element) {
  return {static_cast<std::int8_t>(source), static_cast<std::uint8_t>(element)};
}

// Instruction selection: emits operations on vectors as AVX2 or AVX-512 instructions.
class VectorBuilder {
 public:
  explicit VectorBuilder(MachineFunction& function) : function_(function), is_avx512_(function.isa() == Isa::kAvx512) {}

  MachineFunction& function() { return function_; }
  int bytes() const { return GetVectorBytes(function_.isa()); }
  bool has_fast_cross_subvector_shuffle() const { return is_avx512_; }
  int register_count() const { return GetVectorRegisterCount(function_.isa()); }

  // Arithmetic, for the ops and types that remain after legalization.
  Vec EmitNode(const Node& node, const Vec& a, const Vec& b, const Vec& c);
  Vec EmitOp(Opcode opcode, const Vec& a, const Vec& b = {});
  Vec EmitSelect(const Vec& condition, const Vec& if_true, const Vec& if_false);
  // The maximum or minimum of the floats `values`. It propagates NaN, with one comparison for every two values.
  Vec EmitMinMax(Opcode opcode, std::span<const Vec> values);

  // Returns the register of `value`, loading a constant from the pool.
  Reg GetRegister(const Vec& value);
  // Lanes beyond `elements` are zero.
  Vec EmitConstantVector(Type type, std::span<const std::int64_t> elements);
  Vec EmitBroadcast(Type type, Reg scalar);
  Reg ExtractFirstElement(const Vec& value);
  // Converts LaneBits in a general register to a pred.
  Vec EmitPredicate(Reg lane_bits, int element_size);

  // Shuffles.
  Reg EmitShuffle(std::span<const Reg> sources, int element_size, ShuffleMask shuffle_mask);
  Vec EmitShuffle(std::span<const Vec> sources, const ShuffleMask& shuffle_mask);
  // Alternates the elements of the low, or `high`, half of each subvector of `a` and `b`.
  Reg EmitUnpack(Reg a, Reg b, int element_size, bool high);

  // Memory. None of these accesses a byte outside the given size or lanes. Sizes are in bytes.
  Reg LoadBytes(const Address& address, int size, bool is_pinned = false);
  Reg LoadSplat(const Address& address, int element_size);
  Reg LoadLanes(const Address& address, int element_size, LaneBits lanes);
  // Returns nullopt if the ISA has no masked load for `element_size`.
  std::optional<Reg> LoadMasked(const Address& address, int element_size, Reg lane_bits);
  // Loads one subvector from each address.
  Reg LoadSubvectors(std::span<const Address> subvectors);
  Reg GatherElements(std::span<const std::optional<Address>> lanes, int element_size);
  void StoreBytes(const Address& address, Reg value, int size);
  void StoreStreaming(const Address& address, Reg value);
  void StoreLanes(const Address& address, Reg value, int element_size, int first, int count);
  void ScatterElements(std::span<const std::optional<Address>> lanes, Reg value, int element_size);
  void PrefetchLine(const Address& address);
  void FenceStreamingStores();

 private:
  static constexpr std::uint8_t kZeroByte = 0x80;  // In the control of a byte shuffle.
  Reg EmitInstruction(std::uint32_t op, Operand a, Operand b = {}, Operand c = {}, int size = 0);
  // For an instruction whose last register operand cannot be a memory operand.
  Reg EmitUnfoldable(std::uint32_t op, Operand a, Operand b = {}, Operand c = {}, int size = 0);
  Reg EmitConstantBytes(const std::array<std::uint8_t, 64>& contents);
  Reg GetMaskRegister(const Vec& pred, int element_size);
  Vec EmitNot(const Vec& pred);
  Vec EmitLogicOp(Opcode opcode, const Vec& a, const Vec& b);
  Vec EmitCompare(Direction direction, const Vec& a, const Vec& b);
  Vec CompareFloats(int predicate, const Vec& a, const Vec& b, Reg write_mask = {});
  Vec EmitConvert(Type to, const Vec& a);
  Reg ResizeElements(Reg value, int from_size, int to_size, bool is_signed);
  Vec EmitFma(const Vec& a, const Vec& b, const Vec& c);
  Vec EmitFloatOp(Opcode opcode, const Vec& a, const Vec& b);
  std::optional<Reg> WidenToHighWords(Reg words);
  Vec EmitShift(Opcode opcode, const Vec& a, const Vec& count);
  Reg EmitBlend(Reg a, Reg b, int element_size, LaneBits from_b);
  std::optional<Reg> MatchFastPermute(Reg source, const ShuffleMask& dwords);
  std::optional<Reg> MatchFastShuffle(std::span<const Reg> sources, ShuffleMask dwords);
  Reg EmitPermute(Reg source, int element_size, const ShuffleMask& shuffle_mask);
  Reg ShuffleUnits(std::span<const Reg> sources, int unit, const ShuffleMask& shuffle_mask);
  Reg ShuffleBytes(std::span<const Reg> sources, const ShuffleMask& shuffle_mask);
  std::optional<Reg> ShuffleBytesThenDwords(Reg source, const ShuffleMask& shuffle_mask);
  Reg ExtractSubvector(Reg value, int index);
  Reg InsertSubvector(Reg value, int index, Operand subvector);

  MachineFunction& function_;
  bool is_avx512_;
};

}  // namespace shapejit::codegen::x86
