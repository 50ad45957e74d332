#pragma once

#include <cstdint>

namespace shapejit::codegen {

// What the planner knows about a target. The defaults describe an x86 core. Some fields are also knobs, and any value
// in a knob's range gives correct results.
struct Machine {
  // Memory.

  // Data that is this close together is read as one access.
  std::int64_t cache_line_bytes = 64;
  // Two tiles that write the same aligned range of this size slow each other down (false sharing). 1: they never do.
  std::int64_t coherence_bytes = 64;
  // Rows that are a multiple of this many bytes apart map to the same cache sets. 0: no stride conflicts.
  std::int64_t cache_conflict_stride = 4096;
  // Shorter contiguous runs waste bandwidth, so tiles do not split memory more finely.
  std::int64_t min_contiguous_bytes = 512;
  // How many such runs a hardware prefetcher reads beyond the current one. 0: there is no prefetcher.
  std::int64_t prefetch_run_count = 3;
  // Along contiguous memory, halos and the tiles that have them are multiples of this, so that rows stay aligned.
  std::int64_t halo_alignment_bytes = 1;

  // Scratch: the memory that the stages of one tile share.

  // Stages share a kernel only if its smallest tile is estimated to touch at most `max_tile_bytes`, of which at most
  // `max_scratch_bytes` are scratch. On x86 these are a core's share of L3, and a little more than L2.
  std::int64_t max_tile_bytes = std::int64_t{3} << 20;
  std::int64_t max_scratch_bytes = std::int64_t{768} << 10;
  // No kernel's scratch exceeds this, whatever the estimate was.
  std::int64_t scratch_capacity_bytes = INT64_MAX;

  // Parallel width. It depends on the target alone, never on the host, so that results have the same bits everywhere.

  // This many tiles keep every processor busy. A reduction with fewer outputs is split.
  std::int64_t target_tile_count = 16;
  // The same for a scan, which pays for a split with a second read of its input.
  std::int64_t target_scan_tile_count = 2;
  // Stages share a kernel only if that leaves this many tiles.
  std::int64_t min_tile_count = 4;
  // Work of this many bytes is not worth a second tile.
  std::int64_t serial_bytes = std::int64_t{96} << 10;
  // The threads over which the back end itself distributes the iterations of one stage, reductions included. With more
  // than one, a kernel of a single stage needs neither tiles nor a split.
  std::int64_t threads_per_stage = 1;

  // The most processors that can share one row of a row kernel (plan/row_fusion.h). 0: the back end has no row kernels.
  std::int64_t processors_per_row = 0;

  // Arithmetic. Costs are in simple vector instructions.

  // A store and a load cost about this much, so a tensor that is no more expensive is recomputed for each user.
  int max_recomputed_cost = 4;
  // A small map of the parameters, or the operand of a gather, is computed inside its user if it costs less than this,
  // which saves a kernel. 0: kernels are cheap to start.
  int max_prelude_cost = 0;
  // The registers in which the back end can slide a window down the rows, for one output. 0: it cannot.
  std::int64_t sliding_window_words = 0;
  // Whether a float maximum that propagates NaN is one instruction.
  bool has_nan_propagating_maximum = false;

  // The shortest contiguous run of a tile. A scan reads and writes down the same rows as its neighbouring tiles, so its
  // runs must also cover what their prefetchers fetch.
  constexpr std::int64_t GetMinRunBytes(bool is_scan) const {
    return min_contiguous_bytes * (is_scan ? 1 + prefetch_run_count : 1);
  }
  bool operator==(const Machine&) const = default;
};

}  // namespace shapejit::codegen
