#include "codegen/cuda/stage_mapping.h"

#include <algorithm>
#include <limits>

#include "codegen/cuda/cost_model.h"
#include "codegen/cuda/slide_mapping.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

// These bound the registers and the code of a thread tile: its outputs, its positions and its accumulators.
constexpr int64_t kMaxLanes = 48;
constexpr int64_t kMaxPositions = 256;
constexpr int64_t kMaxNodes = 2048;
constexpr int64_t kMaxStateWords = 16;
// A reduction of up to 4x4 elements is always one thread tile, and one of up to 7x7 may be.
constexpr int64_t kMaxUnrolledReduction = 16;
constexpr int64_t kMaxTileReductionLength = 49;
// The registers that a thread's loads in flight should fill, to cover the latency of memory. A single map needs only
// half, since none of its warps waits for another. A segment of a scan needs twice as many, since it also waits for its
// look-back.
constexpr int64_t kWordsInFlight = 16;
constexpr int64_t kMaxUnroll = 8;
constexpr int64_t kDefaultBlockThreads = 256;
// A tile of this many positions takes so much of L1 that few fit on a multiprocessor.
constexpr int64_t kLargeTilePositions = 16 << 10;
// A segment gives each thread at least this many reduction tiles, which repays its counter and its partial result.
constexpr int64_t kMinTilesPerSegmentThread = 8;

int64_t ChooseBlockThreads(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture) {
  if (schedule.block_threads > 0) return std::max(FloorPow2(schedule.block_threads), kWarpThreads);
  int64_t position_count = 1;
  for (const Stage& stage : kernel.stages) {
    // The taps of a small window are one thread's work.
    const int64_t all = Product(std::span(stage.extents).subspan(kernel.tiles.size()));
    const int64_t length = stage.GetReductionLength();
    position_count = std::max(position_count, length <= kMaxUnrolledReduction ? all / length : all);
  }
  if (IsSpread(kernel)) return std::clamp(CeilPow2(position_count), kWarpThreads, kDefaultBlockThreads);
  // Few or large tiles need large blocks to fill the GPU. A thread then takes one f32 vector, and otherwise four.
  const bool has_few_tiles = kernel.GetTileCount() < architecture.GetThreadsToFill() / kDefaultBlockThreads;
  const bool needs_large_blocks = has_few_tiles || position_count >= kLargeTilePositions;
  return std::clamp(CeilPow2(CeilDiv(position_count, has_few_tiles ? 4 : 16)), kWarpThreads,
                    needs_large_blocks ? 2 * kDefaultBlockThreads : kDefaultBlockThreads);
}

class MappingSearch {
 public:
  MappingSearch(const Kernel& kernel, const Stage& stage, const Schedule& schedule, const Architecture& architecture,
                int64_t threads)
      : kernel_(kernel),
        stage_(stage),
        schedule_(schedule),
        threads_(threads),
        threads_to_fill_(architecture.GetThreadsToFill()),
        first_output_axis_(stage.tile_axis_count),
        first_reduction_axis_(stage.GetFirstReductionAxis()),
        model_(kernel, stage, architecture),
        leading_(stage.GetLeadingAccess()) {}

  Mapping FindBest() {
    Dims shape(stage_.extents.size(), 1);
    for (int axis = 0; axis < stage_.GetAxisCount(); ++axis) {
      choices_.push_back(GetCandidateLengths(axis));
      shape[axis] = choices_.back().front();
    }
    best_ = CompleteMapping(shape, std::nullopt);  // The smallest thread tile is always allowed.
    best_cost_ = model_.EstimateCost(*best_);
    EnumerateShapes(0, shape, 1);
    return *best_;
  }

 private:
  int64_t GetForcedLength(int axis) const {
    if (axis >= first_reduction_axis_) return axis == stage_.GetAxisCount() - 1 ? schedule_.reduction_lanes : 0;
    return axis == first_reduction_axis_ - 1   ? schedule_.lanes
           : axis == first_reduction_axis_ - 2 ? schedule_.strip
                                               : 0;
  }

  // A loop over a small reduction would only make a thread wait for memory several times.
  bool IsReductionSmall() const {
    const int64_t length = stage_.GetReductionLength();
    return schedule_.reduction_lanes == 0 && schedule_.threads_per_reduction == 0 && length <= kMaxUnrolledReduction &&
           4 * length * CountNodes() <= kMaxNodes;
  }

