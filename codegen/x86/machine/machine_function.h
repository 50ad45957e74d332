#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/x86/kernel_abi.h"
#include "codegen/x86/schedule.h"

namespace shapejit::codegen::x86 {

enum class RegisterClass : std::uint8_t { kGeneral, kVector, kMask };

// The size of the widest register, so that any stack slot can be accessed with aligned moves.
constexpr int kStackAlignment = 64;

// A value in a virtual register.
struct Reg {
  std::int32_t id = -1;
  explicit operator bool() const { return id >= 0; }
  bool operator==(const Reg&) const = default;
};

// base + index * 2^shift + displacement. With no base, it is relative to the stack frame.
struct Address {
  Reg base;
  Reg index;
  std::uint8_t shift = 0;
  std::int64_t displacement = 0;

  Address operator+(std::int64_t bytes) const { return {base, index, shift, displacement + bytes}; }
};

struct Operand {
  enum class Kind : std::uint8_t { kNone, kRegister, kImmediate, kMemory };

  Operand() = default;
  // `size` is in bytes. 0 is the full register.
  // NOLINTNEXTLINE(google-explicit-constructor): instructions read better with bare registers.
  Operand(Reg reg, int size = 0) : kind(Kind::kRegister), size(size), reg(reg) {}
  Operand(const Address& address, int size)
      : kind(Kind::kMemory),
        size(size),
        shift(address.shift),
        reg(address.base),
        index(address.index),
        value(address.displacement) {}
  static Operand Immediate(std::int64_t value) {
    Operand operand;
    operand.kind = Kind::kImmediate;
    operand.value = value;
    return operand;
  }
  bool operator==(const Operand&) const = default;

  Kind kind = Kind::kNone;
  std::uint8_t size = 0;
  std::uint8_t shift = 0;
  Reg reg;
  Reg index;
  std::int64_t value = 0;
};

// Pseudo-instructions, numbered above AsmJit's instruction ids.
enum Pseudo : std::uint32_t {
  kConstant = 0xff00,  // The immediate, or for a vector or mask the constant pool's bytes at that offset.
  kNop,
  kMove,
  kBelow,     // All ones if sources[0] < sources[1] as unsigned integers, else zero.
  kQuotient,  // Unsigned.
  kCall,      // Calls the function at address sources[0] with one or two vectors.
  kBlock,     // This and the next three enclose the region `body`.
  kLoop,      // A do-while loop. The result counts from sources[0] to below sources[1] in steps of sources[2].
  kIfBelow,
  kUnlessBelow,
  kEnd,  // Closes a region in the flattened function.
};

struct Instruction {
  std::uint32_t op = 0;  // AsmJit's id, or a Pseudo.
  std::array<Operand, 4> sources;
  RegisterClass register_class = RegisterClass::kVector;  // Of the result.
  std::uint8_t size = 0;                                  // Of the result, in bytes. 0: the full register.
  bool can_fold_load = false;                             // Whether the last register operand may be in memory instead.
  bool is_zero_masked = false;                            // Whether masked-off lanes become zero.
  Reg mask;                                               // AVX-512's write mask.
  Reg tied_source;  // Copied to the destination first, for an instruction that also reads its destination.
  Reg result;
  // The enclosed region, or -1. After flattening, a region's opening instruction and its kEnd hold each other's index.
  std::int32_t body = -1;

  // Returns the index of the source that may be a memory operand, or -1.
  int FindFoldableSource() const {
    int index = can_fold_load ? static_cast<int>(sources.size()) - 1 : -1;
    while (index >= 0 && sources[index].kind != Operand::Kind::kRegister) --index;
    return index;
  }

  template <typename Visit>
  void ForEachInput(Visit visit) const {
    for (const Reg reg : {mask, tied_source}) {
      if (reg) visit(reg);
    }
    for (const Operand& source : sources) {
      if (source.reg) visit(source.reg);
      if (source.index) visit(source.index);
    }
  }
};

// A function as a tree of regions (blocks, loops and conditionals) over virtual registers. It is optimized as it is
// built: equal pure instructions are merged, and each is hoisted to the outermost loop in which its inputs are
// available. Nothing is hoisted out of a block or a conditional.
class MachineFunction {
 public:
  explicit MachineFunction(Isa isa);

  // For an instruction whose result depends only on its operands. It may be merged, hoisted or removed.
  Reg EmitPure(Instruction instruction);
  // For an instruction that must not be merged or hoisted, such as a load of memory that the same block writes.
  Reg EmitPinned(Instruction instruction);
  // For an instruction without a result, such as a store.
  void EmitSideEffect(Instruction instruction);

