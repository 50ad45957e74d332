#include "codegen/cuda/vector_access.h"

#include <algorithm>
#include <numeric>

#include "codegen/kernel/affine.h"

namespace shapejit::codegen::cuda {
namespace {

void Cover(std::span<const std::int64_t> offsets, int width, bool exact, std::vector<VectorAccess>& vectors) {
  while (!offsets.empty()) {
    const std::int64_t start = FloorDiv(offsets.front(), width) * width;
    const auto inside = offsets.first(std::ranges::lower_bound(offsets, start + width) - offsets.begin());
    const bool in_both_halves = inside.front() < start + (width / 2) && inside.back() >= start + (width / 2);
    if (std::ssize(inside) == width || (in_both_halves && !exact)) {
      vectors.push_back({start, width});
    } else {
      Cover(inside, width / 2, exact, vectors);
    }
    offsets = offsets.subspan(inside.size());
  }
}

}  // namespace

int GetMaxVectorWidth(Type type, std::int64_t step) {
  return static_cast<int>(std::gcd(step, std::int64_t{kVectorBytes / SizeOf(type)}));
}

std::vector<VectorAccess> CoverWithVectors(std::span<const std::int64_t> offsets, int widest, bool exact) {
  std::vector<VectorAccess> vectors;
  Cover(offsets, widest, exact, vectors);
  return vectors;
}

}  // namespace shapejit::codegen::cuda
