#include "codegen/lower/lower.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/kernel/scalar.h"
#include "codegen/lower/data_movement.h"
#include "codegen/lower/elementwise.h"
#include "codegen/lower/flatten.h"
#include "codegen/lower/fma_contraction.h"
#include "codegen/lower/reduce_window.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/reductions.h"
#include "codegen/lower/rounding.h"
#include "codegen/lower/scan.h"
#include "codegen/lower/window_padding.h"
#include "shapejit/error.h"
#include "support/interrupt.h"

namespace shapejit::codegen {
namespace {

// Dispatches each live op of the flattened entry computation to the function that defines its tensors. Every
// elementwise op goes to BuildElementwise. Any other op needs a case in LowerArrayOp, or in LowerOp if it may have
// several results.
class Lowering {
 public:
  Lowering(const ir::Module& module, const PlanOptions& options)
      : module_(module), options_(options), program_(Flatten(module, module.entry)), values_(program_, tensors_) {}

  TensorProgram Run(const std::vector<Dims>& parameter_strides) {
    for (std::size_t id = 0; id < program_.ops.size(); ++id) {
      PollInterrupt();
      const FlatOp& op = program_.ops[id];
      if (op.use_count == 0) continue;
      tensors_.set_source(op.instruction);
      values_.SetResults(static_cast<int>(id),
                         op.instruction == nullptr ? Values{LowerParameter(id, parameter_strides[id])} : LowerOp(op));
    }
    Values results = values_.RoundAllToDeclaredTypes(program_.results);
    // A parameter, a constant or a repeated result is copied, so that each result has a tensor to itself.
    std::set<Value> seen;
    for (Value& result : results) {
      const Tensor::Kind kind = tensors_[result].kind;
      const bool is_repeated = !seen.insert(result).second;
      if (is_repeated || kind == Tensor::Kind::kParameter || kind == Tensor::Kind::kConstant) {
        tensors_.set_source(nullptr);
        result =
            tensors_.Map(tensors_.GetType(result), {result}, 0, [](Graph&, std::span<const NodeId> x) { return x[0]; });
      }
    }
    return {std::move(tensors_), std::move(results)};
  }

 private:
  Value LowerParameter(std::size_t number, const Dims& strides) {
    const Shape& shape = program_.parameters[number];
    return tensors_.Add({.kind = Tensor::Kind::kParameter,
                         .types = {shape.type()},
                         .dims = shape.dims(),
                         .order = ir::SortDimsByStride(strides),
                         .number = static_cast<std::int64_t>(number)});
  }

  Value LowerConstant(const Literal& literal) {
    const Shape& shape = literal.shape();
    if (ir::IsSplat(literal)) {
      return tensors_.Splat(shape.type(), shape.dims(), GetElementBits(literal, 0));
    }
    return tensors_.Add({.kind = Tensor::Kind::kConstant,
                         .types = {shape.type()},
                         .dims = shape.dims(),
                         .order = shape.minor_to_major(),
                         .literal = literal});
  }

  Value LowerElementwise(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    if (instruction.opcode == ir::Opcode::kBitcastConvert &&
        SizeOf(op.GetOperandShape(0).type()) != SizeOf(instruction.shape.type())) {
      return LowerWidthChangingBitcast(tensors_, values_.RoundToDeclaredType(op.operands[0]), instruction.shape);
    }
    if (const std::optional<Value> fused = ContractMultiplyAdd(tensors_, program_, values_, op)) return *fused;
    Values operands;
    std::vector<Type> types;
    for (const FlatValue& operand : op.operands) {
      operands.push_back(instruction.opcode == ir::Opcode::kCompare ? values_.RoundToDeclaredType(operand)
                                                                    : values_.GetAsComputed(operand));
      types.push_back(tensors_.GetType(operands.back()));
    }
    const bool only_widens = instruction.opcode == ir::Opcode::kConvert && IsHalf(types[0]);
    return tensors_.Map(GetElementwiseType(op, types), operands,
                        only_widens ? 0 : GetElementwiseCost(instruction.opcode),
                        [op](Graph& graph, std::span<const NodeId> x) { return BuildElementwise(graph, op, x); });
  }

  ReductionSpec MakeReductionSpec(const FlatOp& op, const Dims& reduced_dims) {
    const std::span<const FlatValue> operands = op.operands;
    ReductionSpec spec{nullptr, values_.WidenAll(operands.first(operands.size() / 2)),
                       values_.WidenAll(operands.last(operands.size() / 2))};
    // An argmax has a value and an index as inputs. These facts about them allow more forms of it to be reassociated.
    const bool is_index_iota = spec.inputs.size() == 2 && reduced_dims == Dims{tensors_[spec.inputs[1]].iota_dim};
    const bool indices_increase = is_index_iota && !std::isnan(tensors_[spec.inits[0]].splat.value_or(NAN));
    const bool init_is_first = indices_increase && tensors_[spec.inits[1]].splat.value_or(1) <= 0;
    spec.reducer = std::make_shared<Reducer>(
        RecognizeReducer(BuildReducer(module_, op.instruction->callees[0]), indices_increase, init_is_first));
    return spec;
  }

