#include <fmt/ranges.h>

#include <algorithm>

#include "ir/dims.h"
#include "ir/scalar.h"
#include "ir/verify/shape_inference.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

Shape InferBitcast(const OpView& op) {
  if (op[0].ByteSize() != op->shape.ByteSize()) {
    ThrowError("{} has {} bytes, but {}, with {}", op->shape.ToString(), op->shape.ByteSize(), op.DescribeOperand(0),
               op[0].ByteSize());
  }
  if (SizeOf(op[0].type()) != SizeOf(op->shape.type())) {
    ThrowError(ErrorCode::kUnsupported, "a change of element width is not supported; use bitcast-convert");
  }
  return {op->shape.type(), op->shape.dims(), op->shape.minor_to_major()};
}

Shape InferBroadcast(const OpView& op) {
  op.ExpectRank(0, op->dimensions.size(), "the list");
  CheckDimensions(op->dimensions, op->shape, "dimensions");
  for (int d = 0; d < op[0].rank(); ++d) {
    const std::int64_t size = op->shape.dims()[op->dimensions[d]];
    if (op[0].dims()[d] != size) {
      ThrowError("{}: its dimension {}, of size {}, is mapped to dimension {} of {}, of size {}", op.DescribeOperand(0),
                 d, op[0].dims()[d], op->dimensions[d], op->shape.ToString(), size);
    }
  }
  return {op[0].type(), op->shape.dims()};
}

Shape InferConcatenate(const OpView& op) {
  op.ExpectAtLeast(1);
  if (op->dimensions.size() != 1) ThrowError("joins along one dimension, not {{{}}}", fmt::join(op->dimensions, ","));
  CheckDimensions(op->dimensions, op[0], "dimensions");
  const std::int64_t dimension = op->dimensions[0];
  Dims dims = op[0].dims();
  for (int i = 1; i < op.size(); ++i) {
    op.ExpectSameType(0, i);
    if (op[i].rank() != op[0].rank())
      ThrowError("the ranks differ: {} and {}", op.DescribeOperand(0), op.DescribeOperand(i));
    for (int d = 0; d < op[0].rank(); ++d) {
      if (d == dimension || op[i].dims()[d] == dims[d]) continue;
      ThrowError("the operands differ in dimension {}, which is not joined: {} and {}", d, op.DescribeOperand(0),
                 op.DescribeOperand(i));
    }
    dims[dimension] = CheckExtent(dims[dimension] + op[i].dims()[dimension], "the joined dimension");
  }
  return {op[0].type(), dims};
}

void CheckFitsOperand(const OpView& op, const Dims& sizes, std::string_view description) {
  op.ExpectRank(0, sizes.size(), description);
  for (int d = 0; d < op[0].rank(); ++d) {
    if (sizes[d] < 0 || sizes[d] > op[0].dims()[d]) {
      ThrowError("{} has size {} in dimension {}, but {}", description, sizes[d], d, op.DescribeOperand(0));
    }
  }
}

void CheckStartIndices(const OpView& op, int first) {
  op.ExpectAtLeast(first);
  if (op.size() - first != op[0].rank()) {
    ThrowError("takes one start index for each dimension, but has {}, and {}", op.size() - first,
               op.DescribeOperand(0));
  }
  for (int i = first; i < op.size(); ++i) {
    if (op[i].rank() != 0 || !IsIn(op[i].type(), kIntegerTypes)) {
      ThrowError("a start index must be an integer scalar, but {}", op.DescribeOperand(i));
    }
  }
}

Shape InferPad(const OpView& op) {
  op.ExpectShape(1, Shape(op[0].type(), {}), "the padding value");
  op.ExpectRank(0, op->padding.size(), "the padding");
  Dims dims;
  for (const PadDim& pad : op->padding) {
    CheckAtLeast(pad.interior, 0, "the interior padding");
    const std::int64_t size = op[0].dims()[dims.size()];
    const std::int64_t dilated_size =
        CheckExtent(size + WideInt{std::max<std::int64_t>(size - 1, 0)} * pad.interior, "the padded size");
    dims.push_back(CheckExtent(pad.low, "the padding") + dilated_size + CheckExtent(pad.high, "the padding"));
    if (dims.back() < 0)
      ThrowError("the padding leaves dimension {} with the negative size {}", dims.size() - 1, dims.back());
  }
  return {op[0].type(), dims};
}

Shape InferReshape(const OpView& op) {
  if (op[0].ElementCount() != op->shape.ElementCount()) {
    ThrowError("{} has {}, but {}, with {}", op->shape.ToString(), FormatCount(op->shape.ElementCount(), "element"),
               op.DescribeOperand(0), op[0].ElementCount());
  }
  return {op[0].type(), op->shape.dims()};
}

Shape InferSlice(const OpView& op) {
  op.ExpectRank(0, op->slice.size(), "the slice");
  Dims dims;
  for (const auto& [start, limit, stride] : op->slice) {
    CheckAtLeast(start, 0, "the start");
    CheckAtLeast(stride, 1, "the stride");
    if (limit < start) ThrowError("the slice [{}:{}] ends before it starts", start, limit);
    if (limit > op[0].dims()[dims.size()]) {
      ThrowError("the slice ends at {} in dimension {}, but {}", limit, dims.size(), op.DescribeOperand(0));
    }
    dims.push_back((limit - start + stride - 1) / stride);
  }
  return {op[0].type(), dims};
}

