#include "codegen/x86/machine/fold_loads.h"

namespace shapejit::codegen::x86 {

std::vector<Instruction> FoldLoads(const MachineFunction& function, std::vector<Instruction> instructions) {
  struct UseInfo {
    std::int32_t use_count = 0;
    std::int32_t definition_index = -1;
  };
  std::vector<UseInfo> use_infos(function.value_count());
  for (const Instruction& instruction : instructions)
    instruction.ForEachInput([&](Reg input) { ++use_infos[input.id].use_count; });

  std::int32_t block_start = 0;  // The last control instruction. A load is not moved across one.
  for (std::int32_t index = 0; index < std::ssize(instructions); ++index) {
    Instruction& user = instructions[index];
    if (user.body >= 0) block_start = index;
    if (user.result) use_infos[user.result.id].definition_index = index;
    const int source_index = user.FindFoldableSource();
    if (source_index < 0) continue;
    Operand& source = user.sources[source_index];
    const auto [use_count, definition_index] = use_infos[source.reg.id];
    const Operand* memory = function.GetLoadOperand(source.reg);
    if (memory == nullptr || use_count != 1 || definition_index < block_start) continue;
    if (memory->size != (source.size == 0 ? GetVectorBytes(function.isa()) : source.size)) continue;
    source = *memory;
    user.can_fold_load = false;
    instructions[definition_index] = {kNop};
  }
  return instructions;
}

}  // namespace shapejit::codegen::x86
