// The builder's data movement and reductions.

#include <tuple>

#include "ir/module.h"
#include "ir/verify/window.h"
#include "shapejit/builder.h"
#include "support/error.h"

namespace shapejit {
namespace {

using enum ir::Opcode;

void CheckRank(std::string_view description, std::size_t count, const Shape& operand) {
  if (count == operand.dims().size()) return;
  ThrowError("{} has {}, but the operand is {}, of rank {}", description, FormatCount(count, "dimension"),
             operand.ToString(), operand.rank());
}

// One value for each dimension of the operand. An empty list stands for `default_value` in each.
Dims ExpandPerDimension(std::string_view description, const Dims& values, std::int64_t default_value,
                        const Shape& operand) {
  if (!values.empty()) CheckRank(description, values.size(), operand);
  return values.empty() ? Dims(operand.rank(), default_value) : values;
}

std::vector<ir::WindowDim> MakeWindow(const WindowSpec& spec, const Shape& operand) {
  CheckRank("the window", spec.size.size(), operand);
  const Dims strides = ExpandPerDimension("the window's stride", spec.strides, 1, operand);
  const Dims base_dilations = ExpandPerDimension("the base dilation", spec.base_dilations, 1, operand);
  const Dims window_dilations = ExpandPerDimension("the window dilation", spec.window_dilations, 1, operand);
  const auto* const padding = std::get_if<ExplicitPadding>(&spec.padding);
  if (padding != nullptr) CheckRank("the window's padding", padding->size(), operand);

  std::vector<ir::WindowDim> window;
  for (int d = 0; d < operand.rank(); ++d) {
    ir::WindowDim dim{.size = spec.size[d],
                      .stride = strides[d],
                      .base_dilation = base_dilations[d],
                      .window_dilation = window_dilations[d]};
    if (padding != nullptr) {
      std::tie(dim.pad_low, dim.pad_high) = (*padding)[d];
    } else if (std::get<Padding>(spec.padding) == Padding::kSame) {
      ir::PadToSame(dim, operand.dims()[d]);
    }
    window.push_back(dim);
  }
  return window;
}

std::vector<Op> ConcatenateOps(std::vector<Op> first, const std::vector<Op>& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

double RoundEpsilon(double epsilon, Op x) {
  return x.shape().type() == Type::kF64 ? epsilon : static_cast<float>(epsilon);
}

}  // namespace

Op Builder::Bitcast(Op x, Shape shape) { return Append({.opcode = kBitcast, .shape = std::move(shape)}, {x}); }

Op Builder::Broadcast(Op x, Dims result_dims, const Dims& dims) {
  const Shape shape = x.shape();
  CheckRank("broadcast: dims", dims.size(), shape);
  // HLO's broadcast does not expand dimensions of size 1, so a reshape first drops them.
  Dims kept_sizes;
  Dims kept_dims;
  for (int d = 0; d < shape.rank(); ++d) {
    const bool in_range = 0 <= dims[d] && dims[d] < std::ssize(result_dims);
    if (in_range && shape.dims()[d] == 1 && result_dims[dims[d]] != 1) continue;
    kept_sizes.push_back(shape.dims()[d]);
    kept_dims.push_back(dims[d]);
  }
  if (kept_dims != dims) x = Reshape(x, kept_sizes);
  return Append({.opcode = kBroadcast, .shape = Shape(shape.type(), std::move(result_dims)), .dimensions = kept_dims},
                {x});
}

Op Builder::Concatenate(const std::vector<Op>& xs, std::int64_t dimension) {
  return Append({.opcode = kConcatenate, .dimensions = {dimension}}, xs);
}

Op Builder::DynamicSlice(Op x, const std::vector<Op>& starts, Dims sizes) {
  return Append({.opcode = kDynamicSlice, .slice_sizes = std::move(sizes)}, ConcatenateOps({x}, starts));
}

Op Builder::DynamicUpdateSlice(Op x, Op update, const std::vector<Op>& starts) {
  return Append({.opcode = kDynamicUpdateSlice}, ConcatenateOps({x, update}, starts));
}

Op Builder::Gather(Op x, Op indices, const GatherSpec& spec) {
  return Append({.opcode = kGather,
                 .slice_sizes = spec.slice_sizes,
                 .gather = {spec.offset_dims, spec.collapsed_slice_dims, spec.start_index_map,
                            spec.operand_batching_dims, spec.start_indices_batching_dims, spec.index_vector_dim}},
                {x, indices});
}

Op Builder::Pad(Op x, Operand value, const ExplicitPadding& padding, const Dims& interior) {
  const Shape shape = x.shape();
  CheckRank("pad: the padding", padding.size(), shape);
  const Dims interior_padding = ExpandPerDimension("pad: the interior padding", interior, 0, shape);
  ir::Instruction pad{.opcode = kPad};
  for (int d = 0; d < shape.rank(); ++d)
    pad.padding.push_back({padding[d].first, padding[d].second, interior_padding[d]});
  return Append(std::move(pad), {x, Resolve(value, shape.type())});
}

Op Builder::Reshape(Op x, Dims result_dims) {
  return Append({.opcode = kReshape, .shape = Shape(x.shape().type(), std::move(result_dims))}, {x});
}

Op Builder::Reverse(Op x, Dims dims) { return Append({.opcode = kReverse, .dimensions = std::move(dims)}, {x}); }

Op Builder::Slice(Op x, const Dims& starts, const Dims& limits, const Dims& strides) {
  const Shape shape = x.shape();
  CheckRank("slice: the start", starts.size(), shape);
  CheckRank("slice: the limit", limits.size(), shape);
  const Dims steps = ExpandPerDimension("slice: the stride", strides, 1, shape);
  ir::Instruction slice{.opcode = kSlice};
  for (int d = 0; d < shape.rank(); ++d) slice.slice.push_back({starts[d], limits[d], steps[d]});
  return Append(std::move(slice), {x});
}

Op Builder::Transpose(Op x, Dims permutation) {
  return Append({.opcode = kTranspose, .dimensions = std::move(permutation)}, {x});
}

Op Builder::Fold(ir::Instruction&& instruction, std::vector<Op> xs, const std::vector<Operand>& inits,
                 const Combiner& reducer) {
  if (xs.empty() || xs.size() != inits.size()) {
    ThrowError("{}: takes at least one input and an init value for each, but has {} and {}", NameOf(instruction.opcode),
               FormatCount(xs.size(), "input"), FormatCount(inits.size(), "init value"));
  }
  for (std::size_t i = 0; i < inits.size(); ++i) xs.push_back(Resolve(inits[i], xs[i].shape().type()));
  instruction.callees = {Import(reducer, xs[0].shape().type())};
  return Append(std::move(instruction), xs);
}

Op Builder::Reduce(Op x, Operand init, const Combiner& reducer, Dims dims) {
  return ReduceMany({x}, {init}, reducer, std::move(dims));
}

Op Builder::ReduceMany(const std::vector<Op>& xs, const std::vector<Operand>& inits, const Combiner& reducer,
                       Dims dims) {
  return Fold({.opcode = kReduce, .dimensions = std::move(dims)}, xs, inits, reducer);
}

Op Builder::ReduceWindow(Op x, Operand init, const Combiner& reducer, const WindowSpec& window) {
  return ReduceWindowMany({x}, {init}, reducer, window);
}

Op Builder::ReduceWindowMany(const std::vector<Op>& xs, const std::vector<Operand>& inits, const Combiner& reducer,
                             const WindowSpec& window) {
  ir::Instruction instruction{.opcode = kReduceWindow};
  if (!xs.empty()) instruction.window = MakeWindow(window, xs[0].shape());
  return Fold(std::move(instruction), xs, inits, reducer);
}

Op Builder::Scan(const std::vector<Op>& xs, const std::vector<Op>& inits, const Module& body, std::int64_t dimension,
                 bool is_reverse) {
  return Append({.opcode = kScan,
                 .callees = {Import(body)},
                 .index = std::ssize(inits),
                 .dimensions = {dimension},
                 .is_reverse = is_reverse},
                ConcatenateOps(xs, inits));
}

Op Builder::SelectAndScatter(Op x, Op source, Operand init, const Combiner& select, const Combiner& scatter,
                             const WindowSpec& window) {
  const Shape shape = x.shape();
  return Append({.opcode = kSelectAndScatter,
                 .callees = {Import(select, shape.type()), Import(scatter, shape.type())},
                 .window = MakeWindow(window, shape)},
                {x, source, Resolve(init, shape.type())});
}

Op Builder::BatchNormTraining(Op x, Op scale, Op offset, double epsilon, std::int64_t feature_index) {
  return Append({.opcode = kBatchNormTraining, .index = feature_index, .epsilon = RoundEpsilon(epsilon, x)},
                {x, scale, offset});
}

Op Builder::BatchNormInference(Op x, Op scale, Op offset, Op mean, Op variance, double epsilon,
                               std::int64_t feature_index) {
  return Append({.opcode = kBatchNormInference, .index = feature_index, .epsilon = RoundEpsilon(epsilon, x)},
                {x, scale, offset, mean, variance});
}

Op Builder::BatchNormGrad(Op x, Op scale, Op mean, Op variance, Op gradient, double epsilon,
                          std::int64_t feature_index) {
  return Append({.opcode = kBatchNormGrad, .index = feature_index, .epsilon = RoundEpsilon(epsilon, x)},
                {x, scale, mean, variance, gradient});
}

}  // namespace shapejit
