#include "codegen/cuda/schedule.h"

#include <algorithm>

#include "codegen/cuda/slide_mapping.h"
#include "codegen/cuda/vector_access.h"

namespace shapejit::codegen::cuda {

Schedule ClampSchedule(Schedule schedule) {
  for (const auto& knob : kKnobs) knob.field(schedule) = std::clamp(knob.field(schedule), knob.min, knob.max);
  return schedule;
}

std::string ToString(const Schedule& schedule) { return codegen::ToString<Schedule>(kKnobs, schedule); }

PlanOptions GetDefaultPlanOptions(const Architecture& architecture) {
  const Machine machine{
      .coherence_bytes = 1,
      .cache_conflict_stride = 0,
      .prefetch_run_count = 0,
      .halo_alignment_bytes = kVectorBytes,
      .max_tile_bytes = 256 << 10,  // A multiprocessor's L1.
      // Three blocks on a multiprocessor overlap their barriers.
      .max_scratch_bytes = std::max(kMaxScratchBytes, architecture.shared_bytes_per_block / 3),
      .scratch_capacity_bytes = architecture.shared_bytes_per_block - kMaxExchangeBytes,
      .target_tile_count = 4 * architecture.multiprocessor_count,
      .min_tile_count = architecture.multiprocessor_count / 2,
      .serial_bytes = 32 << 10,
      .threads_per_stage = architecture.GetThreadsToFill(),
      .processors_per_row = architecture.max_cluster_size,
      // An H100 issues about 10 instructions in the time of one byte. A stored and loaded bf16 is 4 bytes.
      .max_recomputed_cost = 40,
      .max_prelude_cost = 40,
      .sliding_window_words = kMaxSlidingWords,
      .has_nan_propagating_maximum = true,
  };
  return {.machine = machine,
          .pass_taps = 16,  // A thread has the registers for 4x4 taps.
          .strided_pass_taps = 16,
          .fused_tile_bytes = 64 << 10,
          .halo_scratch_bytes = 24 << 10};  // Eight such blocks fit on a multiprocessor.
}

}  // namespace shapejit::codegen::cuda
