// The data movement ops whose indices are computed at run time.
#include <algorithm>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/data_movement.h"

namespace shapejit::codegen {
namespace {

// Returns `indices` at `index` as an s64 clamped to [0, last], or kNoNode if that can only be 0.
NodeId BuildClampedStart(StageBuilder& builder, Value indices, const Index& index, std::int64_t last) {
  if (last <= 0) return kNoNode;
  const Expr start(builder.graph(), builder.At(indices, index));
  const Expr wide = IsSigned(start.type()) ? Max(start, start.Number(0)).To(Type::kU64) : start.To(Type::kU64);
  return Min(wide, wide.Bits(last)).As(Type::kS64);
}

std::vector<Use> MakeUsesWithStarts(Value x, const std::vector<Value>& starts) {
  std::vector<Use> uses{{x, 1}};
  for (const Value start : starts) uses.push_back({start, 1});
  return uses;
}

}  // namespace

Value DynamicSlice(Tensors& tensors, Value x, const std::vector<Value>& starts, const Dims& sizes) {
  const Dims input_dims = tensors.GetDims(x);
  tensors[x].has_computed_reads = true;
  return tensors.Define(
      tensors.GetType(x), sizes, tensors.GetOrder(x), MakeUsesWithStarts(x, starts), 0,
      [=](StageBuilder& builder, const Index& index) {
        std::vector<NodeId> clamped;
        for (std::size_t dim = 0; dim < input_dims.size(); ++dim) {
          clamped.push_back(BuildClampedStart(builder, starts[dim], {}, input_dims[dim] - sizes[dim]));
        }
        return builder.AtComputed(x, index, sizes, clamped);
      });
}

Value DynamicUpdateSlice(Tensors& tensors, Value x, Value update, const std::vector<Value>& starts) {
  const Dims dims = tensors.GetDims(x);
  const Dims sizes = tensors.GetDims(update);
  if (Product(sizes) == 0) return x;
  tensors[update].has_computed_reads = true;
  std::vector<Use> uses = MakeUsesWithStarts(update, starts);
  uses.push_back({x, Use::kSameIndex});
  return tensors.Define(
      tensors.GetType(x), dims, tensors.GetOrder(x), uses, 4, [=](StageBuilder& builder, const Index& index) {
        Graph& graph = builder.graph();
        Expr inside(graph, graph.Constant(Type::kPred, 1));
        Index static_index = index;
        std::vector<NodeId> update_offsets(dims.size(), kNoNode);
        for (std::size_t dim = 0; dim < dims.size(); ++dim) {
          const NodeId start = BuildClampedStart(builder, starts[dim], {}, dims[dim] - sizes[dim]);
          if (start == kNoNode) continue;
          const Expr offset = Expr(graph, graph.IndexValue(Type::kS64, index[dim])) - Expr(graph, start);
          const Expr within = (offset >= 0) & (offset < sizes[dim]);
          inside = inside & within;
          update_offsets[dim] = Select(within, offset, offset.Number(0));
          static_index[dim] = 0;
        }
        const NodeId updated = builder.AtComputed(update, static_index, sizes, update_offsets);
        return graph.Select(inside, updated, builder.At(x, index));
      });
}

Value Gather(Tensors& tensors, Value x, Value indices, const ir::Instruction& gather) {
  const Dims input_dims = tensors.GetDims(x);
  const auto indices_rank = static_cast<std::int64_t>(tensors[indices].dims.size());
  const std::vector<Use> uses{{x, 1}, {indices, std::max<std::int64_t>(1, Product(gather.slice_sizes))}};
  tensors[x].has_computed_reads = true;
  // A collapsed dimension may declare a slice of 0, but one element is still read.
  Dims sizes = gather.slice_sizes;
  for (std::int64_t& size : sizes) size = std::max<std::int64_t>(size, 1);

  const auto generator = [=, &dims = gather.gather](StageBuilder& builder, const Index& index) {
    Index indices_index;
    for (std::int64_t dim = 0; dim < std::ssize(index); ++dim) {
      if (!std::ranges::contains(dims.offset_dims, dim)) indices_index.push_back(index[dim]);
    }
    const bool has_vector_dim = dims.index_vector_dim < indices_rank;
    if (has_vector_dim) indices_index.insert(indices_index.begin() + dims.index_vector_dim, Affine());

    Index slice_index(input_dims.size());
    Dims limits = sizes;
    auto offset_dim = dims.offset_dims.begin();
    for (std::int64_t dim = 0; dim < std::ssize(input_dims); ++dim) {
      if (!std::ranges::contains(dims.collapsed_slice_dims, dim) &&
          !std::ranges::contains(dims.operand_batching_dims, dim))
        slice_index[dim] = index[*offset_dim++];
    }
    for (std::size_t i = 0; i < dims.operand_batching_dims.size(); ++i) {
      const std::int64_t dim = dims.operand_batching_dims[i];
      slice_index[dim] = indices_index[dims.start_indices_batching_dims[i]];
      limits[dim] = input_dims[dim];
    }

    std::vector<NodeId> starts(input_dims.size(), kNoNode);
    for (const std::int64_t dim : dims.start_index_map) {
      starts[dim] = BuildClampedStart(builder, indices, indices_index, input_dims[dim] - sizes[dim]);
      if (has_vector_dim) ++indices_index[dims.index_vector_dim].constant;
    }
    return builder.AtComputed(x, slice_index, limits, starts);
  };
  return tensors.Define(tensors.GetType(x), gather.shape.dims(), ir::RowMajorLayout(gather.shape.rank()), uses, 8,
                        generator);
}

}  // namespace shapejit::codegen
