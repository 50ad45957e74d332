#include "reference/scalar_function.h"

#include <algorithm>
#include <span>

#include "reference/elementwise.h"
#include "reference/interpreter.h"

namespace shapejit::reference {

using enum ir::Opcode;

ScalarFunction::ScalarFunction(const ir::Module& module, int computation) : module_(module) {
  const ir::Computation& body = module.computations[computation];
  std::vector<Slots> arguments(body.parameters.size());
  for (Slots& argument : arguments) argument = {AddSlot()};
  results_ = Inline(body, arguments);
}

int ScalarFunction::AddSlot(const Scalar& value) {
  slots_.push_back(value);
  return static_cast<int>(slots_.size()) - 1;
}

ScalarFunction::Slots ScalarFunction::Inline(const ir::Computation& computation, const std::vector<Slots>& arguments) {
  std::vector<Slots> values;
  for (const ir::Instruction& op : computation.instructions) {
    std::vector<Slots> operands;
    Slots flat;
    for (const int operand : op.operands) {
      operands.push_back(values[operand]);
      flat.append_range(values[operand]);
    }
    switch (op.opcode) {
      case kParameter:
        values.push_back(arguments[op.index]);
        break;
      case kConstant:
        values.push_back({AddSlot(Read(op.literal, 0))});
        break;
      case kCall:
      case kFusion:
        values.push_back(Inline(module_.computations[op.callees[0]], operands));
        break;
      case kGetTupleElement:
        values.push_back(GetTupleElement(computation.instructions[op.operands[0]].shape, flat, op.index));
        break;
      default:
        if (!ir::IsElementwise(op.opcode)) {  // Tuples aside, moving scalars does nothing.
          values.push_back(flat);
          break;
        }
        flat.resize(3);
        values.push_back({AddSlot()});
        steps_.push_back({.op = &op,
                          .operand_type = computation.instructions[op.operands.back()].shape.type(),
                          .operands = {flat[0], flat[1], flat[2]},
                          .result = values.back()[0]});
        is_approximate_ |= IsApproximate(op);
    }
  }
  return values[computation.root];
}

bool ScalarFunction::IsFloatProduct(std::size_t i) const {
  const auto accumulator = static_cast<int>(i);
  const auto input = static_cast<int>(results_.size() + i);
  const auto reads = [](const Step& step, int slot) {
    return std::ranges::contains(std::span(step.operands).first(step.op->operands.size()), slot);
  };
  const auto product = std::ranges::find(steps_, results_[i], &Step::result);
  return product != steps_.end() && product->op->opcode == kMultiply && IsFloat(product->operand_type) &&
         reads(*product, accumulator) && reads(*product, input) && std::ranges::count(results_, results_[i]) == 1 &&
         !std::ranges::contains(results_, accumulator) && std::ranges::none_of(steps_, [&](const Step& step) {
           return &step != &*product && (reads(step, accumulator) || reads(step, results_[i]));
         });
}

bool ScalarFunction::IsMultipleOfArgument(std::size_t result, std::size_t argument) const {
  const auto product = std::ranges::find(steps_, results_[result], &Step::result);
  return product != steps_.end() && product->op->opcode == kMultiply && IsFloat(product->operand_type) &&
         std::ranges::count(std::span(product->operands).first(2), static_cast<int>(argument)) == 1;
}

void ScalarFunction::Call() {
  for (const Step& step : steps_) {
    const auto [a, b, c] = step.operands;
    slots_[step.result] = ApplyWide(*step.op, step.operand_type, slots_[a], slots_[b], slots_[c]);
  }
}

}  // namespace shapejit::reference
