#include "ir/module_builder.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ir/dims.h"
#include "ir/limits.h"
#include "ir/scalar.h"
#include "ir/verify/shape_inference.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace shapejit::ir {
namespace {

using enum Opcode;

bool HasOnlyScalars(const Shape& shape) {
  return shape.rank() == 0 && std::ranges::all_of(shape.elements(), HasOnlyScalars);
}

bool IsAllowedInReducer(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const bool is_structure = opcode >= kCall;
  return HasOnlyScalars(instruction.shape) &&
         (IsElementwise(opcode) || is_structure || opcode == kConstant || opcode == kParameter ||
          opcode == kBroadcast || opcode == kCopy || opcode == kReshape);
}

// Whether an instruction computes the same function at every index, of its operands at that index or of scalars.
bool IsIndexIndependent(const Computation& computation, const Instruction& instruction) {
  const auto get_operand_dims = [&]() -> const Dims& {
    return computation.instructions[instruction.operands[0]].shape.dims();
  };
  switch (instruction.opcode) {
    case kConstant:
      return IsSplat(instruction.literal);
    case kBroadcast:
      if (get_operand_dims().empty()) return true;
      return std::ranges::is_sorted(instruction.dimensions) && get_operand_dims() == instruction.shape.dims();
    case kBitcastConvert:
    case kReshape:
      return get_operand_dims() == instruction.shape.dims();
    case kCopy:
    case kParameter:
      return true;
    default:
      return IsElementwise(instruction.opcode) || instruction.opcode >= kCall;
  }
}

std::vector<int> NumberParameters(const std::vector<Instruction>& instructions, std::string_view name) {
  std::vector<int> parameters(std::ranges::count(instructions, kParameter, &Instruction::opcode), -1);
  for (int i = 0; i < std::ssize(instructions); ++i) {
    const Instruction& parameter = instructions[i];
    if (parameter.opcode != kParameter || parameter.index >= std::ssize(parameters)) continue;
    int& slot = parameters[parameter.index];
    if (slot >= 0) {
      ThrowError("'{}' has two parameters with the number {}: '{}' and '{}'", name, parameter.index,
                 instructions[slot].name, parameter.name);
    }
    slot = i;
  }
  if (const auto missing = std::ranges::find(parameters, -1); missing != parameters.end()) {
    ThrowError("'{}' has no parameter {}; parameters are numbered from 0 without gaps", name,
               missing - parameters.begin());
  }
  return parameters;
}

void CheckInstructionCount(std::int64_t count) {
  if (count > kMaxInstructions) {
    ThrowError(ErrorCode::kResourceExhausted, "the module has more instructions than the limit of {}",
               kMaxInstructions);
  }
}

}  // namespace

int ModuleBuilder::AppendDeclared(Instruction&& instruction) {
  const Shape inferred = InferResultShape(instruction);
  if (!inferred.EqualIgnoringLayout(instruction.shape)) {
    ThrowError("{}: the result is {}, but '{}' is declared as {}", NameOf(instruction.opcode), inferred.ToString(),
               instruction.name, instruction.shape.ToString());
  }
  return AppendVerified(std::move(instruction));
}

int ModuleBuilder::AppendInferred(Instruction&& instruction) {
  instruction.shape = InferResultShape(instruction);
  return AppendVerified(std::move(instruction));
}

Shape ModuleBuilder::InferResultShape(const Instruction& instruction) const {
  PollInterrupt();
  try {
    if (instruction.opcode == kParameter) CheckAtLeast(instruction.index, 0, "the number");
    Shape shape = InferShape(OpView(module_, open_, instruction));
    if (instruction.opcode != kCall && instruction.opcode != kFusion) CheckScalarBodies(instruction);
    return shape;
  } catch (const Error& error) {
    ThrowError(error.code(), "{}: {}", NameOf(instruction.opcode), error.what());
  }
}

void ModuleBuilder::CheckScalarBodies(const Instruction& instruction) const {
  for (const int callee : instruction.callees) {
    const bool is_scan = instruction.opcode == kScan;
    const InstructionId id = is_scan ? summaries_[callee].first_index_dependent_op : summaries_[callee].first_array_op;
    if (id.computation < 0) continue;
    const Instruction& invalid_op = module_.computations[id.computation].instructions[id.instruction];
    ThrowError(ErrorCode::kUnsupported, "'{}' may only do elementwise work on {}, but it has '{}', a {} of shape {}",
               module_.computations[callee].name, is_scan ? "its parameters and on scalars" : "scalars",
               invalid_op.name, NameOf(invalid_op.opcode), invalid_op.shape.ToString());
  }
}

