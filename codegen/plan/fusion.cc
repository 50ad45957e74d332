#include "codegen/plan/fusion.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "codegen/plan/axis_builder.h"
#include "codegen/plan/materialization.h"
#include "shapejit/error.h"
#include "support/interrupt.h"

namespace shapejit::codegen {
namespace {

class Fuser {
 public:
  Fuser(const TensorProgram& program, const std::vector<Dims>& parameter_strides, const std::vector<Shape>& results,
        const Machine& machine)
      : tensors_(program.tensors),
        parameter_strides_(parameter_strides),
        materialization_(ChooseMaterialization(program, machine)) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Location location{Location::Space::kResult, static_cast<std::int64_t>(i)};
      arrays_[program.results[i]] =
          pipeline_.AddArray({results[i].type(), results[i].dims(), results[i].Strides(), location});
    }
    is_built_.resize(materialization_.is_materialized.size());
  }

  Pipeline Run() {
    for (int id = 0; id < std::ssize(is_built_); ++id) {
      PollInterrupt();
      if (materialization_.is_materialized[id]) Materialize(id);
    }
    return std::move(pipeline_);
  }

  const Tensors& tensors() const { return tensors_; }
  const Pipeline& pipeline() const { return pipeline_; }
  bool IsMaterialized(Value value) const { return is_built_[value.tensor]; }

  bool IsCheap(Value value) const { return materialization_.is_cheap[value.tensor]; }

  // Materializes the tensor first if need be: a generator that cannot be inlined at some index asks for that.
  int GetArray(Value value) {
    Materialize(value.tensor);
    return arrays_.at(value);
  }
  int GetRowMajorArray(Value value);

 private:
  void Materialize(int id);
  void BuildStages(int id);
  void AddCopyStage(Value value, int array, const Dims& origin);

  const Tensors& tensors_;
  const std::vector<Dims>& parameter_strides_;
  Materialization materialization_;
  Pipeline pipeline_;
  std::vector<bool> is_built_;
  std::map<Value, int> arrays_;
  std::map<Value, int> row_major_arrays_;
};

class FusedStageBuilder final : public StageBuilder {
 public:
  FusedStageBuilder(Fuser& fuser, const Tensor& tensor) : fuser_(fuser), source_(tensor.source) {
    for (const std::int64_t extent : tensor.dims) index_.push_back(axes_.AddOutputAxis(extent));
  }

  const Index& index() const { return index_; }

  void AddStore(int array, const Index& index, NodeId value) {
    if (value == kNoNode)
      throw Error(ErrorCode::kInternal, "a generator failed at the identity index of its own stage");
    stage_.stores.push_back({fuser_.pipeline().MakeAccess(array, index), value});
  }

  Step TakeStep() { return {axes_.Finish(std::move(stage_)), source_}; }

  // Inlines the tensor's generator at `index`. Returns kNoNode if that is not affine, or if the tensor is a reduction
  // and the stage already has another.
  NodeId Evaluate(Value value, const Index& index) {
    const Tensor& tensor = fuser_.tensors()[value];
    const Index resolved = Resolve(index);
    const bool is_reduction = tensor.kind == Tensor::Kind::kReduction;
    std::vector<InlinedValue>& inlined = inlined_values_[value.tensor];
    const auto same =
        std::ranges::find_if(inlined, [&](const InlinedValue& other) { return Resolve(other.index) == resolved; });
    NodeId node = same == inlined.end() ? kNoNode : same->node;
    if (node == kNoNode && !(is_reduction && has_reduction_)) {
      has_reduction_ = has_reduction_ || is_reduction;
      node = tensor.generator(*this, resolved);
      if (is_reduction) has_reduction_ = node != kNoNode;
      if (is_reduction && has_reduction_) source_ = tensor.source;
      if (node != kNoNode) inlined.push_back({resolved, node});
    }
    return is_reduction && node != kNoNode ? graph().Argument(tensor.types[value.slot], value.slot) : node;
  }

  Graph& graph() override { return stage_.graph; }

  NodeId At(Value value, const Index& index) override {
    const Tensor& tensor = fuser_.tensors()[value];
    if (Product(tensor.dims) == 0) return graph().Constant(tensor.types[value.slot], 0);
    if (!fuser_.IsMaterialized(value)) {
      if (const NodeId node = Evaluate(value, index); node != kNoNode) return node;
    }
    return graph().Load(tensor.types[value.slot], MakeGuardedAccess(fuser_.GetArray(value), index, tensor.dims));
  }

  NodeId AtComputed(Value value, const Index& index, const Dims& limits, const std::vector<NodeId>& starts) override {
    const Tensor& tensor = fuser_.tensors()[value];
    if (Product(tensor.dims) == 0) return graph().Constant(tensor.types[value.slot], 0);
    if (!fuser_.IsMaterialized(value) && fuser_.IsCheap(value)) {
      if (const NodeId node = InlineAtComputed(value, index, limits, starts); node != kNoNode) return node;
    }
    const int array = fuser_.GetArray(value);
    const NodeId computed_offset = AddComputedOffset(kNoNode, starts, fuser_.pipeline().arrays[array].strides);
    Access access = MakeGuardedAccess(array, index, limits);
    access.index.clear();
    return graph().Load(tensor.types[value.slot], access, computed_offset);
  }