Shape InferTranspose(const OpView& op) {
  if (!IsPermutation(op->dimensions, op[0].rank())) {
    ThrowError("{{{}}} is not a permutation of the dimensions: {}", fmt::join(op->dimensions, ","),
               op.DescribeOperand(0));
  }
  Dims dims;
  for (const std::int64_t d : op->dimensions) dims.push_back(op[0].dims()[d]);
  return {op[0].type(), dims};
}

// Checks the dimensions that a gather leaves out of its slices, and returns the sizes of the others.
Dims InferGatherOffsetSizes(const OpView& op) {
  const GatherDims& gather = op->gather;
  const std::uint64_t collapsed = CheckDimensions(gather.collapsed_slice_dims, op[0], "collapsed_slice_dims");
  const std::uint64_t batching = CheckDimensions(gather.operand_batching_dims, op[0], "operand_batching_dims");
  const std::uint64_t indexed = CheckDimensions(gather.start_index_map, op[0], "start_index_map");
  if ((batching & (collapsed | indexed)) != 0) {
    ThrowError("operand_batching_dims={{{}}} shares a dimension with collapsed_slice_dims or start_index_map",
               fmt::join(gather.operand_batching_dims, ","));
  }
  CheckFitsOperand(op, op->slice_sizes, "the slice");
  Dims sizes;
  for (int d = 0; d < op[0].rank(); ++d) {
    if (((collapsed | batching) >> d & 1) == 0) {
      sizes.push_back(op->slice_sizes[d]);
    } else if (op->slice_sizes[d] > 1) {
      ThrowError("dimension {} is collapsed or batched, so its slice size must be 1, not {}", d, op->slice_sizes[d]);
    }
  }
  return sizes;
}

// Checks a gather's indices, and returns their dimensions without the one that holds the index vectors.
Dims InferGatherBatchSizes(const OpView& op) {
  const GatherDims& gather = op->gather;
  if (!IsIn(op[1].type(), kIntegerTypes)) ThrowError("the indices must be integers, but {}", op.DescribeOperand(1));
  if (gather.index_vector_dim < 0 || gather.index_vector_dim > op[1].rank()) {
    ThrowError("index_vector_dim is {}, but {}", gather.index_vector_dim, op.DescribeOperand(1));
  }
  Dims sizes = op[1].dims();
  if (gather.index_vector_dim == op[1].rank()) sizes.push_back(1);
  if (sizes[gather.index_vector_dim] != std::ssize(gather.start_index_map)) {
    ThrowError("start_index_map has {}, but each index vector has {}",
               FormatCount(gather.start_index_map.size(), "dimension"), sizes[gather.index_vector_dim]);
  }
  const std::uint64_t batching =
      CheckDimensions(gather.start_indices_batching_dims, op[1], "start_indices_batching_dims");
  if ((batching >> gather.index_vector_dim & 1) != 0)
    ThrowError("index_vector_dim={} cannot be a batching dimension", gather.index_vector_dim);
  if (!std::ranges::equal(gather.operand_batching_dims, gather.start_indices_batching_dims,
                          [&](std::int64_t a, std::int64_t b) { return op[0].dims()[a] == sizes[b]; })) {
    ThrowError("the batching dimensions differ in number or size: {} and {}", op.DescribeOperand(0),
               op.DescribeOperand(1));
  }
  sizes.erase(sizes.begin() + gather.index_vector_dim);
  return sizes;
}

}  // namespace

Shape InferGather(const OpView& op) {
  const Dims offset_sizes = InferGatherOffsetSizes(op);
  Dims dims = InferGatherBatchSizes(op);
  const Dims& positions = op->gather.offset_dims;
  if (positions.size() != offset_sizes.size()) {
    ThrowError("offset_dims has {}, but a slice keeps {}", FormatCount(positions.size(), "dimension"),
               offset_sizes.size());
  }
  for (std::size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < (i == 0 ? 0 : positions[i - 1] + 1) || positions[i] > std::ssize(dims)) {
      ThrowError("offset_dims={{{}}} must be dimensions of the result, in increasing order", fmt::join(positions, ","));
    }
    dims.insert(dims.begin() + positions[i], offset_sizes[i]);
  }
  Shape result(op[0].type(), dims);
  if (result.ElementCount() > 0 && std::ranges::count(op->slice_sizes, 0) > 0) {
    ThrowError("the slices are empty, but the result {} is not", result.ToString());
  }
  return result;
}

Shape InferDataMovement(const OpView& op) {
  switch (op->opcode) {
    case Opcode::kBitcast:
      return InferBitcast(op);
    case Opcode::kBroadcast:
      return InferBroadcast(op);
    case Opcode::kConcatenate:
      return InferConcatenate(op);
    case Opcode::kDynamicSlice:
      CheckStartIndices(op, 1);
      CheckFitsOperand(op, op->slice_sizes, "the slice");
      return {op[0].type(), op->slice_sizes};
    case Opcode::kDynamicUpdateSlice:
      CheckStartIndices(op, 2);
      op.ExpectSameType(0, 1);
      CheckFitsOperand(op, op[1].dims(), "the update");
      return {op[0].type(), op[0].dims()};
    case Opcode::kPad:
      return InferPad(op);
    case Opcode::kReshape:
      return InferReshape(op);
    case Opcode::kReverse:
      CheckDimensions(op->dimensions, op[0], "dimensions");
      return {op[0].type(), op[0].dims()};
    case Opcode::kSlice:
      return InferSlice(op);
    default:
      return InferTranspose(op);
  }
}

}  // namespace shapejit::ir
