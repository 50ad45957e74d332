#include "reference/agreement.h"

#include <algorithm>
#include <ranges>

#include "reference/elementwise.h"
#include "reference/interpreter.h"

namespace shapejit::reference {
namespace {

// One for each array of a flattened value or operand list.
using Agreements = std::vector<Agreement>;

Agreements PropagateThroughComputation(const ir::Module& module, int index, const Agreements& arguments);

// Each slot of a tuple reducer is as loose as the slots that it reads, at any distance, so this iterates to a fixed
// point. Reassociation passes accumulators as inputs too, so both arguments of a slot have one agreement.
Agreements PropagateThroughReducer(const ir::Module& module, int reducer, const Agreements& operands) {
  Agreements slots(operands.size() / 2);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    slots[i] = std::max({Agreement::kValues, operands[i], operands[slots.size() + i]});
  }
  for (Agreements previous; previous != slots;) {
    previous = slots;
    Agreements arguments = slots;
    arguments.append_range(slots);
    const Agreements results = PropagateThroughComputation(module, reducer, arguments);
    for (auto [slot, result] : std::views::zip(slots, results)) slot = std::max(slot, result);
  }
  return slots;
}

Agreements PropagateThroughInstruction(const ir::Module& module, const ir::Computation& computation,
                                       const ir::Instruction& op, const Agreements& operands) {
  switch (op.opcode) {
    case ir::Opcode::kCall:
    case ir::Opcode::kFusion:
      return PropagateThroughComputation(module, op.callees[0], operands);
    case ir::Opcode::kGetTupleElement:
      return GetTupleElement(computation.instructions[op.operands[0]].shape, operands, op.index);
    case ir::Opcode::kCopy:
    case ir::Opcode::kOptBarrier:
    case ir::Opcode::kTuple:
      return operands;
    case ir::Opcode::kReduce:
    case ir::Opcode::kReduceWindow:
      return PropagateThroughReducer(module, op.callees[0], operands);
    default:
      break;
  }
  // Every result of any other op may depend on all its operands and callees.
  Agreement loosest = ir::IsElementwise(op.opcode) || !op.callees.empty() ? Agreement::kValues : Agreement::kBits;
  if (IsApproximate(op)) loosest = Agreement::kRounding;
  for (const Agreement operand : operands) loosest = std::max(loosest, operand);
  for (const int callee : op.callees) {
    for (const Agreement result : PropagateThroughComputation(module, callee, {})) loosest = std::max(loosest, result);
  }
  Agreements results(op.shape.Leaves().size(), loosest);
  return results;
}

// Empty `arguments` stand for kBits in every parameter.
Agreements PropagateThroughComputation(const ir::Module& module, int index, const Agreements& arguments) {
  const ir::Computation& computation = module.computations[index];
  std::vector<Agreements> values(computation.instructions.size());
  for (std::size_t next = 0; const int parameter : computation.parameters) {
    values[parameter].resize(computation.instructions[parameter].shape.Leaves().size());
    for (Agreement& leaf : values[parameter]) leaf = arguments.empty() ? Agreement::kBits : arguments[next++];
  }
  for (const auto [id, op] : std::views::enumerate(computation.instructions)) {
    PollInterrupt();
    if (op.opcode == ir::Opcode::kParameter) continue;
    Agreements operands;
    for (const int operand : op.operands) operands.append_range(values[operand]);
    values[id] = PropagateThroughInstruction(module, computation, op, operands);
  }
  return values[computation.root];
}

}  // namespace

std::vector<Agreement> InferAgreements(const ir::Module& module) {
  return PropagateThroughComputation(module, module.entry, {});
}

}  // namespace shapejit::reference
