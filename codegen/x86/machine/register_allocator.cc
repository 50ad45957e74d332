// Linear-scan register allocation, without interval splitting.
//
// A value's live interval runs from its definition to its last use, and to the end of any loop that uses it and starts
// after its definition. Each register class is scanned in order of interval start. An interval takes a register whose
// previous interval has ended. If there is none, the overlapping interval with the lowest spill weight (uses per unit
// of length, with those in loops counting more) is spilled for all of its length. So is any value that is live across
// a call. With two registers:
//
//   a = load          a: register 0 at first
//   b = load          b: register 1
//   loop {
//     c = b + b       c: none is free and a has the lowest weight, so a is spilled and c takes register 0
//     store c         b stays live, for the next iteration
//   }
//   store a
#include "codegen/x86/machine/register_allocator.h"

#include <algorithm>
#include <bit>

namespace shapejit::codegen::x86 {
namespace {

// A use counts 2^3 times as much for each enclosing loop. The depth is capped so that the weight fits in 32 bits.
constexpr std::size_t kLog2LoopWeight = 3;
constexpr std::size_t kMaxWeightedDepth = 10;
// A spilled constant needs no store and no stack slot.
constexpr float kConstantWeightFactor = 0.5F;
// Added to each length, so that short intervals are ranked mostly by their uses.
constexpr std::int32_t kLengthBias = 16;

// An instruction reads before it writes, so its result can reuse the register of an input that it uses last.
constexpr std::int32_t GetReadTime(std::int32_t position) { return 2 * position; }
constexpr std::int32_t GetWriteTime(std::int32_t position) { return (2 * position) + 1; }

// Both ends are included.
struct LiveInterval {
  std::int32_t start = -1;
  std::int32_t end = -1;
  float use_weight = 0;
  bool is_constant = false;
  Reg hint;  // Taking this value's register saves a move.

  float GetSpillWeight() const {
    return use_weight * (is_constant ? kConstantWeightFactor : 1) / static_cast<float>(end - start + kLengthBias);
  }
};

// Returns a bit for each register of the class, except the temporaries.
std::uint32_t GetAllocatableRegisters(RegisterClass register_class, Isa isa) {
  switch (register_class) {
    case RegisterClass::kGeneral:
      return 0xf7eaU;  // Also excludes rsp.
    case RegisterClass::kVector:
      return isa == Isa::kAvx512 ? 0xfffffff8U : 0xfff8U;
    case RegisterClass::kMask:
      break;
  }
  return 0x7eU;
}

class LinearScanAllocator {
 public:
  LinearScanAllocator(const MachineFunction& function, std::span<const Instruction> instructions)
      : function_(function), instructions_(instructions), intervals_(function.value_count()) {
    allocation_.locations.resize(intervals_.size());
    allocation_.frame_bytes = function.frame_bytes();
  }

  Allocation AllocateAll() {
    ComputeLiveIntervals();
    for (const RegisterClass register_class : {RegisterClass::kGeneral, RegisterClass::kVector, RegisterClass::kMask})
      AllocateClass(register_class);
    AssignSpillSlots();
    return std::move(allocation_);
  }

 private:
  void ComputeLiveIntervals() {
    std::vector<std::int32_t> open_loops;  // The positions of their kLoop instructions, outermost first.
    for (std::int32_t position = 0; position < std::ssize(instructions_); ++position) {
      const Instruction& instruction = instructions_[position];
      const auto use_weight =
          static_cast<float>(1U << (kLog2LoopWeight * std::min(open_loops.size(), kMaxWeightedDepth)));
      const auto record_use = [&](Reg reg, std::int32_t time) {
        LiveInterval& interval = intervals_[reg.id];
        interval.use_weight += use_weight;
        // A value that is defined before a loop is used again by its next iteration.
        const auto enclosing_loop =
            std::ranges::find_if(open_loops, [&](std::int32_t loop) { return GetReadTime(loop) > interval.start; });
        interval.end =
            std::max(interval.end,
                     enclosing_loop == open_loops.end() ? time : GetWriteTime(instructions_[*enclosing_loop].body));
      };
      // The tied source is copied to the destination first, so no other operand may be in that register.
      instruction.ForEachInput([&](Reg input) {
        const bool outlives_copy = instruction.tied_source && input != instruction.tied_source;
        record_use(input, outlives_copy ? GetWriteTime(position) : GetReadTime(position));
      });
      if (instruction.tied_source &&
          std::ranges::contains(instruction.sources, instruction.tied_source, &Operand::reg)) {
        record_use(instruction.tied_source, GetWriteTime(position));
      }
      if (instruction.result) {
        LiveInterval& interval = intervals_[instruction.result.id];
        if (interval.start < 0) {
          interval = {.start = GetWriteTime(position),
                      .end = GetWriteTime(position),
                      .is_constant = instruction.op == kConstant,
                      .hint = instruction.op == kMove ? instruction.sources[0].reg : instruction.tied_source};
          values_by_start_.push_back(instruction.result);
        }
        record_use(instruction.result, GetWriteTime(position));
      }
      if (instruction.op == kCall) call_times_.push_back(GetReadTime(position));
      if (instruction.op == kLoop) open_loops.push_back(position);
      if (instruction.op == kEnd && instructions_[instruction.body].op == kLoop) open_loops.pop_back();
    }
  }