  int64_t CountNodes() const {
    return std::ssize(stage_.graph.nodes()) + std::ssize(stage_.reduction.reducer.graph.nodes());
  }

  // In ascending order: powers of two along the two minor axes of each kind and along contiguous ones, and short axes
  // whole.
  Dims GetCandidateLengths(int axis) const {
    if (axis < first_output_axis_) return {1};
    const int64_t extent = stage_.extents[axis];
    if (const int64_t forced = GetForcedLength(axis); forced > 0) return {std::min(forced, extent)};
    const bool is_reduction_axis = axis >= first_reduction_axis_;
    if (is_reduction_axis && IsReductionSmall()) return {extent};
    const int from_minor = (is_reduction_axis ? stage_.GetAxisCount() : first_reduction_axis_) - 1 - axis;
    const bool contiguous = std::ranges::any_of(
        stage_.graph.accesses(), [&](const Access& load) { return std::abs(load.offset.GetScale(axis)) == 1; });
    Dims choices{1};
    if (from_minor < 2 || (contiguous && !is_reduction_axis)) {
      for (int64_t length = 2; length < std::min<int64_t>(extent, 17); length *= 2) choices.push_back(length);
    } else if (from_minor == 2 && !is_reduction_axis && extent > 2) {
      choices.push_back(2);
    }
    if (extent > 1 && extent <= (is_reduction_axis ? kMaxTileReductionLength : 16) &&
        (is_reduction_axis || from_minor < 3 || contiguous)) {
      choices.push_back(extent);
    }
    return choices;
  }

  void EnumerateShapes(int axis, Dims& shape, int64_t positions) {
    if (axis == stage_.GetAxisCount()) return TryShape(shape);
    for (const int64_t length : choices_[axis]) {
      if (positions * length > (axis < first_reduction_axis_ ? kMaxLanes : kMaxPositions)) break;
      shape[axis] = length;
      EnumerateShapes(axis + 1, shape, positions * length);
    }
  }

  // Reduction tiles run in row-major order, so a thread tile keeps that order only if it is whole along the axes after
  // its first.
  bool PreservesOrder(const Dims& shape) const {
    for (int axis = first_reduction_axis_; axis + 1 < stage_.GetAxisCount(); ++axis) {
      if (shape[axis] > 1 && shape[axis + 1] < stage_.extents[axis + 1]) return false;
    }
    return true;
  }

  void TryShape(const Dims& shape) {
    const bool is_reassociable = stage_.reduction.reducer.IsReassociable();
    if (!is_reassociable && !PreservesOrder(shape)) return;
    TryMapping(CompleteMapping(shape, std::nullopt));
    // A shift may vary with the outputs but not within one, so it is along the last axis.
    const int minor_axis = stage_.GetAxisCount() - 1;
    if (minor_axis < first_output_axis_ ||
        (stage_.kind != StageKind::kMap && (!is_reassociable || stage_.reduction_axis_count == 0)))
      return;
    if (std::optional<Shift> shift = FindShift(kernel_, stage_, leading_, shape, minor_axis)) {
      TryMapping(CompleteMapping(shape, std::move(shift)));
    }
  }

  void TryMapping(const Mapping& mapping) {
    const int64_t node_count = CountNodes();
    // Large fused expressions still get one f32 vector.
    if (mapping.lanes * mapping.length > std::max<int64_t>(kMaxNodes / node_count, node_count < kMaxNodes ? 4 : 1))
      return;
    if (mapping.length > kMaxTileReductionLength) return;
    const int64_t live_words = mapping.state_words * (mapping.skeleton == Skeleton::kScan ? mapping.length : 1);
    if (mapping.skeleton != Skeleton::kMap && (mapping.state_words > kMaxStateWords || live_words > 2 * kMaxStateWords))
      return;
    if (const double cost = model_.EstimateCost(mapping); cost < best_cost_) {
      best_ = mapping;
      best_cost_ = cost;
    }
  }

