#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/x86/emitters/loop_nest.h"
#include "codegen/x86/emitters/stage_info.h"

namespace shapejit::codegen::x86 {

// How the vector lanes traverse some axes. One iteration covers `step` indices of axes[0] and all of the other axes.
struct Sweep {
  std::vector<int> axes;
  std::int64_t step = 1;
  int width = 1;  // The number of lanes in use.
};

// Returns the number of vectors per iteration, if the code for each is `copy_count` copies of the stage's graph.
std::int64_t ChooseUnrollFactor(const StageInfo& info, std::int64_t copy_count);

// Returns the number of vectors whose accumulators a loop carries in registers.
std::int64_t ChooseAccumulatorCount(const StageInfo& info);

// Chooses the trailing `axes` that the lanes cover, and a step of about `unroll_factor` vectors. Rows that would leave
// much of their last vector empty are merged: with 8 lanes, an iteration over [100, 3] may be 8 rows in 3 full vectors.
Sweep PlanSweep(const StageInfo& info, std::span<const int> axes, std::int64_t unroll_factor);

// Emits loops over `axes`, outermost first. The step is sweep.step for sweep.axes[0], `unrolled_step` for
// `unrolled_axis`, and otherwise 1. The other axes of `sweep` get no loop.
void EmitSweepLoops(LoopNest& nest, std::span<const int> axes, const Sweep& sweep, const LoopNest::Body& body,
                    int unrolled_axis = -1, std::int64_t unrolled_step = 1);

}  // namespace shapejit::codegen::x86