// Each element of a tuple counts, because inlining processes each one.
std::int64_t ModuleBuilder::CountExpandedInstructions(const Instruction& instruction) const {
  std::int64_t size = 1 + CountTupleElements(instruction.shape);
  for (const int callee : instruction.callees) size += summaries_[callee].expanded_size;
  return size;
}

void ModuleBuilder::BroadcastScalarOperands(Instruction& instruction) {
  for (int& operand : instruction.operands) {
    const Instruction& scalar = open_.instructions[operand];
    if (scalar.shape.rank() == instruction.shape.rank()) continue;
    operand = AppendVerified({.name = scalar.name + ".broadcast",
                              .opcode = kBroadcast,
                              .shape = Shape(scalar.shape.type(), instruction.shape.dims()),
                              .operands = {operand}});
  }
}

int ModuleBuilder::AppendVerified(Instruction&& instruction) {
  for (const int callee : instruction.callees) {
    if (summaries_[callee].call_depth >= kMaxCallDepth) {
      ThrowError(ErrorCode::kResourceExhausted, "calls nest deeper than the limit of {}", kMaxCallDepth);
    }
  }
  if (instruction.opcode == kSelect || instruction.opcode == kClamp) BroadcastScalarOperands(instruction);
  const std::int64_t expanded_size = open_expanded_size_ + CountExpandedInstructions(instruction);
  if (expanded_size > kMaxExpandedInstructions) {
    ThrowError(ErrorCode::kResourceExhausted,
               "with its calls inlined, the computation is past the limit of {} instructions",
               kMaxExpandedInstructions);
  }
  CheckInstructionCount(instruction_count_ + std::ssize(open_.instructions) + 1);
  open_expanded_size_ = expanded_size;
  if (open_.instructions.empty()) open_.instructions.reserve(4);  // Enough for most reducers.
  open_.instructions.push_back(std::move(instruction));
  return static_cast<int>(open_.instructions.size()) - 1;
}

void ModuleBuilder::OpenNestedComputation() {
  suspended_.emplace_back(std::exchange(open_, {}), std::exchange(open_expanded_size_, 0));
}

int ModuleBuilder::CloseComputation(std::string name, int root) {
  open_.parameters = NumberParameters(open_.instructions, name);
  open_.name = std::move(name);
  open_.root = root;
  open_expanded_size_ = 0;
  const int index = AddComputation(std::exchange(open_, {}));
  if (!suspended_.empty()) {
    std::tie(open_, open_expanded_size_) = std::move(suspended_.back());
    suspended_.pop_back();
  }
  return index;
}

int ModuleBuilder::AddComputation(Computation computation) {
  CheckInstructionCount(instruction_count_ + std::ssize(computation.instructions));
  instruction_count_ += std::ssize(computation.instructions);
  const int index = static_cast<int>(summaries_.size());
  Summary summary;
  for (int i = static_cast<int>(computation.instructions.size()) - 1; i >= 0; --i) {
    const Instruction& instruction = computation.instructions[i];
    summary.expanded_size += CountExpandedInstructions(instruction);
    for (const int callee : instruction.callees) {
      const Summary& called = summaries_[callee];
      summary.call_depth = std::max(summary.call_depth, called.call_depth + 1);
      for (const auto first : {&Summary::first_array_op, &Summary::first_index_dependent_op}) {
        if ((called.*first).computation >= 0) summary.*first = called.*first;
      }
    }
    if (!IsAllowedInReducer(instruction)) summary.first_array_op = {index, i};
    if (!IsIndexIndependent(computation, instruction)) summary.first_index_dependent_op = {index, i};
  }
  summaries_.push_back(summary);
  module_.computations.push_back(std::move(computation));
  return index;
}

int ModuleBuilder::Import(const Module& other) {
  const int first = static_cast<int>(summaries_.size());
  for (Computation computation : other.computations) {
    for (Instruction& instruction : computation.instructions) {
      for (int& callee : instruction.callees) callee += first;
    }
    AddComputation(std::move(computation));
  }
  return first + other.entry;
}

Module ModuleBuilder::Finish(std::string name, int entry) && {
  const Computation& entry_computation = module_.computations[entry];
  module_.name = std::move(name);
  module_.entry = entry;
  for (const int parameter : entry_computation.parameters)
    module_.parameter_shapes.push_back(entry_computation.instructions[parameter].shape);
  module_.result_shape = entry_computation.instructions[entry_computation.root].shape;
  return std::move(module_);
}

}  // namespace shapejit::ir