  Mapping CompleteMapping(const Dims& shape, std::optional<Shift> shift) {
    Mapping mapping(stage_, shape, GetDefaultCounters(stage_), std::move(shift));
    mapping.threads = threads_;
    if (stage_.kind == StageKind::kScan) mapping.skeleton = Skeleton::kScan;
    if (stage_.kind == StageKind::kReduce && mapping.reduction_tile_count > 1) mapping.skeleton = Skeleton::kReduce;
    const bool is_parallel = mapping.reduction_tile_count > 1 && stage_.reduction.reducer.IsReassociable();
    if (is_parallel) ChooseThreadGroup(mapping);
    if (is_parallel && IsSpread(kernel_)) ChooseSegments(mapping);
    ChooseUnroll(mapping);
    if (mapping.GetExchangeBytes() > kMaxExchangeBytes) mapping.segment_count = 1;
    return mapping;
  }

  // The distance in memory from one thread tile to the next, among those of the axes in [first, end).
  int64_t GetTileStrideBytes(const Mapping& mapping, int first, int end) const {
    for (int axis = end - 1; axis >= first; --axis) {
      const int64_t scale = std::abs(leading_.offset.GetScale(axis));
      if (mapping.tile_counts[axis] > 1 && scale > 0) {
        return scale * mapping.shape[axis] * SizeOf(kernel_.buffers[leading_.buffer].type);
      }
    }
    return std::numeric_limits<int64_t>::max();
  }

  void ChooseThreadGroup(Mapping& mapping) const {
    const int64_t output_stride = GetTileStrideBytes(mapping, first_output_axis_, first_reduction_axis_);
    const int64_t reduction_stride = GetTileStrideBytes(mapping, first_reduction_axis_, stage_.GetAxisCount());
    const bool is_along_rows = reduction_stride < output_stride || mapping.output_tile_count == 1;

    // Enough threads to fill the GPU or the block, as long as each has two reduction tiles.
    const int64_t available = IsSpread(kernel_) ? threads_to_fill_ : threads_;
    int64_t group_size =
        std::min(FloorPow2(available / mapping.output_tile_count), CeilPow2(CeilDiv(mapping.reduction_tile_count, 2)));
    if (is_along_rows) {
      // A group reads whole cache lines. A long row gets more threads, but a scan or a tile would pay for them in
      // barriers.
      const int64_t for_one_line =
          CeilPow2(std::min(mapping.reduction_tile_count, CeilDiv(kLineBytes, reduction_stride)));
      const int64_t for_one_round = CeilPow2(CeilDiv(mapping.reduction_tile_count, kMaxUnroll));
      const int64_t limit = stage_.kind == StageKind::kScan || !IsSpread(kernel_) ? kWarpThreads : threads_;
      group_size = std::max({group_size, std::min(for_one_line, kWarpThreads), std::min(for_one_round, limit)});
    }
    if (schedule_.threads_per_reduction > 0) {
      group_size = std::min(FloorPow2(schedule_.threads_per_reduction), CeilPow2(mapping.reduction_tile_count));
    }

    // Down columns, neighbouring threads take neighbouring outputs: at least half a cache line, and a whole one where
    // segments can make up the parallelism.
    const int64_t min_run_bytes =
        IsSpread(kernel_) && schedule_.threads_per_reduction == 0 ? kLineBytes : kLineBytes / 2;
    const int64_t max_rank_stride = is_along_rows ? 1 : std::min(CeilPow2(mapping.output_tile_count), kWarpThreads);
    const int64_t min_rank_stride =
        std::min({CeilPow2(CeilDiv(min_run_bytes, output_stride)), max_rank_stride, kWarpThreads / 2});
    for (mapping.group_size = std::min(group_size, threads_ / min_rank_stride);; mapping.group_size /= 2) {
      mapping.rank_stride = mapping.group_size == 1 ? 1 : std::min(threads_ / mapping.group_size, max_rank_stride);
      if (mapping.GetExchangeBytes() <= kMaxExchangeBytes) break;
    }
  }

