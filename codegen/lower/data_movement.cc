#include "codegen/lower/data_movement.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/elementwise.h"

namespace shapejit::codegen {
namespace {

// A fused concatenation costs a bounds check and a select per part at every element. With more parts than this, each
// is copied to its offset by its own stage.
constexpr std::size_t kMaxFusedParts = 6;
// Interior padding splits an axis into blocks of its spacing. Above this, one block could be far larger than the stage.
constexpr std::int64_t kMaxSplitSpacing = 4096;

// `view` is the index in `x`, in terms of the dimensions of the result.
Value DefineView(Tensors& tensors, Value x, const Dims& dims, Dims order, Index view) {
  const std::int64_t read_count = CeilDiv(Product(dims), std::max<std::int64_t>(1, Product(tensors[x].dims)));
  const Value result =
      tensors.Define(tensors.GetType(x), dims, std::move(order), {{x, std::max<std::int64_t>(1, read_count)}}, 0,
                     [x, view = std::move(view)](StageBuilder& builder, const Index& index) {
                       Index input_index;
                       input_index.reserve(view.size());
                       for (const Affine& dim : view) input_index.push_back(dim.Substitute(index));
                       return builder.At(x, input_index);
                     });
  tensors[result].splat = tensors[x].splat;
  return result;
}

// The dimensions of a reshape come in groups with equal products. Only within a group does an index need dividing.
std::optional<Index> ComputeIndexBeforeReshape(StageBuilder& builder, const Index& index, const Dims& to,
                                               const Dims& from) {
  Index before(from.size());
  auto i = static_cast<std::int64_t>(to.size()) - 1;
  auto j = static_cast<std::int64_t>(from.size()) - 1;
  while (j >= 0) {
    Affine number;
    std::int64_t to_size = 1;
    std::int64_t from_size = from[j];
    std::int64_t major = j;
    while (to_size != from_size) {
      if (to_size > from_size) {
        from_size *= from[--major];
      } else {
        if (to[i] > 1) number.AddScaled(index[i], to_size);
        to_size *= to[i--];
      }
    }
    for (; j > major; --j) {
      const std::optional<Division> parts = builder.Divide(number, from[j], /*ragged=*/false);
      if (!parts) return std::nullopt;
      before[j] = parts->remainder;
      number = parts->quotient;
    }
    before[j--] = number;
  }
  return before;
}

// A reshape that only adds or drops dimensions of size 1 keeps the order of the others.
Dims ComputeOrderAfterReshape(const Tensor& x, const Dims& dims) {
  const auto find_non_unit_dims = [](const Dims& all) {
    Dims non_unit_dims;
    for (std::size_t dim = 0; dim < all.size(); ++dim) {
      if (all[dim] != 1) non_unit_dims.push_back(static_cast<std::int64_t>(dim));
    }
    return non_unit_dims;
  };
  if (x.order.empty()) return {};
  const Dims before = find_non_unit_dims(x.dims);
  const Dims after = find_non_unit_dims(dims);
  if (!std::ranges::equal(before, after, [&](auto a, auto b) { return x.dims[a] == dims[b]; })) {
    return ir::RowMajorLayout(dims.size());
  }
  Dims order;
  for (const std::int64_t dim : x.order) {
    if (x.dims[dim] != 1) order.push_back(after[std::ranges::find(before, dim) - before.begin()]);
  }
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] == 1) order.push_back(static_cast<std::int64_t>(dim));
  }
  return order;
}

Dims InvertPermutation(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (std::size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<std::int64_t>(i);
  return inverse;
}

}  // namespace

Value Iota(Tensors& tensors, Type type, const Dims& dims, std::int64_t dim) {
  const Type counter_type = dims[dim] > INT32_MAX || (SizeOf(type) == 8 && !IsFloat(type)) ? Type::kS64 : Type::kS32;
  const Value iota = tensors.Define(type, dims, {}, {}, 0, [=](StageBuilder& builder, const Index& index) -> NodeId {
    return ConvertElement({builder.graph(), builder.graph().IndexValue(counter_type, index[dim])}, type);
  });
  if (ir::BitsToDouble(type, GetHighestBits(type)) >= static_cast<double>(dims[dim] - 1)) tensors[iota].iota_dim = dim;
  return iota;
}

