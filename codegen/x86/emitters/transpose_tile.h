#pragma once

#include <cstdint>
#include <optional>

#include "codegen/x86/emitters/sweep.h"

namespace shapejit::codegen::x86 {

// One iteration of a map that transposes: `sweep`, unrolled for `row_count` indices of `unrolled_axis`, along which the
// transposed load is contiguous.
struct TransposeTile {
  Sweep sweep;
  int unrolled_axis = -1;
  std::int64_t row_count = 1;
  bool has_short_rows = false;  // The result's rows are short and adjacent, so they are written in address order.
};

// Returns nullopt unless the stage is a map with a load that is contiguous along an axis that the lanes do not cover.
std::optional<TransposeTile> PlanTransposeTile(const StageInfo& info);

}  // namespace shapejit::codegen::x86
