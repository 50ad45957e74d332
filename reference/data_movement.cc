#include "reference/data_movement.h"

#include <algorithm>
#include <span>

#include "reference/scalar.h"

namespace shapejit::reference {
namespace {

// An array whose element at each `index` is that of `x` at the index that locate(index, from) leaves in `from`.
template <typename Locate>
Literal GatherElements(const Shape& shape, const Literal& x, Locate locate) {
  Literal result = MakeRowMajorZeros(shape);
  const Dims strides = x.shape().Strides();
  Dims from(strides.size());
  ForEachIndex(shape.dims(), [&](const Dims& index, std::int64_t offset) {
    locate(index, from);
    WriteBits(result, offset, ReadBits(x, Offset(from, strides)));
  });
  return result;
}

// Writes the element of `x` at each `index` to start + index * step in `result`, if that lies inside.
void ScatterElements(const Literal& x, const Dims& start, const Dims& step, Literal& result) {
  const Dims strides = result.shape().Strides();
  Dims to(strides.size());
  ForEachIndex(x.shape().dims(), [&](const Dims& index, std::int64_t offset) {
    for (std::size_t d = 0; d < index.size(); ++d) {
      to[d] = start[d] + index[d] * step[d];
      if (to[d] < 0 || to[d] >= result.shape().dims()[d]) return;
    }
    WriteBits(result, Offset(to, strides), ReadBits(x, offset));
  });
}

std::int64_t ClampStart(const Literal& indices, std::int64_t offset, std::int64_t extent, std::int64_t slice_size) {
  const Real start = ToReal(Read(indices, offset), indices.shape().type());
  return static_cast<std::int64_t>(std::clamp<Real>(start, 0, static_cast<Real>(extent - slice_size)));
}

// The last operands are the start indices into the first.
Dims ClampStarts(const Arrays& operands, const Dims& slice_sizes) {
  const std::size_t first = operands.size() - slice_sizes.size();
  Dims starts(slice_sizes.size());
  for (std::size_t d = 0; d < starts.size(); ++d) {
    starts[d] = ClampStart(operands[first + d], 0, operands[0].shape().dims()[d], slice_sizes[d]);
  }
  return starts;
}

}  // namespace

Literal Reinterpret(const Literal& x, const Shape& shape) {
  Literal result(shape);
  std::copy_n(x.data(), shape.ByteSize(), result.data());
  if ((x.shape().type() == Type::kPred) != (shape.type() == Type::kPred)) {
    for (std::byte& byte : std::span(result.data(), shape.ByteSize())) byte = std::min(byte, std::byte{1});
  }
  return result;
}

Literal Bitcast(const ir::Instruction& op, const Shape& get_operand_shape, const Literal& x) {
  return ConvertToRowMajor(Reinterpret(ConvertToLayout(get_operand_shape, x), op.shape));
}

Literal Broadcast(const ir::Instruction& op, const Literal& x) {
  return GatherElements(op.shape, x, [&](const Dims& index, Dims& from) {
    for (std::size_t d = 0; d < from.size(); ++d) from[d] = x.shape().dims()[d] == 1 ? 0 : index[op.dimensions[d]];
  });
}

Literal Concatenate(const ir::Instruction& op, const Arrays& parts) {
  Literal result = MakeRowMajorZeros(op.shape);
  const std::int64_t axis = op.dimensions[0];
  Dims start(op.shape.rank());
  for (const Literal& part : parts) {
    ScatterElements(part, start, Dims(start.size(), 1), result);
    start[axis] += part.shape().dims()[axis];
  }
  return result;
}

Literal DynamicSlice(const ir::Instruction& op, const Arrays& operands) {
  const Dims start = ClampStarts(operands, op.shape.dims());
  return GatherElements(op.shape, operands[0], [&](const Dims& index, Dims& from) {
    for (std::size_t d = 0; d < from.size(); ++d) from[d] = start[d] + index[d];
  });
}

Literal DynamicUpdateSlice(const Arrays& operands) {
  Literal result = operands[0].Clone();
  const Dims start = ClampStarts(operands, operands[1].shape().dims());
  ScatterElements(operands[1], start, Dims(start.size(), 1), result);
  return result;
}

Literal Gather(const ir::Instruction& op, const Literal& x, const Literal& indices) {
  const ir::GatherDims& g = op.gather;
  // An index vector of one element may be left implicit, as one more dimension.
  Dims index_strides = indices.shape().Strides();
  if (g.index_vector_dim == indices.shape().rank()) index_strides.push_back(0);
  Dims in_indices(index_strides.size());

  return GatherElements(op.shape, x, [&](const Dims& index, Dims& from) {
    // The result's dimensions that are not offsets select the index vector.
    for (std::int64_t d = 0, next = 0; d < std::ssize(index); ++d) {
      if (std::ranges::contains(g.offset_dims, d)) continue;
      if (next == g.index_vector_dim) ++next;
      in_indices[next++] = index[d];
    }
    std::ranges::fill(from, 0);
    for (std::int64_t k = 0; k < std::ssize(g.start_index_map); ++k) {
      const std::int64_t d = g.start_index_map[k];
      in_indices[g.index_vector_dim] = k;
      from[d] = ClampStart(indices, Offset(in_indices, index_strides), x.shape().dims()[d], op.slice_sizes[d]);
    }
    for (std::size_t k = 0; k < g.operand_batching_dims.size(); ++k) {
      from[g.operand_batching_dims[k]] = in_indices[g.start_indices_batching_dims[k]];
    }
    for (std::int64_t d = 0, next = 0; d < std::ssize(from); ++d) {
      if (std::ranges::contains(g.collapsed_slice_dims, d) || std::ranges::contains(g.operand_batching_dims, d))
        continue;
      from[d] += index[g.offset_dims[next++]];
    }
  });
}

Literal Pad(const ir::Instruction& op, const Literal& x, const Literal& value) {
  Literal result = GatherElements(op.shape, value, [](const Dims&, Dims&) {});
  Dims start;
  Dims step;
  for (const ir::PadDim& pad : op.padding) {
    start.push_back(pad.low);
    step.push_back(pad.interior + 1);
  }
  ScatterElements(x, start, step, result);
  return result;
}

Literal Reverse(const ir::Instruction& op, const Literal& x) {
  return GatherElements(op.shape, x, [&](const Dims& index, Dims& from) {
    from = index;
    for (const std::int64_t d : op.dimensions) from[d] = op.shape.dims()[d] - 1 - index[d];
  });
}

Literal Select(const Literal& condition, const Literal& on_true, const Literal& on_false) {
  Literal result(on_true.shape());
  for (std::int64_t i = 0, count = result.shape().ElementCount(); i < count; ++i) {
    const bool is_true = ReadBits(condition, condition.shape().rank() == 0 ? 0 : i) != 0;
    WriteBits(result, i, ReadBits(is_true ? on_true : on_false, i));
  }
  return result;
}

Literal Slice(const ir::Instruction& op, const Literal& x) {
  return GatherElements(op.shape, x, [&](const Dims& index, Dims& from) {
    for (std::size_t d = 0; d < from.size(); ++d) from[d] = op.slice[d].start + index[d] * op.slice[d].stride;
  });
}

Literal Transpose(const ir::Instruction& op, const Literal& x) {
  return GatherElements(op.shape, x, [&](const Dims& index, Dims& from) {
    for (std::size_t d = 0; d < index.size(); ++d) from[op.dimensions[d]] = index[d];
  });
}

}  // namespace shapejit::reference
