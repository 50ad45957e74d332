#include "codegen/x86/machine/machine_function.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/kernel/affine.h"
#include "codegen/x86/machine/instruction_ids.h"

namespace shapejit::codegen::x86 {
namespace {

bool FitsImmediate(std::int64_t value) { return std::in_range<std::int32_t>(value); }

bool AreEquivalent(const Instruction& a, const Instruction& b) {
  return a.op == b.op && a.sources == b.sources && a.register_class == b.register_class && a.size == b.size &&
         a.is_zero_masked == b.is_zero_masked && a.mask == b.mask && a.tied_source == b.tied_source;
}

std::size_t HashInstruction(const Instruction& instruction) {
  std::uint64_t hash =
      instruction.op + (instruction.mask.id * 0x10000ULL) + (instruction.tied_source.id * 0x100000000ULL);
  for (const Operand& source : instruction.sources) {
    hash = (hash + source.reg.id + (source.index.id * 0x100000ULL) + (source.value * 0x10000000001ULL)) *
           0x9E3779B97F4A7C15;
    hash ^= hash >> 29U;
  }
  return hash;
}

}  // namespace

MachineFunction::MachineFunction(Isa isa) : isa_(isa), regions_(1), open_regions_{{0, 0}}, cse_table_(1024, -1) {
  instructions_.reserve(512);
  values_.reserve(512);
}

Reg MachineFunction::CreateValue(RegisterClass register_class, int depth) {
  const auto id = static_cast<std::int32_t>(values_.size());
  values_.push_back({register_class, depth, open_regions_[depth].id, -1, 0, id});
  return {id};
}

int MachineFunction::AppendInstruction(const Instruction& instruction, int depth) {
  const auto index = static_cast<int>(instructions_.size());
  instructions_.push_back(instruction);
  regions_[open_regions_[depth].id].push_back(index);
  return index;
}

std::int32_t& MachineFunction::FindCseEntry(const Instruction& instruction) {
  for (std::size_t probe = HashInstruction(instruction);; ++probe) {
    std::int32_t& entry = cse_table_[probe & (cse_table_.size() - 1)];
    if (entry < 0 || AreEquivalent(instructions_[entry], instruction)) return entry;
  }
}

Reg MachineFunction::EmitPure(Instruction instruction) {
  // Keep the table at most half full, so that probe sequences are short.
  if (cse_entry_count_ * 2 > cse_table_.size()) {
    for (const std::int32_t old : std::exchange(cse_table_, std::vector<std::int32_t>(cse_table_.size() * 4, -1))) {
      if (old >= 0) FindCseEntry(instructions_[old]) = old;
    }
  }
  std::int32_t& entry = FindCseEntry(instruction);
  if (entry >= 0) {
    const Reg existing = instructions_[entry].result;
    const ValueInfo& info = values_[existing.id];
    // The existing result dominates this point only if its region is still open.
    if (info.depth <= GetDepth() && open_regions_[info.depth].id == info.region) return existing;
  } else {
    ++cse_entry_count_;
  }
  int depth = open_regions_.back().min_hoist_depth;
  instruction.ForEachInput([&](Reg input) { depth = std::max(depth, values_[input.id].depth); });
  instruction.result = CreateValue(instruction.register_class, depth);
  entry = values_.back().definition = AppendInstruction(instruction, depth);
  return instruction.result;
}

Reg MachineFunction::EmitPinned(Instruction instruction) {
  instruction.result = CreateValue(instruction.register_class, GetDepth());
  AppendInstruction(instruction, GetDepth());
  return instruction.result;
}

void MachineFunction::EmitSideEffect(Instruction instruction) { AppendInstruction(instruction, GetDepth()); }

const Instruction* MachineFunction::GetDefiningInstruction(Reg value) const {
  return values_[value.id].definition < 0 ? nullptr : &instructions_[values_[value.id].definition];
}

const Operand* MachineFunction::GetLoadOperand(Reg value) const {
  const Instruction* definition = GetDefiningInstruction(value);
  const bool is_move = definition != nullptr &&
                       (definition->op == kIdVmovups || definition->op == kIdVmovq || definition->op == kIdVmovd);
  return is_move && !definition->mask && definition->sources[0].kind == Operand::Kind::kMemory
             ? definition->sources.data()
             : nullptr;
}

Reg MachineFunction::EmitInteger(std::int64_t value) {
  return EmitPure({kConstant, {Operand::Immediate(value)}, RegisterClass::kGeneral});
}

Reg MachineFunction::EmitPoolConstant(RegisterClass register_class, std::span<const std::byte> bytes) {
  const auto [entry, is_new] =
      pool_offsets_.try_emplace(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  if (is_new) {
    pool_.resize(RoundUp(std::ssize(pool_), std::ssize(bytes)));
    entry->second = static_cast<std::int32_t>(pool_.size());
    pool_ += entry->first;
  }
  return EmitPure({kConstant, {Operand::Immediate(entry->second)}, register_class});
}

Reg MachineFunction::LoadArgument(KernelArgument argument) {
  return EmitPure({kIdMov, {Operand(Address() + (8L * argument), 8)}, RegisterClass::kGeneral});
}

Address MachineFunction::AllocateStack(int bytes) {
  const Address address = Address() + frame_used_;
  frame_used_ += static_cast<int>(RoundUp(bytes, kStackAlignment));
  frame_bytes_ = std::max(frame_bytes_, frame_used_);
  return address;
}

Reg MachineFunction::EmitCopy(Reg value) { return EmitPinned({kMove, {value}, GetRegisterClass(value)}); }

Reg MachineFunction::CreateVariable(Reg initial) { return EmitCopy(initial); }

Reg MachineFunction::ReadVariable(Reg variable) {
  const Reg value = CreateValue(GetRegisterClass(variable), GetDepth());
  values_[value.id].variable = variable.id;
  return value;
}

void MachineFunction::AssignVariable(Reg variable, Reg value) {
  if (values_[value.id].variable == variable.id) return;
  AppendInstruction({.op = kMove, .sources = {value}, .register_class = GetRegisterClass(variable), .result = variable},
                    GetDepth());
}

// `control` is appended last, so that instructions hoisted out of `body` precede it. Nothing is hoisted past a barrier.
void MachineFunction::EmitRegion(Instruction control, bool is_barrier, const std::function<void(Instruction&)>& body) {
  control.body = static_cast<std::int32_t>(regions_.size());
  regions_.emplace_back();
  open_regions_.push_back({control.body, is_barrier ? GetDepth() + 1 : open_regions_.back().min_hoist_depth});
  body(control);
  open_regions_.pop_back();
  AppendInstruction(control, GetDepth());
}

void MachineFunction::EmitBlock(const Body& body) {
  const int frame_used = frame_used_;
  EmitRegion({kBlock}, /*is_barrier=*/true, [&](Instruction&) { body(); });
  frame_used_ = frame_used;
}

void MachineFunction::EmitLoop(Operand first, Operand end, std::int64_t step, const std::function<void(Reg)>& body) {
  EmitRegion({kLoop, {first, end, MakeIntegerOperand(step)}, RegisterClass::kGeneral}, /*is_barrier=*/false,
             [&](Instruction& loop) {
               loop.result = CreateValue(RegisterClass::kGeneral, GetDepth());
               body(loop.result);
             });
}

void MachineFunction::EmitIfBelow(Reg value, std::int64_t limit, const Body& body, const Body& otherwise) {
  const Operand bound = MakeIntegerOperand(limit);
  EmitRegion({kIfBelow, {value, bound}}, /*is_barrier=*/true, [&](Instruction&) { body(); });
  if (otherwise) EmitRegion({kUnlessBelow, {value, bound}}, /*is_barrier=*/true, [&](Instruction&) { otherwise(); });
}

// A core's scheduler holds a limited number of instructions. If unrolled iterations follow each other, it fills with
// the dependency chain of one, and the next, which is independent, cannot start. Interleaving puts independent
// instructions next to each other.
//
// Each instruction gets a rank: one more than the highest rank among its inputs and the preceding instruction of its
// iteration. A stable sort by rank then keeps each iteration in order, and every definition before its uses:
//
//   before  load a (1), mul a (2), store a (3), load b (1), mul b (2), store b (3)
//   after   load a, load b, mul a, mul b, store a, store b
//
// Memory accesses of different iterations are reordered, so they must be independent.
void MachineFunction::InterleaveIterations(std::size_t count, const std::function<void(std::size_t)>& emit_iteration,
                                           bool has_low_pressure) {
  const std::size_t group_size = isa_ == Isa::kAvx512 || has_low_pressure ? 4 : 2;  // More would spill.
  for (std::size_t first = 0; first < count; first += group_size) {
    std::vector<std::size_t> starts;
    for (std::size_t index = first; index < std::min(count, first + group_size); ++index) {
      starts.push_back(regions_[open_regions_.back().id].size());
      emit_iteration(index);
    }
    if (starts.size() > 1) SortByRank(starts);
  }
}

// `starts` holds the position of each iteration's first instruction in the current region. Iterations that contain a
// region are left in order.
void MachineFunction::SortByRank(std::span<const std::size_t> starts) {
  const std::span<std::int32_t> order = std::span(regions_[open_regions_.back().id]).subspan(starts[0]);
  if (order.empty() || std::ranges::any_of(order, [&](std::int32_t index) { return instructions_[index].body >= 0; }))
    return;
  std::vector<std::pair<std::int32_t, std::int32_t>> ranks;
  std::int32_t rank = 0;
  for (const std::int32_t index : order) {
    if (std::ranges::contains(starts, starts[0] + ranks.size())) rank = 0;
    const Instruction& instruction = instructions_[index];
    ++rank;
    instruction.ForEachInput([&](Reg input) { rank = std::max(rank, values_[input.id].rank + 1); });
    if (instruction.result) values_[instruction.result.id].rank = rank;
    ranks.emplace_back(rank, index);
  }
  std::ranges::stable_sort(ranks, {}, &std::pair<std::int32_t, std::int32_t>::first);
  for (std::size_t i = 0; i < order.size(); ++i) {
    order[i] = ranks[i].second;
    if (const Reg result = instructions_[order[i]].result) values_[result.id].rank = 0;
  }
}

Operand MachineFunction::MakeIntegerOperand(std::int64_t value) {
  return FitsImmediate(value) ? Operand::Immediate(value) : EmitInteger(value);
}

Operand MachineFunction::MakeMemoryOperand(const Address& address, int size) {
  if (FitsImmediate(address.displacement)) return {address, size};
  const Reg base = EmitSum({address.base, EmitInteger(address.displacement)});
  return {{base, address.index, address.shift}, size};
}

Reg MachineFunction::EmitSum(const Address& address) {
  if (!address.base && !address.index) return EmitInteger(address.displacement);
  if (!address.base) return EmitSum({EmitMultiply(address.index, 1 << address.shift), {}, 0, address.displacement});
  if (!address.index && address.displacement == 0) return address.base;
  return EmitPure({kIdLea, {MakeMemoryOperand(address, 0)}, RegisterClass::kGeneral});
}

Reg MachineFunction::EmitMultiply(Reg value, std::int64_t factor) {
  if (factor == 1) return value;
  if (!FitsImmediate(factor)) return EmitScalarOp(kIdImul, value, EmitInteger(factor));
  return EmitPure({kIdImul, {value, Operand::Immediate(factor)}, RegisterClass::kGeneral});
}

Reg MachineFunction::EmitScalarOp(std::uint32_t op, Reg a, Operand b) {
  return EmitPure({.op = op, .sources = {b}, .register_class = RegisterClass::kGeneral, .tied_source = a});
}

Reg MachineFunction::EmitBelowMask(Reg value, std::int64_t limit) {
  return EmitPure({kBelow, {value, MakeIntegerOperand(limit)}, RegisterClass::kGeneral});
}

std::vector<bool> MachineFunction::FindLiveInstructions() const {
  std::vector<bool> live(instructions_.size());
  std::vector<bool> needed(values_.size());
  // One backward pass suffices except for variables, whose assignments may follow their reads.
  for (bool changed = true; changed;) {
    changed = false;
    for (auto index = std::ssize(instructions_) - 1; index >= 0; --index) {
      const Instruction& instruction = instructions_[index];
      if (live[index] || (instruction.result && instruction.body < 0 && !needed[instruction.result.id])) continue;
      live[index] = true;
      instruction.ForEachInput([&](Reg input) {
        const std::int32_t variable = values_[input.id].variable;
        changed = changed || (variable != input.id && !needed[variable]);
        needed[variable] = true;
      });
    }
  }
  return live;
}

void MachineFunction::FlattenRegion(int region, const std::vector<bool>& live, std::vector<Instruction>& flat) const {
  const auto resolve = [&](Reg& reg) {
    if (reg) reg.id = values_[reg.id].variable;
  };
  for (const std::int32_t index : regions_[region]) {
    if (!live[index]) continue;
    if (instructions_[index].op == kBlock) {
      FlattenRegion(instructions_[index].body, live, flat);
      continue;
    }
    Instruction& instruction = flat.emplace_back(instructions_[index]);
    resolve(instruction.mask);
    resolve(instruction.tied_source);
    for (Operand& source : instruction.sources) {
      resolve(source.reg);
      resolve(source.index);
    }
    if (instruction.body < 0) continue;
    const std::size_t opening = flat.size() - 1;
    FlattenRegion(instruction.body, live, flat);
    if (flat.size() == opening + 1) {
      flat.pop_back();
      continue;
    }
    // The kEnd of a loop reads its counter, bound and step.
    Instruction end{.op = kEnd, .body = static_cast<std::int32_t>(opening)};
    if (flat[opening].op == kLoop)
      end.sources = {flat[opening].result, flat[opening].sources[1], flat[opening].sources[2]};
    flat[opening].body = static_cast<std::int32_t>(flat.size());
    flat.push_back(end);
  }
}

std::vector<Instruction> MachineFunction::FlattenRegions() const {
  std::vector<Instruction> flat;
  flat.reserve(instructions_.size() + 16);
  FlattenRegion(0, FindLiveInstructions(), flat);
  return flat;
}

}  // namespace shapejit::codegen::x86
