#include "tests/support/program_writer.h"

#include <algorithm>

#include "reference/indexing.h"
#include "reference/scalar.h"
#include "tests/support/values.h"

namespace shapejit::test {
namespace {

// Returns, for each extent of `part`, a dimension of `whole` with that extent, in order. Stops at the first that has
// none.
Dims MatchDims(const Dims& part, const Dims& whole) {
  Dims matches;
  for (std::size_t d = 0; d < whole.size() && matches.size() < part.size(); ++d) {
    if (whole[d] == part[matches.size()]) matches.push_back(static_cast<std::int64_t>(d));
  }
  return matches;
}

}  // namespace

double GetExactIntegerLimit(Type type) { return std::ldexp(2, reference::FormatOf(type).mantissa_bits); }

ProgramWriter::ProgramWriter(std::uint64_t seed, std::int64_t max_elements)
    : random_(seed), max_elements_(max_elements) {
  const Type type = PickType();
  AddValue(AddRandomParameter(type, PickDims()));
}

Type ProgramWriter::PickType() { return random_.OneIn(3) ? Type::kF32 : random_.Pick(kAllTypes); }

Dims ProgramWriter::PickDims() {
  Dims dims(random_.OneIn(20) ? random_.DrawBetween(0, 8) : random_.Pick({1, 2, 2, 2, 3, 3, 3, 4, 4}));
  std::int64_t remaining_elements = max_elements_ / random_.Pick({1, 1, 4, 16});
  for (std::int64_t remaining_dims = std::ssize(dims);
       const std::int64_t d : random_.DrawPermutation(std::ssize(dims))) {
    const auto balanced_size =
        static_cast<std::int64_t>(std::pow(remaining_elements, 1.0 / static_cast<double>(remaining_dims--)));
    const std::int64_t near_vector_width = (std::int64_t{4} << random_.DrawBelow(6)) + random_.Pick({-1, 0, 0, 0, 1});
    const std::int64_t size =
        random_.Pick({random_.DrawBetween(1, 4), random_.DrawBetween(1, 20), near_vector_width,
                      random_.DrawBetween(1, 2 * balanced_size + 1), random_.DrawBetween(1, 2 * balanced_size + 1)});
    dims[d] = std::clamp<std::int64_t>(remaining_elements, 1, size);
    remaining_elements /= dims[d];
    if (random_.OneIn(200)) dims[d] = 0;
  }
  return dims;
}

Shape ProgramWriter::PickLayout(Type type, const Dims& dims) {
  return random_.OneIn(3) ? Shape(type, dims, random_.DrawPermutation(std::ssize(dims))) : Shape(type, dims);
}

ProgramWriter::Data ProgramWriter::GenerateData(const Shape& shape) {
  const Type type = shape.type();
  const bool is_unbounded = random_.OneIn(IsFloat(type) ? 5 : 2);
  const std::int64_t bound = random_.Pick({1, 3, 7, 50});
  // In most tensors there is no special value, since a few would turn every reduction into NaN.
  const int special_odds = random_.Pick({0, 0, 0, 10, 200});
  Literal literal(shape);
  for (std::int64_t i = 0, count = shape.ElementCount(); i < count; ++i) {
    const bool is_special = special_odds > 0 && random_.OneIn(special_odds);
    if (type == Type::kPred) {
      reference::WriteBits(literal, i, random_.OneIn(static_cast<int>(bound) + 1) != is_unbounded ? 1 : 0);
    } else if (is_unbounded && (is_special || !IsFloat(type) || bound == 1)) {
      reference::WriteBits(literal, i,
                           is_special || random_.OneIn(3) ? random_.Pick(GetEdgeBits(type)) : random_.DrawBits());
      // The reference cannot compute with a signalling NaN. This makes it a quiet one.
      reference::Write(literal, i, reference::Read(literal, i));
    } else if (is_unbounded) {
      reference::Write(literal, i,
                       {.real = static_cast<double>(static_cast<std::int64_t>(random_.DrawBits())) * 0x1p-60});
    } else if (is_special && IsFloat(type)) {
      reference::Write(literal, i, {.real = random_.Pick<double>({NAN, -NAN, INFINITY, -INFINITY, -0.0})});
    } else {
      const std::int64_t integer = random_.DrawBetween(IsUnsigned(type) ? 0 : -bound, bound);
      reference::Write(literal, i, {.real = static_cast<double>(integer), .bits = static_cast<std::uint64_t>(integer)});
    }
  }
  return {literal, is_unbounded ? INFINITY : static_cast<double>(bound)};
}

Op ProgramWriter::AddParameter(const Literal& literal) {
  inputs_.push_back(literal);
  return builder_.Parameter(literal.shape());
}

Value ProgramWriter::AddRandomParameter(Type type, const Dims& dims) {
  const Data data = GenerateData(PickLayout(type, dims));
  return {AddParameter(data.literal), data.bound, true};
}

Op ProgramWriter::AddIndices(Type type, const Dims& dims, std::int64_t max_index) {
  Literal literal(PickLayout(type, dims));
  for (std::int64_t i = 0, count = literal.shape().ElementCount(); i < count; ++i) {
    reference::WriteBits(literal, i,
                         random_.OneIn(10) ? random_.Pick(GetEdgeBits(type)) : random_.DrawBetween(-1, max_index + 1));
  }
  return random_.OneIn(4) ? builder_.Constant(literal) : AddParameter(literal);
}

Value ProgramWriter::TakeValue() {
  const std::int64_t i = random_.OneIn(4) ? random_.DrawBelow(std::ssize(values_)) : std::ssize(values_) - 1;
  is_used_[i] = true;
  return values_[i];
}

Value ProgramWriter::PickOperand(Type type, const Dims& dims) {
  for (const std::int64_t i : random_.DrawPermutation(std::ssize(values_))) {
    const Value& earlier = values_[i];
    const Dims matches = MatchDims(earlier.dims(), dims);
    if (std::ssize(matches) < earlier.rank() || random_.OneIn(2)) continue;
    is_used_[i] = true;
    const Value x = ConvertValue(earlier, type);
    return x.dims() == dims ? x : x.WithMovedElements(builder_.Broadcast(x.op, dims, matches));
  }
  if (!dims.empty() && random_.OneIn(8)) {
    const std::int64_t d = random_.DrawBelow(std::ssize(dims));
    const auto size = static_cast<double>(dims[d]);
    if (type != Type::kPred &&
        size < (IsFloat(type) ? GetExactIntegerLimit(type) : std::ldexp(1, 8 * SizeOf(type) - 1))) {
      return {builder_.Iota(Shape(type, dims), d), size, true};
    }
  }
  if (random_.OneIn(3)) return AddRandomParameter(type, dims);
  const Dims kept = random_.OneIn(3) ? Dims() : random_.DrawSubset(std::ssize(dims));
  Dims part;
  for (const std::int64_t d : kept) part.push_back(dims[d]);
  const Data data = GenerateData(PickLayout(type, part));
  // The text of a module must reproduce it, and does not hold the bits of a NaN.
  const bool constant = data.literal.shape().ElementCount() <= 64 && random_.OneIn(2);
  const Op source = constant ? builder_.Constant(data.literal) : AddParameter(data.literal);
  return {part == dims ? source : builder_.Broadcast(source, dims, kept), data.bound, !constant};
}

Value ProgramWriter::ConvertValue(const Value& x, Type type) {
  if (x.type() == type) return x;
  double bound = x.bound;
  if (!IsFloat(x.type())) bound = x.type() == Type::kPred ? 1 : std::ldexp(1, 8 * SizeOf(x.type()));
  if (IsFloat(type) && bound > GetExactIntegerLimit(type)) bound = INFINITY;
  return {builder_.Convert(x.op, type), bound};
}

Value ProgramWriter::LimitMagnitude(const Value& x, double bound) {
  if (!IsFloat(x.type()) || x.bound <= bound) return x;
  bound = std::floor(std::fmin(bound, 7));
  if (random_.OneIn(2)) return {builder_.Floor(builder_.Clamp(-bound, x.op, bound)), bound};
  return {builder_.Convert(builder_.Rem(builder_.Convert(x.op, Type::kS32), bound + 1), x.type()), bound};
}

void ProgramWriter::AddValue(const Value& x) {
  if (x.element_count() > 4 * max_elements_) return;
  values_.push_back(x);
  is_used_.push_back(false);
}

void ProgramWriter::AddUnroundedResult(Op x) { results_.push_back(x); }

void ProgramWriter::AddApproximateResult(Op x) {
  results_.push_back(x);
  exact_ = false;
}

// Also makes `input` constant along each dimension that gets a stride of 0.
Dims ProgramWriter::PickStrides(Literal& input) {
  const Shape& shape = input.shape();
  Dims strides(shape.rank());
  const Dims literal_strides = shape.Strides();
  Dims read_strides = literal_strides;
  std::int64_t span = 1;
  for (const std::int64_t d : shape.minor_to_major()) {
    if (random_.OneIn(8)) {
      read_strides[d] = 0;
      continue;
    }
    span = span * random_.Pick({1, 1, 1, 1, 2, 3}) + random_.Pick({0, 0, 0, 1, 5});
    strides[d] = random_.OneIn(4) ? -span : span;
    span *= shape.dims()[d];
  }
  reference::ForEachIndex(shape.dims(), [&](const Dims& index, std::int64_t) {
    reference::WriteBits(input, reference::Offset(index, literal_strides),
                         reference::ReadBits(input, reference::Offset(index, read_strides)));
  });
  return strides;
}

RandomProgram ProgramWriter::BuildProgram(bool strided) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (!is_used_[i] || random_.OneIn(12)) results_.push_back(values_[i].op);
  }
  if (results_.empty() || random_.OneIn(30)) results_.push_back(values_.back().op);
  std::vector<Shape> shapes;
  shapes.reserve(results_.size());
  for (const Op result : results_) shapes.push_back(PickLayout(result.shape().type(), result.shape().dims()));
  std::vector<Dims> strides;
  strides.reserve(inputs_.size());
  for (Literal& input : inputs_) strides.push_back(strided && random_.OneIn(2) ? PickStrides(input) : Dims());
  return {builder_.Build(builder_.Tuple(results_), Shape::Tuple(shapes)), inputs_, strides, exact_, random_.DrawBits()};
}

}  // namespace shapejit::test
