#include "tests/xla/arrays.h"

#include <random>
#include <utility>

#include "ir/dims.h"
#include "ir/scalar.h"

namespace shapejit::test {
namespace {

Literal GenerateArray(const Shape& shape, auto next) {
  Literal literal(shape);
  const int size = SizeOf(shape.type());
  ir::ForEachOffset(shape, [&](std::int64_t offset) {
    ir::StoreBits(literal.data(), offset, size, ir::DoubleToBits(shape.type(), next()));
  });
  return literal;
}

}  // namespace

Literal MakeF32(Dims dims, const std::vector<double>& values) {
  return Literal::FromDoubles(Shape(Type::kF32, std::move(dims)), values);
}

Literal TabulateArray(const Shape& shape, const std::function<double(const Dims&)>& value) {
  std::int64_t position = 0;
  return GenerateArray(shape, [&] { return value(UnravelIndex(shape.dims(), position++)); });
}

Literal MakeSequence(const Shape& shape, double first) {
  return GenerateArray(shape, [&] { return first++; });
}

Literal SampleNormal(const Shape& shape, double mean, double deviation, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> distribution(mean, deviation);
  return GenerateArray(shape, [&] { return distribution(engine); });
}

Dims UnravelIndex(const Dims& dims, std::int64_t position) {
  Dims index(dims.size());
  for (std::size_t d = dims.size(); d-- > 0; position /= dims[d]) index[d] = position % dims[d];
  return index;
}

}  // namespace shapejit::test
