#include "shapejit/builder.h"

#include <cmath>
#include <map>

#include "ir/dims.h"
#include "ir/module_builder.h"
#include "ir/scalar.h"
#include "support/error.h"

namespace shapejit {

using enum ir::Opcode;

struct Builder::State {
  std::string name;
  ir::ModuleBuilder module_builder;
  std::int64_t parameter_count = 0;
  // Holding the module keeps its address from being reused.
  std::map<const ir::Module*, std::pair<Module, int>> imported;
};

Builder& Op::builder() const {
  if (builder_ == nullptr) ThrowError("a default-constructed Op was used before anything was assigned to it");
  return *builder_;
}

Shape Op::shape() const { return builder().state_->module_builder.open_instructions()[index_].shape; }

Builder::Builder(std::string name) : state_(std::make_unique<State>()) { state_->name = std::move(name); }

Builder::~Builder() = default;

Module Builder::Build(Op root) const { return Build(root, root.shape()); }

Module Builder::Build(Op root, const Shape& result) const {
  if (!result.EqualIgnoringLayout(root.shape())) {
    ThrowError("the result is {}, but the layouts given for it are those of {}", root.shape().ToString(),
               result.ToString());
  }
  ir::ModuleBuilder module_builder = state_->module_builder;
  const int entry = module_builder.CloseComputation(state_->name, IndexOf(root));
  ir::Module module = std::move(module_builder).Finish(state_->name, entry);
  module.result_shape = result;
  return Module(std::make_shared<const ir::Module>(std::move(module)));
}

int Builder::IndexOf(Op op) const {
  if (&op.builder() != this) {
    ThrowError("an op of the builder '{}' was given to another builder, '{}'", op.builder().state_->name, state_->name);
  }
  return op.index_;
}

Op Builder::Append(ir::Instruction&& instruction, const std::vector<Op>& operands) {
  for (const Op operand : operands) instruction.operands.push_back(IndexOf(operand));
  if (instruction.name.empty()) {
    instruction.name =
        fmt::format("{}.{}", NameOf(instruction.opcode), state_->module_builder.open_instructions().size());
  }
  return {this, state_->module_builder.AppendInferred(std::move(instruction))};
}

Op Builder::Resolve(Operand operand, Type type) {
  if (const Op* const op = std::get_if<Op>(&operand.value_)) return *op;
  return Constant(type, std::get<long double>(operand.value_));
}

std::pair<Op, Op> Builder::Resolve(Operand x, Operand y) {
  const Op* typed = std::get_if<Op>(&x.value_);
  if (typed == nullptr) typed = std::get_if<Op>(&y.value_);
  if (typed == nullptr) ThrowError("two plain numbers have no element type; make one of them a Constant");
  const Type type = typed->shape().type();
  return {Resolve(x, type), Resolve(y, type)};
}

int Builder::Import(const Module& module) {
  if (const auto known = state_->imported.find(&module.ir()); known != state_->imported.end()) {
    return known->second.second;
  }
  const int entry = state_->module_builder.Import(module.ir());
  state_->imported.try_emplace(&module.ir(), module, entry);
  return entry;
}

int Builder::Import(const Combiner& combiner, Type type) {
  if (const Module* const module = std::get_if<Module>(&combiner.value_)) return Import(*module);
  Builder scalars("combine");
  const Op x = scalars.Parameter(Shape(type, {}), "x");
  const Op y = scalars.Parameter(Shape(type, {}), "y");
  return state_->module_builder.Import(scalars.Build(std::get<Combiner::Body>(combiner.value_)(scalars, x, y)).ir());
}

Op Builder::Parameter(Shape shape, std::string name) {
  const Op parameter = Append(
      {.name = std::move(name), .opcode = kParameter, .shape = std::move(shape), .index = state_->parameter_count}, {});
  ++state_->parameter_count;
  return parameter;
}

Op Builder::Constant(const Literal& literal) {
  if (literal.data() == nullptr) ThrowError("constant: a default-constructed literal has no elements");
  return Append({.opcode = kConstant, .literal = literal.Relayout(ir::RowMajorLayout(literal.shape().rank()))}, {});
}

Op Builder::Constant(Type type, long double value) {
  Literal literal = Literal::Scalar(type, value);
  if (!IsFloat(type) && ir::BitsToLongDouble(type, literal.GetBits({})) != value) {
    // As a double, 0.1 prints as it was written.
    const std::string text =
        value == std::trunc(value) ? fmt::format("{}", value) : fmt::format("{}", static_cast<double>(value));
    ThrowError("constant: {} cannot hold {}", NameOf(type), text);
  }
  return Append({.opcode = kConstant, .literal = std::move(literal)}, {});
}

Op Builder::Iota(Shape shape, std::int64_t dimension) {
  return Append({.opcode = kIota, .shape = std::move(shape), .index = dimension}, {});
}

Op Builder::Copy(Op x) { return Unary(kCopy, x); }

Op Builder::Copy(Op x, Dims minor_to_major) {
  const Shape shape = x.shape();
  return {this,
          state_->module_builder.AppendDeclared({.name = "copy",
                                                 .opcode = kCopy,
                                                 .shape = Shape(shape.type(), shape.dims(), std::move(minor_to_major)),
                                                 .operands = {IndexOf(x)}})};
}

Op Builder::Call(const Module& callee, const std::vector<Op>& arguments) {
  return Append({.opcode = kCall, .callees = {Import(callee)}}, arguments);
}

Op Builder::GetTupleElement(Op tuple, std::int64_t index) {
  return Append({.opcode = kGetTupleElement, .index = index}, {tuple});
}

Op Builder::OptimizationBarrier(Op x) { return Unary(kOptBarrier, x); }

Op Builder::Tuple(const std::vector<Op>& elements) { return Append({.opcode = kTuple}, elements); }

}  // namespace shapejit