Value Broadcast(Tensors& tensors, Value x, const Dims& dims, const Dims& result_dims) {
  Index view;
  for (std::size_t dim = 0; dim < result_dims.size(); ++dim) {
    view.push_back(tensors[x].dims[dim] == 1 ? Affine() : Affine::Axis(static_cast<int>(result_dims[dim])));
  }
  const std::int64_t iota_dim = tensors[x].iota_dim;
  const bool is_iota = iota_dim >= 0 && tensors[x].dims[iota_dim] == dims[result_dims[iota_dim]];
  const Value result = DefineView(tensors, x, dims, {}, std::move(view));
  if (is_iota) tensors[result].iota_dim = result_dims[iota_dim];
  return result;
}

Value Transpose(Tensors& tensors, Value x, const Dims& permutation) {
  const Dims result_dims = InvertPermutation(permutation);
  Dims dims;
  for (const std::int64_t dim : permutation) dims.push_back(tensors[x].dims[dim]);
  const Value result = Broadcast(tensors, x, dims, result_dims);
  for (const std::int64_t dim : tensors[x].order) tensors[result].order.push_back(result_dims[dim]);
  return result;
}

Value Reverse(Tensors& tensors, Value x, const Dims& reversed) {
  const Dims dims = tensors.GetDims(x);
  Index view = MakeIdentityIndex(dims.size());
  for (const std::int64_t dim : reversed) view[dim] = Affine(dims[dim] - 1) - view[dim];
  return DefineView(tensors, x, dims, tensors.GetOrder(x), std::move(view));
}

Value Slice(Tensors& tensors, Value x, const std::vector<ir::SliceDim>& slice) {
  Dims dims;
  Index view;
  for (const auto& [start, limit, stride] : slice) {
    view.push_back(Affine::Axis(static_cast<int>(dims.size()), stride) + start);
    dims.push_back(CeilDiv(limit - start, stride));
  }
  return DefineView(tensors, x, dims, tensors.GetOrder(x), std::move(view));
}

Value Reshape(Tensors& tensors, Value x, const Dims& dims) {
  const Dims from = tensors.GetDims(x);
  const Value result =
      tensors.Define(tensors.GetType(x), dims, ComputeOrderAfterReshape(tensors[x], dims), {{x, 1}}, 0,
                     [=](StageBuilder& builder, const Index& index) {
                       if (const std::optional<Index> before = ComputeIndexBeforeReshape(builder, index, dims, from))
                         return builder.At(x, *before);
                       return builder.AtFlat(x, Dot(index, Shape(Type::kPred, dims).Strides()));
                     });
  tensors[result].splat = tensors[x].splat;
  return result;
}

Value LowerBitcast(Tensors& tensors, Value x, const Shape& from, const Shape& to) {
  const Dims from_major_first(from.minor_to_major().rbegin(), from.minor_to_major().rend());
  const Dims to_major_first(to.minor_to_major().rbegin(), to.minor_to_major().rend());
  Dims physical;
  for (const std::int64_t dim : to_major_first) physical.push_back(to.dims()[dim]);
  return Transpose(tensors, Reshape(tensors, Transpose(tensors, x, from_major_first), physical),
                   InvertPermutation(to_major_first));
}

