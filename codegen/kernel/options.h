#pragma once

#include <cstdint>

#include "codegen/kernel/machine.h"

namespace shapejit::codegen {

// The part of a schedule that every target shares: which algorithms run, and how work is split into kernels and tiles.
// Any positive values give correct results. The defaults were measured on x86.
struct PlanOptions {
  Machine machine;

  // A window is reduced in passes of about this many taps: 3x3 is one pass, and anything larger is separated.
  std::int64_t pass_taps = 9;
  // The same for a pass that strides along the minor axis, where every tap costs shuffles.
  std::int64_t strided_pass_taps = 9;
  // From this many taps along one axis, a window becomes block prefix and suffix scans. A scan along the minor axis
  // costs shuffles, so it pays off later.
  std::int64_t scan_taps = 17;
  std::int64_t minor_scan_taps = 37;
  // A scanned block is as long as the window, unless a strip of it would exceed this, which must fit in L2.
  std::int64_t scan_block_bytes = std::int64_t{320} << 10;

  // A split reduction has chunks of at least this much input, so that each repays the cost of scheduling it.
  std::int64_t chunk_bytes = std::int64_t{256} << 10;

  // A tile grows until its cost reaches this: the bytes that it touches, or its arithmetic counted in bytes if that is
  // more. The first is for a kernel of one stage. One of several reads its data again, and stays closer to L1's size.
  std::int64_t tile_bytes = std::int64_t{64} << 10;
  std::int64_t fused_tile_bytes = std::int64_t{48} << 10;
  // Tiles with halos shrink until their scratch is at most this, about half of L2.
  std::int64_t halo_scratch_bytes = std::int64_t{256} << 10;

  bool operator==(const PlanOptions&) const = default;
};

}  // namespace shapejit::codegen
