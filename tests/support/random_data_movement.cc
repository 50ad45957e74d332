#include <algorithm>

#include "tests/support/program_writer.h"

namespace shapejit::test {
namespace {

Type PickIndexType(RandomGenerator& random) {
  return random.Pick({Type::kS32, Type::kS32, Type::kS32, Type::kS64, Type::kS8, Type::kS16, Type::kU8, Type::kU16,
                      Type::kU32, Type::kU64});
}

// Returns other dimensions with the same element count, by merging adjacent ones and then splitting off factors.
Dims PickReshapeDims(RandomGenerator& random, const Dims& dims) {
  Dims merged;
  for (const std::int64_t size : dims) {
    if (merged.empty() || random.OneIn(2)) merged.push_back(1);
    merged.back() *= size;
  }
  Dims split;
  for (std::int64_t size : merged) {
    for (int attempt = 0; attempt < 3 && split.size() < 4; ++attempt) {
      const std::int64_t factor = random.DrawBetween(1, 16);
      if (size % factor != 0) continue;
      size /= factor;
      split.push_back(random.OneIn(2) ? factor : std::exchange(size, factor));
    }
    split.push_back(size);
  }
  return split;
}

Dims PickSliceSizes(RandomGenerator& random, Dims dims) {
  for (std::int64_t& size : dims) {
    if (size > 0 && random.OneIn(2)) size = random.DrawBetween(1, size);
  }
  return dims;
}

std::vector<Op> AddStartIndices(ProgramWriter& writer, const Dims& operand_dims, const Dims& part) {
  const Type type = PickIndexType(writer.random());
  std::vector<Op> starts;
  starts.reserve(operand_dims.size());
  for (std::size_t d = 0; d < operand_dims.size(); ++d) {
    starts.push_back(writer.random().OneIn(8) ? writer.PickOperand(type, {}).op
                                              : writer.AddIndices(type, {}, operand_dims[d] - part[d]));
  }
  return starts;
}

Value AddRandomBroadcast(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  Dims dims = x.dims();
  const std::int64_t max_size =
      std::max<std::int64_t>(2, writer.max_elements() / std::max<std::int64_t>(x.element_count(), 1));
  const std::int64_t added = random.DrawBetween(0, x.rank());
  dims.insert(dims.begin() + added, random.DrawBetween(1, std::min(max_size, random.Pick<std::int64_t>({4, 20, 100}))));
  Dims kept;
  for (int d = 0; d < x.rank(); ++d) kept.push_back(d < added ? d : d + 1);
  return x.WithMovedElements(writer.builder().Broadcast(x.op, dims, kept));
}

Value AddRandomConcatenate(ProgramWriter& writer, const Value& x) {
  if (x.rank() == 0) return x;
  RandomGenerator& random = writer.random();
  const std::int64_t d = random.DrawBelow(x.rank());
  std::vector<Op> parts{x.op};
  Value combined = x;
  for (std::int64_t remaining_count = random.DrawBetween(1, random.OneIn(8) ? 12 : 2); remaining_count > 0;
       --remaining_count) {
    Dims dims = x.dims();
    if (!random.OneIn(3)) dims[d] = random.DrawBetween(0, dims[d] / remaining_count + 1);
    const Value part = writer.PickOperand(x.type(), dims);
    parts.insert(parts.begin() + random.DrawBetween(0, std::ssize(parts)), part.op);
    combined = combined.WithMovedElements(x.op, part);
  }
  return combined.WithMovedElements(writer.builder().Concatenate(parts, d));
}

Value AddRandomPad(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  ExplicitPadding padding(x.rank());
  Dims interior(x.rank());
  for (const std::int64_t d : random.DrawSubset(x.rank())) {
    const std::int64_t max_padding = random.OneIn(8) ? 20 : 3;
    const std::int64_t min_padding = -std::min(max_padding, x.dims()[d] / 2);
    padding[d] = {random.DrawBetween(min_padding, max_padding), random.DrawBetween(min_padding, max_padding)};
    interior[d] = random.Pick({0, 0, 0, 0, 1, 2});
  }
  const Value fill = writer.PickOperand(x.type(), {});
  return x.WithMovedElements(writer.builder().Pad(x.op, fill.op, padding, interior), fill);
}

Value AddRandomSlice(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  Dims starts(x.rank());
  Dims limits = x.dims();
  Dims strides(x.rank(), 1);
  for (const std::int64_t d : random.DrawSubset(x.rank())) {
    const std::int64_t size = limits[d];
    starts[d] = random.DrawBetween(0, std::min(size / 2, random.Pick<std::int64_t>({1, 1000})));
    limits[d] -= random.DrawBetween(0, std::min(size / 2, random.Pick<std::int64_t>({1, 1000})));
    strides[d] = random.Pick({1, 1, 1, 2, 2, 3, 4, 7});
  }
  return x.WithMovedElements(writer.builder().Slice(x.op, starts, limits, strides));
}

Value AddRandomGather(ProgramWriter& writer, const Value& x) {
  if (x.rank() == 0 || x.element_count() == 0) return x;
  RandomGenerator& random = writer.random();
  GatherSpec spec{.slice_sizes = PickSliceSizes(random, x.dims())};
  Dims batch;
  std::int64_t element_count = 1;
  for (int d = 0; d < x.rank(); ++d) {
    if (random.OneIn(6)) {
      spec.operand_batching_dims.push_back(d);
      spec.start_indices_batching_dims.push_back(std::ssize(batch));
      batch.push_back(x.dims()[d]);
      spec.slice_sizes[d] = 1;
      element_count *= x.dims()[d];
      continue;
    }
    if (!random.OneIn(3)) spec.start_index_map.insert(spec.start_index_map.begin(), d);
    if (random.OneIn(2)) {
      spec.collapsed_slice_dims.push_back(d);
      spec.slice_sizes[d] = 1;
    }
    element_count *= spec.slice_sizes[d];
  }
  if (spec.start_index_map.empty()) return x;
  for (std::int64_t remaining_count = random.DrawBetween(0, 2); remaining_count > 0; --remaining_count) {
    batch.push_back(random.DrawBetween(1, std::clamp<std::int64_t>(writer.max_elements() / element_count, 1, 40)));
    element_count *= batch.back();
  }
  const std::int64_t kept = x.rank() - std::ssize(spec.collapsed_slice_dims) - std::ssize(spec.operand_batching_dims);
  spec.offset_dims = random.DrawPermutation(kept + std::ssize(batch));
  spec.offset_dims.resize(kept);
  std::ranges::sort(spec.offset_dims);
  spec.index_vector_dim = random.DrawBetween(std::ssize(spec.operand_batching_dims), std::ssize(batch));
  if (spec.start_index_map.size() > 1 || spec.index_vector_dim < std::ssize(batch) || random.OneIn(2)) {
    batch.insert(batch.begin() + spec.index_vector_dim, std::ssize(spec.start_index_map));
  }
  const Type type = PickIndexType(random);
  const Op indices = random.OneIn(5) ? writer.PickOperand(type, batch).op
                                     : writer.AddIndices(type, batch, x.dims()[spec.start_index_map[0]]);
  return x.WithMovedElements(writer.builder().Gather(x.op, indices, spec));
}

Value AddCallRoundTrip(ProgramWriter& writer, const Value& x) {
  Builder callee("callee");
  const Op parameter = callee.Parameter(x.op.shape());
  const Op both = callee.Tuple({parameter, callee.Reverse(parameter, writer.random().DrawSubset(x.rank()))});
  Builder& b = writer.builder();
  return x.WithMovedElements(
      b.GetTupleElement(b.OptimizationBarrier(b.Call(callee.Build(both), {x.op})), writer.random().DrawBelow(2)));
}

Value AddRandomDataMovement(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  Builder& b = writer.builder();
  switch (random.DrawBelow(18)) {
    case 0:
      return x.WithMovedElements(b.Bitcast(x.op, writer.PickLayout(x.type(), PickReshapeDims(random, x.dims()))));
    case 1:
    case 2:
      return AddRandomBroadcast(writer, x);
    case 3:
    case 4:
      return AddRandomConcatenate(writer, x);
    case 5:
      return random.OneIn(2) ? x.WithMovedElements(b.Copy(x.op, random.DrawPermutation(x.rank())))
                             : AddCallRoundTrip(writer, x);
    case 6: {
      const Dims sizes = PickSliceSizes(random, x.dims());
      return x.WithMovedElements(b.DynamicSlice(x.op, AddStartIndices(writer, x.dims(), sizes), sizes));
    }
    case 7: {
      const Value update = writer.PickOperand(x.type(), PickSliceSizes(random, x.dims()));
      return x.WithMovedElements(
          b.DynamicUpdateSlice(x.op, update.op, AddStartIndices(writer, x.dims(), update.dims())), update);
    }
    case 8:
      return AddRandomGather(writer, x);
    case 9:
    case 10:
      return AddRandomPad(writer, x);
    case 11:
    case 12:
      return x.WithMovedElements(b.Reshape(x.op, PickReshapeDims(random, x.dims())));
    case 13:
      return x.WithMovedElements(b.Reverse(x.op, random.DrawSubset(x.rank())));
    case 14:
    case 15:
      return AddRandomSlice(writer, x);
    default:
      return x.WithMovedElements(b.Transpose(x.op, random.DrawPermutation(x.rank())));
  }
}

}  // namespace

void AddDataMovement(ProgramWriter& writer, const Value& x) { writer.AddValue(AddRandomDataMovement(writer, x)); }

}  // namespace shapejit::test