  NodeId AtFlat(Value value, const Affine& number) override {
    const Tensor& tensor = fuser_.tensors()[value];
    return graph().Load(tensor.types[value.slot],
                        {fuser_.GetRowMajorArray(value), number, {{number, Product(tensor.dims)}}, {}});
  }

  std::optional<Division> Divide(const Affine& index, std::int64_t divisor, bool ragged) override {
    return axes_.Divide(index, divisor, ragged);
  }
  Affine AddReductionAxis(std::int64_t extent) override { return axes_.AddReductionAxis(extent); }
  bool ScanAlong(const Index& index, std::size_t dim, std::int64_t extent, bool reverse) override {
    return axes_.ScanAlong(index, dim, extent, reverse);
  }

  NodeId Finish(Reduction reduction) override {
    // An init that is the identity changes nothing.
    const auto is_identity = [&](NodeId init, std::uint64_t identity) {
      return graph().GetConstantBits(init) == identity;
    };
    if (std::ranges::equal(reduction.inits, reduction.reducer.identity, is_identity)) reduction.inits.clear();
    stage_.kind = StageKind::kReduce;
    stage_.reduction = std::move(reduction);
    return graph().Argument(stage_.reduction.reducer.graph.GetType(stage_.reduction.reducer.results[0]), 0);
  }

 private:
  struct InlinedValue {
    Index index;
    NodeId node;
  };

  Index Resolve(Index index) const {
    for (Affine& dim : index) dim = axes_.Resolve(dim);
    return index;
  }

  // Returns offset + sum(starts[i] * strides[i]), where kNoNode stands for zero.
  NodeId AddComputedOffset(NodeId offset, const std::vector<NodeId>& starts, const Dims& strides) {
    for (const auto& [start, stride] : std::views::zip(starts, strides)) {
      if (start == kNoNode) continue;
      const NodeId term =
          stride == 1 ? start : graph().Op(Opcode::kMultiply, start, graph().Constant(Type::kS64, stride));
      offset = offset == kNoNode ? term : graph().Op(Opcode::kAdd, offset, term);
    }
    return offset;
  }

  // Builds the tensor as a stage of its own, and copies that in with the starts added to the offset of every load.
  // Returns kNoNode if anything else depends on a computed dimension, or if the stage's axes are not the tensor's
  // dimensions.
  NodeId InlineAtComputed(Value value, const Index& index, const Dims& limits, const std::vector<NodeId>& starts) {
    const Tensor& tensor = fuser_.tensors()[value];
    FusedStageBuilder builder(fuser_, tensor);
    builder.stage_.stores.push_back({{.index = builder.index()}, builder.Evaluate(value, builder.index())});
    if (builder.stage_.stores[0].value == kNoNode) return kNoNode;
    const Stage producer = builder.TakeStep().stage;

    Index axes;
    std::vector<NodeId> axis_starts;
    std::vector<BoundsCheck> guards;
    for (const auto& [dim, own_index] : std::views::enumerate(producer.stores[0].access.index)) {
      if (tensor.dims[dim] == 1) continue;
      if (own_index != Affine::Axis(static_cast<int>(axes.size()))) return kNoNode;
      axes.push_back(axes_.Resolve(index[dim]));
      axis_starts.push_back(starts[dim]);
      if (BoundsCheck guard{axes.back(), limits[dim]}; !axes_.IsAlwaysTrue(guard)) guards.push_back(std::move(guard));
    }
    const auto is_computed = [&](const Affine& affine) {
      return std::ranges::any_of(affine.terms,
                                 [&](const Affine::Term& term) { return axis_starts[term.axis] != kNoNode; });
    };
    const auto is_computed_index = [&](const Node& node) {
      return node.kind == NodeKind::kIndex && is_computed(producer.graph.index(node));
    };
    if (producer.kind != StageKind::kMap || !producer.bounds.empty() || axes.size() != producer.extents.size() ||
        std::ranges::any_of(CollectBoundsChecks(producer), is_computed, &BoundsCheck::index) ||
        std::ranges::any_of(producer.graph.nodes(), is_computed_index)) {
      return kNoNode;
    }

    const auto substitute = [&](const BoundsCheck& check) {
      return BoundsCheck{check.index.Substitute(axes), check.limit};
    };
    return graph().Import(producer.graph, producer.GetRoots(), [&](const Node& node) {
      if (node.kind == NodeKind::kIndex)
        return graph().IndexValue(node.type, producer.graph.index(node).Substitute(axes));
      if (node.kind == NodeKind::kBoundsCheck) return graph().InBounds(substitute(producer.graph.bounds_check(node)));
      if (node.kind != NodeKind::kLoad) return kNoNode;
      const Access& load = producer.graph.access(node);
      Access access{load.buffer, load.offset.Substitute(axes), guards, {}};
      access.guards.append_range(load.guards | std::views::transform(substitute));
      std::vector<NodeId> used_starts = axis_starts;
      Dims strides;
      for (auto [axis, start] : std::views::enumerate(used_starts)) {
        if (strides.emplace_back(load.offset.GetScale(static_cast<int>(axis))) == 0) start = kNoNode;
      }
      return graph().Load(node.type, access, AddComputedOffset(node.args[0], used_starts, strides));
    })[0];
  }