  // The System V ABI preserves no vector or mask register across a call. General registers are treated the same.
  bool CrossesCall(const LiveInterval& interval) const {
    const auto call = std::ranges::upper_bound(call_times_, interval.start);
    return call != call_times_.end() && *call < interval.end;
  }

  void SpillValue(Reg reg) {
    const LiveInterval& interval = intervals_[reg.id];
    allocation_.locations[reg.id] =
        interval.is_constant
            ? ValueLocation{ValueLocation::Kind::kConstant, instructions_[interval.start / 2].sources[0].value}
            : ValueLocation{ValueLocation::Kind::kFrame};
  }

  void AllocateClass(RegisterClass register_class) {
    std::uint32_t free_registers = GetAllocatableRegisters(register_class, function_.isa());
    std::vector<Reg> active;
    std::vector<ValueLocation>& locations = allocation_.locations;
    for (const Reg reg : values_by_start_) {
      if (function_.GetRegisterClass(reg) != register_class) continue;
      const LiveInterval& interval = intervals_[reg.id];
      if (CrossesCall(interval)) {
        SpillValue(reg);
        continue;
      }
      std::erase_if(active, [&](Reg other) {
        const bool has_expired = intervals_[other.id].end < interval.start;
        if (has_expired) free_registers |= 1U << locations[other.id].index;
        return has_expired;
      });
      if (free_registers == 0) {
        const auto victim =
            std::ranges::min_element(active, {}, [&](Reg other) { return intervals_[other.id].GetSpillWeight(); });
        if (intervals_[victim->id].GetSpillWeight() >= interval.GetSpillWeight()) {
          SpillValue(reg);
          continue;
        }
        free_registers = 1U << locations[victim->id].index;
        SpillValue(*victim);
        active.erase(victim);
      }
      const bool follows_hint = interval.hint && locations[interval.hint.id].kind == ValueLocation::Kind::kRegister &&
                                ((free_registers >> locations[interval.hint.id].index) & 1U) != 0;
      locations[reg.id].index = follows_hint ? locations[interval.hint.id].index : std::countr_zero(free_registers);
      free_registers &= ~(1U << locations[reg.id].index);
      active.push_back(reg);
    }
  }

  // Spilled values whose intervals are disjoint share a slot.
  void AssignSpillSlots() {
    std::vector<std::int32_t> slot_ends;
    for (const Reg reg : values_by_start_) {
      if (allocation_.locations[reg.id].kind != ValueLocation::Kind::kFrame) continue;
      const LiveInterval& interval = intervals_[reg.id];
      auto slot = std::ranges::find_if(slot_ends, [&](std::int32_t end) { return end + 1 < interval.start; });
      if (slot == slot_ends.end()) slot = slot_ends.insert(slot, 0);
      *slot = interval.end;
      allocation_.locations[reg.id].index = function_.frame_bytes() + (kStackAlignment * (slot - slot_ends.begin()));
    }
    allocation_.frame_bytes += kStackAlignment * static_cast<int>(slot_ends.size());
  }

  const MachineFunction& function_;
  std::span<const Instruction> instructions_;
  std::vector<LiveInterval> intervals_;
  std::vector<Reg> values_by_start_;
  std::vector<std::int32_t> call_times_;
  Allocation allocation_;
};

}  // namespace

Allocation AllocateRegisters(const MachineFunction& function, std::span<const Instruction> instructions) {
  return LinearScanAllocator(function, instructions).AllocateAll();
}

}  // namespace shapejit::codegen::x86