Value Pad(Tensors& tensors, Value x, Value padding_value, const std::vector<ir::PadDim>& padding) {
  const Dims from = tensors.GetDims(x);
  Dims dims;
  for (std::size_t dim = 0; dim < from.size(); ++dim) {
    const auto [low, high, interior] = padding[dim];
    dims.push_back(low + high + from[dim] + (std::max<std::int64_t>(0, from[dim] - 1) * interior));
  }
  const std::vector<Use> uses{{x, 1}, {padding_value, std::max<std::int64_t>(1, Product(dims))}};
  return tensors.Define(
      tensors.GetType(x), dims, tensors.GetOrder(x), uses, 1, [=](StageBuilder& builder, const Index& index) {
        Graph& graph = builder.graph();
        Index before;
        std::vector<NodeId> computed;
        NodeId inside = graph.Constant(Type::kPred, 1);
        for (std::size_t dim = 0; dim < from.size(); ++dim) {
          const auto [low, high, interior] = padding[dim];
          const std::int64_t spacing = from[dim] > 1 ? interior + 1 : 1;
          if (spacing > kMaxSplitSpacing) {
            const Expr position(graph, graph.IndexValue(Type::kS64, index[dim] - low));
            const Expr element = Min(Max(position / spacing, position.Number(0)), position.Bits(from[dim] - 1));
            inside = graph.Op(Opcode::kAnd, inside, element * spacing == position);
            computed.resize(from.size(), kNoNode);
            computed[dim] = element;
            before.emplace_back();
            continue;
          }
          const std::optional<Division> parts = builder.Divide(index[dim] - low, spacing, /*ragged=*/true);
          if (!parts) return kNoNode;
          before.push_back(parts->quotient);
          if (spacing > 1) inside = graph.Op(Opcode::kAnd, inside, graph.InBounds({parts->remainder, 1}));
          if (low > 0 || high > 0)
            inside = graph.Op(Opcode::kAnd, inside, graph.InBounds({parts->quotient, from[dim]}));
        }
        const NodeId element = computed.empty() ? builder.At(x, before) : builder.AtComputed(x, before, from, computed);
        return graph.Select(inside, element, builder.At(padding_value, {}));
      });
}

Value Concatenate(Tensors& tensors, const std::vector<Value>& parts, std::int64_t dim) {
  Tensor joined{
      .types = {tensors.GetType(parts[0])}, .dims = tensors.GetDims(parts[0]), .cost = 1, .concatenation_dim = dim};
  joined.dims[dim] = 0;
  Dims lengths;
  for (const Value part : parts) {
    if (tensors[part].dims[dim] == 0) continue;
    joined.uses.push_back({part, 1});
    joined.dims[dim] += lengths.emplace_back(tensors[part].dims[dim]);
    if (joined.order.empty()) joined.order = tensors.GetOrder(part);
  }
  if (lengths.size() > kMaxFusedParts) {
    joined.kind = Tensor::Kind::kConcatenation;
    joined.is_materialized = true;
    return tensors.Add(std::move(joined));
  }
  joined.generator = [=, uses = joined.uses](StageBuilder& builder, Index index) {
    Graph& graph = builder.graph();
    NodeId element = builder.At(uses[0].value, index);
    for (std::size_t part = 1; part < uses.size(); ++part) {
      index[dim].constant -= lengths[part - 1];
      const NodeId inside = graph.InBounds({index[dim], lengths[part]});
      element = graph.Select(inside, builder.At(uses[part].value, index), element);
    }
    return element;
  };
  return tensors.Add(std::move(joined));
}

Value LowerWidthChangingBitcast(Tensors& tensors, Value x, const Shape& result) {
  const Type from = tensors.GetType(x);
  const Type to = result.type();
  const Type word = GetUnsignedType(std::max(SizeOf(from), SizeOf(to)));
  const int piece_size = std::min(SizeOf(from), SizeOf(to));
  const int piece_count = SizeOf(word) / piece_size;
  const auto split = [=](StageBuilder& builder, const Index& index) -> NodeId {
    Graph& graph = builder.graph();
    const Expr wide_bits(graph, builder.At(x, Index(index.begin(), index.end() - 1)));
    const Expr shift_count = Expr(graph, graph.IndexValue(Type::kS32, index.back() * (8L * piece_size))).To(word);
    const Expr piece = wide_bits.As(word).Op(Opcode::kShiftRightLogical, shift_count & (GetBitWidth(word) - 1));
    return Reinterpret(piece.To(GetUnsignedType(piece_size)), to);
  };
  const auto join = [=](StageBuilder& builder, Index index) -> NodeId {
    Expr wide_bits(builder.graph(), builder.graph().Constant(word, 0));
    index.emplace_back();
    for (int i = 0; i < piece_count; ++i, ++index.back().constant) {
      const Expr piece(builder.graph(), builder.At(x, index));
      wide_bits = wide_bits | (Reinterpret(piece, GetUnsignedType(piece_size)).To(word) << (8 * piece_size * i));
    }
    return wide_bits.As(to);
  };
  return tensors.Define(to, result.dims(), {}, {{x, piece_count}}, piece_count,
                        SizeOf(to) < SizeOf(from) ? ElementGenerator(split) : ElementGenerator(join));
}

}  // namespace shapejit::codegen
