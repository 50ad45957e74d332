#include "reference/interpreter.h"

#include <fmt/core.h>

#include <array>

#include "reference/batch_norm.h"
#include "reference/data_movement.h"
#include "reference/elementwise.h"
#include "reference/noise.h"
#include "reference/reductions.h"
#include "shapejit/error.h"
#include "support/interrupt.h"

namespace shapejit::reference {
namespace {

using enum ir::Opcode;

Literal EvaluateElementwise(const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  Literal result = MakeRowMajorZeros(op.shape);
  const Type type = operands.back().shape().type();
  const bool noisy = noise.enabled() && IsApproximate(op);
  std::array<Scalar, 3> x;
  for (std::int64_t i = 0, count = op.shape.ElementCount(); i < count; ++i) {
    PollInterrupt(i);
    // The bounds of a clamp may be scalars.
    for (std::size_t k = 0; k < operands.size(); ++k) x[k] = Read(operands[k], operands[k].shape().rank() == 0 ? 0 : i);
    if (noisy) {
      Write(result, i, {.real = noise.PerturbResult(ApplyWide(op, type, x[0], x[1], x[2]).real, type)});
    } else {
      Write(result, i, ApplyRounded(op, type, x[0], x[1], x[2]));
    }
  }
  return result;
}

Literal Iota(const ir::Instruction& op) {
  Literal result = MakeRowMajorZeros(op.shape);
  ForEachIndex(op.shape.dims(), [&](const Dims& index, std::int64_t offset) {
    Write(result, offset, Convert({.bits = static_cast<std::uint64_t>(index[op.index])}, Type::kS64, op.shape.type()));
  });
  return result;
}

Arrays EvaluateComputation(const ir::Module& module, const ir::Computation& computation, const Arrays& arguments,
                           Noise& noise);

Arrays EvaluateInstruction(const ir::Module& module, const ir::Computation& computation, const ir::Instruction& op,
                           const Arrays& x, Noise& noise) {
  const auto get_operand_shape = [&] { return computation.instructions[op.operands[0]].shape; };
  switch (op.opcode) {
    case kConstant:
      return {op.literal};
    case kIota:
      return {Iota(op)};
    case kBitcast:
      return {Bitcast(op, get_operand_shape(), x[0])};
    case kBitcastConvert:
    case kReshape:
      return {Reinterpret(x[0], Shape(op.shape.type(), op.shape.dims()))};
    case kBroadcast:
      return {Broadcast(op, x[0])};
    case kConcatenate:
      return {Concatenate(op, x)};
    case kDynamicSlice:
      return {DynamicSlice(op, x)};
    case kDynamicUpdateSlice:
      return {DynamicUpdateSlice(x)};
    case kGather:
      return {Gather(op, x[0], x[1])};
    case kPad:
      return {Pad(op, x[0], x[1])};
    case kReverse:
      return {Reverse(op, x[0])};
    case kSelect:
      return {Select(x[0], x[1], x[2])};
    case kSlice:
      return {Slice(op, x[0])};
    case kTranspose:
      return {Transpose(op, x[0])};
    case kBatchNormGrad:
      return BatchNormGrad(op, x, noise);
    case kBatchNormInference:
      return BatchNormInference(op, x, noise);
    case kBatchNormTraining:
      return BatchNormTraining(op, x, noise);
    case kReduce:
      return Reduce(module, op, x, noise);
    case kReduceWindow:
      return ReduceWindow(module, op, x, noise);
    case kScan:
      return Scan(module, op, x, noise);
    case kSelectAndScatter:
      return {SelectAndScatter(module, op, x, noise)};
    case kCall:
    case kFusion:
      return EvaluateComputation(module, module.computations[op.callees[0]], x, noise);
    case kGetTupleElement:
      return GetTupleElement(get_operand_shape(), x, op.index);
    case kCopy:
    case kOptBarrier:
    case kTuple:
      return x;
    default:
      return {EvaluateElementwise(op, x, noise)};
  }
}

Arrays EvaluateComputation(const ir::Module& module, const ir::Computation& computation, const Arrays& arguments,
                           Noise& noise) {
  const std::vector<ir::Instruction>& instructions = computation.instructions;
  std::vector<Arrays> values(instructions.size());
  auto next_argument = arguments.begin();
  for (const int parameter : computation.parameters) {
    const auto count = std::ssize(instructions[parameter].shape.Leaves());
    values[parameter].assign(next_argument, next_argument + count);
    next_argument += count;
  }

  std::vector<int> remaining_use_counts(instructions.size());
  ++remaining_use_counts[computation.root];
  for (const ir::Instruction& op : instructions) {
    for (const int operand : op.operands) ++remaining_use_counts[operand];
  }

  for (std::size_t i = 0; i < instructions.size(); ++i) {
    if (instructions[i].opcode == kParameter) continue;
    Arrays operands;
    for (const int operand : instructions[i].operands) {
      operands.append_range(values[operand]);
      if (--remaining_use_counts[operand] == 0) values[operand].clear();
    }
    values[i] = EvaluateInstruction(module, computation, instructions[i], operands, noise);
  }
  return values[computation.root];
}

}  // namespace

std::vector<Literal> ArrangeInputs(const std::vector<Shape>& parameters, const std::vector<Literal>& inputs) {
  if (inputs.size() != parameters.size()) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the module takes {} inputs, but got {}", parameters.size(), inputs.size()));
  }
  std::vector<Literal> arranged;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].shape().EqualIgnoringLayout(parameters[i])) {
      throw Error(ErrorCode::kInvalidArgument, fmt::format("parameter {} is {}, but the input is {}", i,
                                                           parameters[i].ToString(), inputs[i].shape().ToString()));
    }
    arranged.push_back(ConvertToLayout(parameters[i], inputs[i]));
  }
  return arranged;
}

std::vector<Literal> Evaluate(const ir::Module& module, const std::vector<Literal>& inputs, std::uint64_t noise_seed) {
  Arrays arguments;
  for (const Literal& input : inputs) arguments.push_back(ConvertToRowMajor(input));
  Noise noise(noise_seed);
  Arrays results = EvaluateComputation(module, module.computations[module.entry], arguments, noise);
  const std::vector<Shape> shapes = module.result_shape.Leaves();
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = ConvertToLayout(shapes[i], results[i]);
  return results;
}

}  // namespace shapejit::reference
