#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "codegen/cuda/schedule.h"
#include "codegen/kernel/kernel.h"

namespace shapejit::codegen::cuda {

// The struct of templates/ that runs a stage.
enum class Skeleton : std::uint8_t { kMap, kReduce, kScan, kSlide, kRowMap, kRowReduce, kRowColumns };

// Which of the generated code's three indices counts the thread tiles along an axis.
enum class Counter : std::uint8_t { kTile, kOutputTile, kReductionTile };

// Rows of an odd length start at any element of a 16-byte vector. Along `axis`, each row's thread tiles are then moved
// back to the previous multiple of the vector, and masked at both ends. Every access with the terms of `offset` is
// aligned.
struct Shift {
  int axis = 0;
  Affine offset;  // From the start of its buffer.
};

// How the positions of one stage are assigned to threads.
//
// The axes are split into thread tiles, which a thread evaluates as straight-line code. A tile of the output axes is an
// output tile, and one of the reduction axes is a reduction tile. A group of threads shares each output tile, and takes
// its reduction tiles in rounds. A pass is as many output tiles as a block takes at once. If there are too few passes
// to fill the GPU, the rounds are split into segments, one for each block.
//
// For the row sums of f32[1000,512], a thread tile is 1x4: one 16-byte load. That makes 1000 output tiles of 128
// reduction tiles each. Groups of 64 threads take a row in one round of two tiles, and a block of 256 threads takes 4
// rows in a pass.
//
// stage_mapping.h, slide_mapping.h and row_mapping.h choose mappings.
struct Mapping {
  // Derives the counts from the other arguments.
  Mapping(const Stage& stage, Dims shape, std::vector<Counter> counters, std::optional<Shift> shift = {});

  Dims shape;        // Of a thread tile: 1 along the kernel's tile axes.
  Dims tile_counts;  // Of thread tiles, along each axis.
  std::vector<Counter> counters;
  std::optional<Shift> shift;
  std::int64_t output_tile_count = 1;
  std::int64_t reduction_tile_count = 1;
  std::int64_t lanes = 1;        // The outputs in a thread tile.
  std::int64_t length = 1;       // The elements that a thread tile reduces into each of them.
  std::int64_t state_words = 0;  // The registers that hold the accumulators of a thread tile.

  Skeleton skeleton = Skeleton::kMap;  // kMap also for a reduce that has one reduction tile.
  std::int64_t threads = kWarpThreads;
  std::int64_t group_size = 1;   // Within one block.
  std::int64_t rank_stride = 1;  // The distance between the threads of a group.
  std::int64_t segment_count = 1;
  std::int64_t unroll = 1;
  std::int64_t exchange_offset = 0;  // In shared memory.

  // For kSlide: a thread takes `strip_length` outputs along `sliding_axis`, whose window is the reduction axis
  // `tap_axis`.
  int sliding_axis = -1;
  int tap_axis = -1;
  std::int64_t strip_length = 1;

  // For the skeletons of a row kernel, whose output tiles are rows and whose reduction tiles are the vectors of a row.
  std::int64_t cluster_size = 1;
  std::int64_t rows_per_tile = 1;
  std::map<std::uint64_t, int> row_packs;  // For an index into Graph::accesses, its first pack in RowMapping::packs.

  bool IsRowStage() const { return skeleton >= Skeleton::kRowMap; }
  std::int64_t GetOutputTilesPerPass() const;
  std::int64_t GetPassCount() const { return CeilDiv(output_tile_count, GetOutputTilesPerPass()); }
  // Of one segment.
  std::int64_t GetRoundCount() const;
  // One past the highest value that the skeleton passes for each index. It exceeds the count if the last pass or round
  // is partial.
  std::int64_t GetOutputTileLimit() const;
  std::int64_t GetReductionTileLimit() const;

  std::int64_t GetRanksPerWarp() const;
  // The number of nodes at each level of a segmented scan's look-back tree. Empty for other stages.
  Dims GetLookBackLevels() const;
  // The shared memory in which warps exchange aggregates. With segments, its last word holds a ticket.
  std::int64_t GetExchangeBytes() const;
  // The global memory through which segments communicate, and the part at its start that must be zero.
  std::int64_t GetWorkspaceBytes() const;
  std::int64_t GetZeroedBytes() const;
};

// Assigns the tile, output and reduction axes of `stage` to the counters of the same names.
std::vector<Counter> GetDefaultCounters(const Stage& stage);

// Returns the shift that aligns `access` for thread tiles of `shape`, if it is contiguous along `axis` and would be
// misaligned without one.
std::optional<Shift> FindShift(const Kernel& kernel, const Stage& stage, const Access& access, const Dims& shape,
                               int axis);

// Whether the blocks share the passes of the kernel's only stage. Otherwise a block or a group runs a whole tile.
bool IsSpread(const Kernel& kernel);

// The 32-bit registers that one value takes.
inline int GetWordCount(Type type) { return SizeOf(type) == 8 ? 2 : 1; }
// The same for all the accumulators of one output.
std::int64_t GetWordCount(const Reducer& reducer);

inline std::int64_t CeilPow2(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(n, INT64_MAX / 2)));
}
inline std::int64_t FloorPow2(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(n, 1)));
}
// Returns the smallest unrolling that takes as few rounds for `count` tiles as `max_unroll` does.
inline std::int64_t BalanceUnroll(std::int64_t count, std::int64_t max_unroll) {
  return CeilDiv(count, CeilDiv(count, max_unroll));
}

}  // namespace shapejit::codegen::cuda
