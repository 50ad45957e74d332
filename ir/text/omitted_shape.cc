#include "ir/text/omitted_shape.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "support/error.h"

namespace shapejit::ir {
namespace {

// Without a shape, a broadcast's `dimensions` are the sizes of new leading dimensions.
void ExpandBroadcastSizes(const Shape& operand, Instruction& broadcast) {
  Dims dims = std::exchange(broadcast.dimensions, Dims(operand.rank()));
  std::iota(broadcast.dimensions.begin(), broadcast.dimensions.end(), std::ssize(dims));
  dims.append_range(operand.dims());
  broadcast.shape = Shape(operand.type(), std::move(dims));
}

}  // namespace

void CheckShapeMayBeOmitted(Opcode opcode) {
  static constexpr std::array kNeedShape = {Opcode::kBitcast, Opcode::kBitcastConvert, Opcode::kConstant,
                                            Opcode::kConvert, Opcode::kIota,           Opcode::kParameter,
                                            Opcode::kReshape};
  if (std::ranges::contains(kNeedShape, opcode)) {
    ThrowError("{0}: the result's shape cannot be inferred; write it before the opcode, as in f32[2,3] {0}(...)",
               NameOf(opcode));
  }
}

void InferOmittedShape(const ModuleBuilder& module_builder, Instruction& instruction) {
  const auto get_operand = [&](int i) -> const Shape& {
    return module_builder.open_instructions()[instruction.operands[i]].shape;
  };
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::kBroadcast && !instruction.operands.empty()) ExpandBroadcastSizes(get_operand(0), instruction);
  Shape& shape = instruction.shape = module_builder.InferResultShape(instruction);
  if (opcode == Opcode::kTranspose) {
    // The elements keep their order in memory.
    Dims layout = get_operand(0).minor_to_major();
    for (std::int64_t& d : layout) d = std::ranges::find(instruction.dimensions, d) - instruction.dimensions.begin();
    shape = Shape(shape.type(), shape.dims(), std::move(layout));
  } else if (IsElementwise(opcode) || opcode == Opcode::kReverse || opcode == Opcode::kDynamicUpdateSlice) {
    shape = get_operand(opcode == Opcode::kClamp || opcode == Opcode::kSelect ? 1 : 0).WithType(shape.type());
  }
}

}  // namespace shapejit::ir
