#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "codegen/plan/knobs.h"

namespace shapejit::codegen::x86 {

// kAvx2 includes FMA, F16C and BMI2. kAvx512 is the subsets F, BW, DQ and VL.
enum class Isa : std::uint8_t { kAvx2, kAvx512 };

constexpr std::string_view NameOf(Isa isa) { return isa == Isa::kAvx2 ? "avx2" : "avx512"; }

constexpr int GetVectorBytes(Isa isa) { return isa == Isa::kAvx2 ? 32 : 64; }
constexpr int GetVectorRegisterCount(Isa isa) { return isa == Isa::kAvx2 ? 16 : 32; }

// Values of Schedule::reduction_lanes.
constexpr std::int64_t kLanesAcrossOutputs = 1;
constexpr std::int64_t kLanesAlongReduction = 2;

// How a kernel's stages become loops. Any values give correct results. Unless stated, 0 selects a heuristic.
struct Schedule {
  // The number of vectors in one iteration of the inner loop.
  std::int64_t unroll = 0;
  // The number of elements that one iteration of a reduction combines into each accumulator.
  std::int64_t reduction_unroll = 0;
  // kLanesAcrossOutputs, or kLanesAlongReduction, which applies only to a reassociable reducer.
  std::int64_t reduction_lanes = 0;
  // A reduction down wide rows keeps its accumulators in memory, and reads this many rows in each pass. 0: never.
  std::int64_t reduction_rows = 4;
  // The number of output rows of overlapping windows in one iteration.
  std::int64_t window_rows = 0;
  // The number of output rows in one iteration of a transpose.
  std::int64_t transpose_rows = 0;
  // The latency, in cycles, of each partition that loop fission makes of a long dependency chain.
  std::int64_t fission_latency_cycles = 0;
  // The prefetch distance, in rows, of a reduction down columns. 0: no prefetch.
  std::int64_t prefetch_rows = 4;
  // Inputs of at least this size are prefetched for the next tile while a tile's later stages work in cache.
  std::int64_t prefetch_tile_bytes = std::int64_t{2} << 20;
  // Results of at least this size may be written with streaming stores, which bypass the caches.
  std::int64_t stream_bytes = std::int64_t{16} << 20;

  bool operator==(const Schedule&) const = default;
};

inline constexpr auto kKnobs = std::to_array<Knob<Schedule>>({
    {"unroll", GetField<Schedule, &Schedule::unroll>, 0, 8},
    {"fold_unroll", GetField<Schedule, &Schedule::reduction_unroll>, 0, 8},
    {"fold_lanes", GetField<Schedule, &Schedule::reduction_lanes>, 0, 2},
    {"fold_rows", GetField<Schedule, &Schedule::reduction_rows>, 0, 16},
    {"window_rows", GetField<Schedule, &Schedule::window_rows>, 0, 8},
    {"transpose_rows", GetField<Schedule, &Schedule::transpose_rows>, 0, 16},
    {"link_cycles", GetField<Schedule, &Schedule::fission_latency_cycles>, 0, 1024},
    {"prefetch_rows", GetField<Schedule, &Schedule::prefetch_rows>, 0, 64},
    {"prefetch_tile_bytes", GetField<Schedule, &Schedule::prefetch_tile_bytes>, 1, INT64_MAX},
    {"stream_bytes", GetField<Schedule, &Schedule::stream_bytes>, 1, INT64_MAX},
});

constexpr PlanOptions GetDefaultPlanOptions(Isa isa) {
  return isa == Isa::kAvx2 ? PlanOptions{.strided_pass_taps = 4, .scan_taps = 10} : PlanOptions();
}

}  // namespace shapejit::codegen::x86
