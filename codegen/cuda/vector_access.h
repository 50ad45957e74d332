#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "shapejit/shape.h"

namespace shapejit::codegen::cuda {

inline constexpr int kVectorBytes = 16;
inline constexpr std::int64_t kLineBytes = 128;

// The elements that one instruction loads or stores. `width` is a power of two that divides `start`.
struct VectorAccess {
  std::int64_t start = 0;
  int width = 1;
};

// The widest vector of `type` that stays aligned when a multiple of `step` is added to its start.
int GetMaxVectorWidth(Type type, std::int64_t step);

// The fewest vectors, of at most `widest` elements, that cover the ascending and distinct `offsets`. If `exact` they
// cover nothing else. This one rule rounds runs, reversed runs, strides, interleaved channels and the overlapping taps
// of windows into vector accesses.
std::vector<VectorAccess> CoverWithVectors(std::span<const std::int64_t> offsets, int widest, bool exact);

// Whether a load may cover elements that it does not use. A buffer with gaps does not own all of them, and another
// block may be writing those of a result.
inline bool AllowsOverread(const Buffer& buffer) { return buffer.dense && (buffer.IsScratch() || !buffer.written); }

}  // namespace shapejit::codegen::cuda