  Access MakeGuardedAccess(int array, const Index& index, const Dims& limits) const {
    Access access = fuser_.pipeline().MakeAccess(array, Resolve(index));
    for (std::size_t dim = 0; dim < limits.size(); ++dim) {
      BoundsCheck guard{access.index[dim], limits[dim]};
      if (!axes_.IsAlwaysTrue(guard)) access.guards.push_back(std::move(guard));
    }
    return access;
  }

  Fuser& fuser_;
  const ir::Instruction* source_;
  AxisBuilder axes_;
  Index index_;
  Stage stage_;
  bool has_reduction_ = false;
  std::unordered_map<int, std::vector<InlinedValue>> inlined_values_;
};

void Fuser::Materialize(int id) {
  const Value value{id, 0};
  const Tensor& tensor = tensors_[value];
  if (is_built_[id] || Product(tensor.dims) == 0) return;
  if (tensor.kind == Tensor::Kind::kParameter) {
    arrays_[value] = pipeline_.AddArray({tensor.types[0], tensor.dims, parameter_strides_[tensor.number],
                                         Location{Location::Space::kParameter, tensor.number}});
  } else if (tensor.kind == Tensor::Kind::kConstant) {
    const Location location{Location::Space::kConstant, std::ssize(pipeline_.constants)};
    arrays_[value] = pipeline_.AddArray({tensor.types[0], tensor.dims, tensor.literal.shape().Strides(), location});
    pipeline_.constants.push_back(tensor.literal);
  } else {
    const Dims order = tensor.order.empty() ? ir::RowMajorLayout(tensor.dims.size()) : tensor.order;
    for (int slot = 0; slot < std::ssize(tensor.types); ++slot) {
      if (!materialization_.live_slots[id][slot] || arrays_.contains({id, slot})) continue;
      arrays_[{id, slot}] = pipeline_.AddArray(tensor.types[slot], tensor.dims, order);
    }
    BuildStages(id);
  }
  is_built_[id] = true;
}

void Fuser::BuildStages(int id) {
  const Tensor& tensor = tensors_[{id, 0}];
  if (tensor.kind == Tensor::Kind::kConcatenation) {
    Dims origin(tensor.dims.size());
    for (const Use& part : tensor.uses) {
      AddCopyStage(part.value, arrays_.at({id, 0}), origin);
      origin[tensor.concatenation_dim] += tensors_[part.value].dims[tensor.concatenation_dim];
    }
    return;
  }
  FusedStageBuilder builder(*this, tensor);
  for (int slot = 0; slot < std::ssize(tensor.types); ++slot) {
    if (!materialization_.live_slots[id][slot]) continue;
    builder.AddStore(arrays_.at({id, slot}), builder.index(), builder.Evaluate({id, slot}, builder.index()));
  }
  pipeline_.steps.push_back(builder.TakeStep());
}

void Fuser::AddCopyStage(Value value, int array, const Dims& origin) {
  FusedStageBuilder builder(*this, tensors_[value]);
  Index index = builder.index();
  for (std::size_t dim = 0; dim < index.size(); ++dim) index[dim].constant += origin[dim];
  builder.AddStore(array, index, builder.At(value, builder.index()));
  pipeline_.steps.push_back(builder.TakeStep());
}

int Fuser::GetRowMajorArray(Value value) {
  if (const auto known = row_major_arrays_.find(value); known != row_major_arrays_.end()) return known->second;
  const Shape shape(tensors_.GetType(value), tensors_.GetDims(value));
  if (IsMaterialized(value)) {
    const int array = GetArray(value);
    const Dims strides = shape.Strides();
    bool is_row_major = true;
    for (int dim = 0; dim < shape.rank(); ++dim) {
      is_row_major = is_row_major && (shape.dims()[dim] == 1 || pipeline_.arrays[array].strides[dim] == strides[dim]);
    }
    if (is_row_major) return array;
  }
  const int array = pipeline_.AddArray(shape.type(), shape.dims(), shape.minor_to_major());
  AddCopyStage(value, array, Dims(shape.rank()));
  return row_major_arrays_[value] = array;
}

}  // namespace

Pipeline Fuse(const TensorProgram& program, const std::vector<Dims>& parameter_strides,
              const std::vector<Shape>& results, const Machine& machine) {
  return Fuser(program, parameter_strides, results, machine).Run();
}

}  // namespace shapejit::codegen
