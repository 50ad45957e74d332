#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "codegen/cuda/architecture.h"
#include "codegen/plan/knobs.h"
#include "codegen/plan/plan.h"

namespace shapejit::codegen::cuda {

// How a kernel uses the GPU; mapping.h defines the terms. Zero leaves a choice to the heuristics. Every value gives
// correct results: one that a stage cannot use is rounded to the nearest that it can.
struct Schedule {
  std::int64_t block_threads = 0;  // A power of two from 32 to 1024.
  // The shape of a thread tile.
  std::int64_t lanes = 0;            // Along the minor output axis.
  std::int64_t strip = 0;            // Along the output axis before it. For a sliding window, in windows.
  std::int64_t reduction_lanes = 0;  // Along the minor reduction axis.

  std::int64_t threads_per_reduction = 0;  // The size of a group in one block. A power of two.
  std::int64_t segments = 0;               // The blocks that share a reduction or a scan through global memory.
  std::int64_t cluster_size = 0;           // The blocks that share a row of a row kernel. A power of two.
  std::int64_t row_storage = 0;            // Where a row kernel keeps a row: 1 registers, 2 shared memory, 3 nowhere.
  std::int64_t unroll = 0;                 // The thread tiles that a thread loads before it waits for any.
  std::int64_t transpose_run = 0;  // The edge, in elements, of a transposed tile in shared memory. Under 8: no tile.
  std::int64_t max_blocks = 0;     // The largest grid. Blocks loop over the rest.

  bool operator==(const Schedule&) const = default;
};

inline constexpr auto kKnobs = std::to_array<Knob<Schedule>>({
    {"block_threads", GetField<Schedule, &Schedule::block_threads>, 0, 1024},
    {"lanes", GetField<Schedule, &Schedule::lanes>, 0, 16},
    {"strip", GetField<Schedule, &Schedule::strip>, 0, 8},
    {"fold_lanes", GetField<Schedule, &Schedule::reduction_lanes>, 0, 16},
    {"team", GetField<Schedule, &Schedule::threads_per_reduction>, 0, 1024},
    {"segments", GetField<Schedule, &Schedule::segments>, 0, 4096},
    {"cluster_size", GetField<Schedule, &Schedule::cluster_size>, 0, 8},
    {"row_storage", GetField<Schedule, &Schedule::row_storage>, 0, 3},
    {"unroll", GetField<Schedule, &Schedule::unroll>, 0, 8},
    {"transpose_run", GetField<Schedule, &Schedule::transpose_run>, 0, 256},
    {"max_blocks", GetField<Schedule, &Schedule::max_blocks>, 0, INT32_MAX},
});

// Limits each knob to its range.
Schedule ClampSchedule(Schedule schedule);
std::string ToString(const Schedule& schedule);

// The shared memory of a block that is reserved for the exchanges between its warps.
inline constexpr std::int64_t kMaxExchangeBytes = 16 << 10;
// Every architecture has this much shared memory for a tile's scratch.
inline constexpr std::int64_t kMaxScratchBytes = 48 << 10;

PlanOptions GetDefaultPlanOptions(const Architecture& architecture);

}  // namespace shapejit::codegen::cuda
