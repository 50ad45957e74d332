#pragma once

#include <optional>

#include "codegen/cuda/mapping.h"

namespace shapejit::codegen::cuda {

// The registers that hold the rows of a sliding window for one output. A thread tile has at most half as many again.
inline constexpr std::int64_t kMaxSlidingWords = 64;

// Returns a mapping for templates/slide.cuh if `stage` is a large window whose neighbours down some axis differ by one
// row.
std::optional<Mapping> ChooseSlideMapping(const Kernel& kernel, const Stage& stage, const Schedule& schedule,
                                          const Architecture& architecture, std::int64_t threads);

// The reduction of one row of a sliding window: the tap axis is gone, and the sliding axis counts input rows.
struct SlidingRow {
  Stage stage;
  Mapping mapping;
};
SlidingRow MakeSlidingRow(const Stage& stage, const Mapping& mapping);

}  // namespace shapejit::codegen::cuda