  // Returns the pure instruction that defines `value`, or null.
  const Instruction* GetDefiningInstruction(Reg value) const;
  // Returns the memory operand if `value` is defined by a pure, unmasked vector load, or else null.
  const Operand* GetLoadOperand(Reg value) const;

  Reg EmitInteger(std::int64_t value);
  Reg EmitPoolConstant(RegisterClass register_class, std::span<const std::byte> bytes);
  Reg LoadArgument(KernelArgument argument);
  // Allocates `bytes` in the stack frame, aligned to kStackAlignment, until the enclosing block ends.
  Address AllocateStack(int bytes);

  // A variable is a register that can be reassigned. ReadVariable() returns an alias and not a copy, so its result must
  // not be used after the next AssignVariable().
  Reg CreateVariable(Reg initial);
  Reg ReadVariable(Reg variable);
  void AssignVariable(Reg variable, Reg value);
  Reg EmitCopy(Reg value);
  bool IsVariable(Reg value) const { return values_[value.id].variable != value.id; }

  using Body = std::function<void()>;
  // Limits hoisting, and the lifetime of stack allocations, to `body`.
  void EmitBlock(const Body& body);
  void EmitLoop(Operand first, Operand end, std::int64_t step, const std::function<void(Reg)>& body);
  // `body` runs if value < limit as unsigned integers.
  void EmitIfBelow(Reg value, std::int64_t limit, const Body& body, const Body& otherwise = {});

  // Calls `emit_iteration` with each index below `count`, and interleaves the instructions of a few of these unrolled
  // iterations at a time. `has_low_pressure` says that each keeps few values live, so that more can be interleaved.
  void InterleaveIterations(std::size_t count, const std::function<void(std::size_t)>& emit_iteration,
                            bool has_low_pressure = false);

  // Scalar arithmetic. A missing register counts as zero.
  Reg EmitSum(const Address& address);
  Reg EmitMultiply(Reg value, std::int64_t factor);
  Reg EmitScalarOp(std::uint32_t op, Reg a, Operand b);
  Reg EmitBelowMask(Reg value, std::int64_t limit);
  // Returns an immediate if `value` fits in 32 bits, or else a register.
  Operand MakeIntegerOperand(std::int64_t value);
  // Returns `address` as an operand of `size` bytes. A displacement beyond 32 bits is added to the base.
  Operand MakeMemoryOperand(const Address& address, int size);

  // Returns the live instructions in program order, with each alias replaced by its variable.
  std::vector<Instruction> FlattenRegions() const;

  Isa isa() const { return isa_; }
  std::size_t size() const { return instructions_.size(); }
  std::size_t value_count() const { return values_.size(); }
  RegisterClass GetRegisterClass(Reg reg) const { return values_[reg.id].register_class; }
  const std::string& pool() const { return pool_; }
  int frame_bytes() const { return frame_bytes_; }

 private:
  struct ValueInfo {
    RegisterClass register_class;
    std::int32_t depth;
    std::int32_t region;
    std::int32_t definition;  // The index of the pure instruction that defines it, or -1.
    std::int32_t rank;        // Nonzero only during SortByRank().
    std::int32_t variable;    // The variable that this value is an alias of, or else the value itself.
  };
  struct OpenRegion {
    std::int32_t id;
    std::int32_t min_hoist_depth;  // The depth below which nothing may be hoisted.
  };

  Reg CreateValue(RegisterClass register_class, int depth);
  int AppendInstruction(const Instruction& instruction, int depth);
  void EmitRegion(Instruction control, bool is_barrier, const std::function<void(Instruction&)>& body);
  void SortByRank(std::span<const std::size_t> starts);
  std::int32_t& FindCseEntry(const Instruction& instruction);
  int GetDepth() const { return static_cast<int>(open_regions_.size()) - 1; }
  std::vector<bool> FindLiveInstructions() const;
  void FlattenRegion(int region, const std::vector<bool>& live, std::vector<Instruction>& flat) const;

  Isa isa_;
  std::vector<Instruction> instructions_;
  std::vector<ValueInfo> values_;
  std::vector<std::vector<std::int32_t>> regions_;  // The instruction indices of each region, in order.
  std::vector<OpenRegion> open_regions_;            // By depth.
  std::vector<std::int32_t> cse_table_;             // An open-addressing hash table of pure instructions, by index.
  std::size_t cse_entry_count_ = 0;
  std::string pool_;
  std::unordered_map<std::string, std::int32_t> pool_offsets_;
  int frame_used_ = kStackAlignment;  // The arguments come first.
  int frame_bytes_ = kStackAlignment;
};

}  // namespace shapejit::codegen::x86