  void ChooseSegments(Mapping& mapping) const {
    const int64_t tiles_per_thread = CeilDiv(mapping.reduction_tile_count, mapping.group_size);
    const int64_t thread_count = mapping.GetPassCount() * threads_;
    if (mapping.skeleton == Skeleton::kReduce) {
      // Up to two waves of blocks, so that the last is never most of the time.
      const int64_t useful =
          std::min(2 * threads_to_fill_ / thread_count, tiles_per_thread / kMinTilesPerSegmentThread);
      mapping.segment_count =
          std::clamp<int64_t>(schedule_.segments > 0 ? schedule_.segments : useful, 1, tiles_per_thread);
      return;
    }
    // A segment of a scan is one round, which stays in registers during the look-back. That needs two ranks in a warp.
    const int64_t unroll = std::min(GetMaxScanUnroll(mapping, 2 * kWordsInFlight), GetMaxUnrollByCodeSize(mapping));
    const int64_t segment_count = CeilDiv(tiles_per_thread, schedule_.unroll > 0 ? schedule_.unroll : unroll);
    const bool is_useful =
        schedule_.segments > 0 ? schedule_.segments > 1 : thread_count < threads_to_fill_ && segment_count > 2;
    // Mailboxes have 32-bit indices, and the tree has about two nodes for each segment at most.
    const bool fits = Product({{mapping.GetOutputTileLimit(), segment_count, mapping.state_words}}) < INT32_MAX / 4;
    if (is_useful && fits && mapping.GetRanksPerWarp() > 1) mapping.segment_count = segment_count;
  }

  static int64_t GetMaxScanUnroll(const Mapping& mapping, int64_t word_count) {
    return std::clamp<int64_t>(word_count / (mapping.state_words * mapping.length), 1, kMaxUnroll);
  }

  int64_t GetMaxUnrollByCodeSize(const Mapping& mapping) const {
    return std::max<int64_t>(kMaxNodes / (mapping.lanes * mapping.length * std::ssize(stage_.graph.nodes())), 1);
  }

  void ChooseUnroll(Mapping& mapping) {
    const bool is_map = mapping.skeleton == Skeleton::kMap;
    const bool is_scan = mapping.skeleton == Skeleton::kScan;
    const int64_t tiles_per_thread =
        is_map ? CeilDiv(mapping.output_tile_count, threads_)
               : CeilDiv(mapping.reduction_tile_count, mapping.group_size * mapping.segment_count);
    if (is_scan && mapping.segment_count > 1) {
      mapping.unroll = tiles_per_thread;
      return;
    }
    const int64_t loaded_words = std::max<int64_t>(model_.CountLoadedWords(mapping), is_map ? mapping.lanes : 1);
    const int64_t words_in_flight = is_map && IsSpread(kernel_) ? kWordsInFlight / 2 : kWordsInFlight;
    int64_t limit = std::min(
        {words_in_flight / loaded_words, is_map ? kMaxUnroll / 2 : kMaxUnroll, GetMaxUnrollByCodeSize(mapping)});
    if (is_scan) limit = std::min(limit, GetMaxScanUnroll(mapping, kWordsInFlight));
    // A small map rather keeps two waves of threads.
    if (is_map && IsSpread(kernel_)) limit = std::min(limit, mapping.output_tile_count / (2 * threads_to_fill_));
    mapping.unroll =
        BalanceUnroll(tiles_per_thread, schedule_.unroll > 0 ? schedule_.unroll : std::max<int64_t>(limit, 1));
  }

  const Kernel& kernel_;
  const Stage& stage_;
  const Schedule& schedule_;
  int64_t threads_;
  int64_t threads_to_fill_;
  int first_output_axis_;
  int first_reduction_axis_;
  CostModel model_;
  const Access& leading_;
  std::vector<Dims> choices_;
  std::optional<Mapping> best_;
  double best_cost_ = 0;
};

}  // namespace

std::vector<Mapping> ChooseStageMappings(const Kernel& kernel, const Schedule& schedule,
                                         const Architecture& architecture) {
  const int64_t threads = ChooseBlockThreads(kernel, schedule, architecture);
  std::vector<Mapping> mappings;
  for (const Stage& stage : kernel.stages) {
    std::optional<Mapping> sliding = ChooseSlideMapping(kernel, stage, schedule, architecture, threads);
    mappings.push_back(sliding ? *std::move(sliding)
                               : MappingSearch(kernel, stage, schedule, architecture, threads).FindBest());
    mappings.back().exchange_offset = kernel.scratch_bytes;
  }
  return mappings;
}

}  // namespace shapejit::codegen::cuda