  Values LowerWindow(const FlatOp& op) {
    const Window window = TrimWindowPadding(*op.instruction, op.GetOperandShape(0).dims());
    Dims reduced_dims;
    for (std::int64_t dim = 0; dim < std::ssize(window); ++dim) {
      if (window[dim].size > 1) reduced_dims.push_back(dim);
    }
    return ReduceWindow(tensors_, MakeReductionSpec(op, reduced_dims), window, options_);
  }

  Value LowerSelectAndScatter(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    const Values operands = values_.WidenAll(op.operands);
    return SelectAndScatter(tensors_,
                            {operands[0], operands[1], operands[2], BuildReducer(module_, instruction.callees[0]),
                             RecognizeReducer(BuildReducer(module_, instruction.callees[1]), false)},
                            TrimWindowPadding(instruction, op.GetOperandShape(0).dims()));
  }

  Values LowerOp(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    switch (instruction.opcode) {
      case ir::Opcode::kReduce:
        return Reduce(tensors_, MakeReductionSpec(op, instruction.dimensions), instruction.dimensions);
      case ir::Opcode::kReduceWindow:
        return LowerWindow(op);
      case ir::Opcode::kScan:
        return LowerScan(tensors_, module_, instruction, values_.WidenAll(op.operands));
      case ir::Opcode::kBatchNormTraining:
        return BatchNormTraining(tensors_, values_.WidenAll(op.operands), instruction.index, instruction.epsilon);
      case ir::Opcode::kBatchNormInference:
        return BatchNormInference(tensors_, values_.WidenAll(op.operands), instruction.index, instruction.epsilon);
      case ir::Opcode::kBatchNormGrad:
        return BatchNormGrad(tensors_, values_.WidenAll(op.operands), instruction.index, instruction.epsilon);
      default:
        break;
    }
    const Shape& shape = instruction.shape;
    if (shape.ElementCount() == 0) return {tensors_.Splat(shape.type(), shape.dims(), 0)};
    return {ir::IsElementwise(instruction.opcode) ? LowerElementwise(op) : LowerArrayOp(op)};
  }

  Value LowerArrayOp(const FlatOp& op) {
    const ir::Instruction& instruction = *op.instruction;
    const Shape& shape = instruction.shape;
    const std::span<const FlatValue> operands = op.operands;
    switch (instruction.opcode) {
      case ir::Opcode::kConstant:
        return LowerConstant(instruction.literal);
      case ir::Opcode::kIota:
        return Iota(tensors_, shape.type(), shape.dims(), instruction.index);
      case ir::Opcode::kBroadcast:
        return Broadcast(tensors_, values_.GetAsComputed(operands[0]), shape.dims(), instruction.dimensions);
      case ir::Opcode::kTranspose:
        return Transpose(tensors_, values_.GetAsComputed(operands[0]), instruction.dimensions);
      case ir::Opcode::kReverse:
        return Reverse(tensors_, values_.GetAsComputed(operands[0]), instruction.dimensions);
      case ir::Opcode::kSlice:
        return Slice(tensors_, values_.GetAsComputed(operands[0]), instruction.slice);
      case ir::Opcode::kReshape:
        return Reshape(tensors_, values_.GetAsComputed(operands[0]), shape.dims());
      case ir::Opcode::kBitcast:
        return LowerBitcastOp(op);
      case ir::Opcode::kPad:
        return Pad(tensors_, values_.RoundToDeclaredType(operands[0]), values_.RoundToDeclaredType(operands[1]),
                   instruction.padding);
      case ir::Opcode::kConcatenate:
        return Concatenate(tensors_, values_.RoundAllToDeclaredTypes(operands), instruction.dimensions[0]);
      case ir::Opcode::kDynamicSlice:
        return DynamicSlice(tensors_, values_.RoundToDeclaredType(operands[0]),
                            values_.RoundAllToDeclaredTypes(operands.subspan(1)), shape.dims());
      case ir::Opcode::kDynamicUpdateSlice:
        return DynamicUpdateSlice(tensors_, values_.RoundToDeclaredType(operands[0]),
                                  values_.RoundToDeclaredType(operands[1]),
                                  values_.RoundAllToDeclaredTypes(operands.subspan(2)));
      case ir::Opcode::kGather:
        return Gather(tensors_, values_.RoundToDeclaredType(operands[0]), values_.GetAsComputed(operands[1]),
                      instruction);
      case ir::Opcode::kSelectAndScatter:
        return LowerSelectAndScatter(op);
      default:
        throw Error(ErrorCode::kInternal, "no lowering for " + std::string(ir::NameOf(instruction.opcode)));
    }
  }

  Value LowerBitcastOp(const FlatOp& op) {
    const Shape& shape = op.instruction->shape;
    const Value moved =
        LowerBitcast(tensors_, values_.RoundToDeclaredType(op.operands[0]), op.GetOperandShape(0), shape);
    if (tensors_.GetType(moved) == shape.type()) return moved;
    return tensors_.Map(shape.type(), {moved}, 0,
                        [type = shape.type()](Graph& graph, std::span<const NodeId> x) -> NodeId {
                          return Reinterpret({graph, x[0]}, type);
                        });
  }

  const ir::Module& module_;
  const PlanOptions& options_;
  FlatProgram program_;
  Tensors tensors_;
  LoweredValues values_;
};

}  // namespace

TensorProgram Lower(const ir::Module& module, const std::vector<Dims>& parameter_strides, const PlanOptions& options) {
  return Lowering(module, options).Run(parameter_strides);
}

}  // namespace shapejit::codegen
