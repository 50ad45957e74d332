#include "tests/support/values.h"

#include <cmath>
#include <set>

#include "reference/scalar.h"

namespace shapejit::test {
namespace {

std::vector<std::uint64_t> FindEdgeBits(Type type) {
  if (type == Type::kPred) return {0, 1};
  const int width = 8 * SizeOf(type);
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
  std::set<std::uint64_t> edges;
  const auto add_with_neighbors = [&](std::uint64_t bits) {
    for (const std::uint64_t neighbor : {bits - 1, bits, bits + 1}) {
      edges.insert(neighbor & mask);
      edges.insert((IsFloat(type) ? neighbor ^ (std::uint64_t{1} << (width - 1)) : -neighbor) & mask);
    }
  };
  if (IsFloat(type)) {
    for (const double x : {0.0,           0.5,     1.0,      1.5,      2.5,      127.0,     128.0,      255.0,
                           256.0,         257.0,   2049.0,   0x1p15,   65504.0,  65520.0,   0x1p16,     0x1p23,
                           0x1.000001p24, 0x1p31,  0x1p32,   0x1p52,   0x1p63,   0x1p64,    0x1.ffp127, 0x1.ffffffp127,
                           0x1p-14,       0x1p-25, 0x1p-126, 0x1p-134, 0x1p-150, 0x1p-1022, HUGE_VAL}) {
      add_with_neighbors(reference::Encode({.real = x}, type));
    }
    add_with_neighbors(reference::Encode({.real = NAN}, type));
    return {edges.begin(), edges.end()};
  }
  for (const int power : {0, 1, 3, 4, 5, 6, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63})
    add_with_neighbors(std::uint64_t{1} << power);
  // Halfway between two floats, where double rounding changes the result.
  for (const int top_bit : {30, 62, 63}) {
    for (const int precision : {8, 24})
      add_with_neighbors((std::uint64_t{1} << top_bit) + (std::uint64_t{1} << (top_bit - precision)));
  }
  return {edges.begin(), edges.end()};
}

}  // namespace

const std::vector<std::uint64_t>& GetEdgeBits(Type type) {
  static const auto kEdges = [] {
    std::array<std::vector<std::uint64_t>, kAllTypes.size()> edges;
    for (const Type element_type : kAllTypes) edges[static_cast<int>(element_type)] = FindEdgeBits(element_type);
    return edges;
  }();
  return kEdges[static_cast<int>(type)];
}

}  // namespace shapejit::test
