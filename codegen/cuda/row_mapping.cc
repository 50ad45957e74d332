#include "codegen/cuda/row_mapping.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "codegen/cuda/vector_access.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

// The values of a row that a thread keeps in registers, counted as f32. With the temporaries that is about 64
// registers, or 1024 threads on a multiprocessor. Several operands get half as many again, or each would have too few
// loads in flight.
constexpr int64_t kResidentWords = 32;
// A larger block would be alone on its multiprocessor, which then loads nothing while the block computes.
constexpr int64_t kMaxGroupThreads = 512;
constexpr int64_t kMinRowBlockThreads = 128;
// The barriers of a cluster pay off only for a row that gives each thread of one block this many vectors.
constexpr int64_t kMinVectorsForCluster = 4;
// The vectors in flight for a thread that loops over a row.
constexpr int64_t kLoopUnroll = 4;
// These bound the straight-line code of a thread: its vectors, and its scalar ops.
constexpr int64_t kMaxUnrolledVectors = 16;
constexpr int64_t kMaxRowNodes = 8 << 10;

// The blocks that share a row, and the threads of each.
struct RowGroup {
  int64_t size = 1;
  int64_t cluster_size = 1;
};

class RowMapper {
 public:
  RowMapper(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture)
      : kernel_(kernel), schedule_(schedule), architecture_(architecture) {}

  RowMapping Run() && {
    const auto indices = std::views::iota(0UZ, kernel_.stages.size());
    result_.main_stage =
        std::ranges::max(indices, {}, [&](std::size_t index) { return Product(GetInnerExtents(index)); });
    for (const std::size_t index : indices) result_.stages.push_back(MakeStageMapping(index));
    for (const std::size_t index : indices) {
      if (CoversRow(index)) AssignPacks(index);
    }
    ChooseStorage();
    return std::move(result_);
  }

 private:
  bool IsColumnStage(std::size_t index) const { return index + kernel_.column_stage_count >= kernel_.stages.size(); }
  bool CoversRow(std::size_t index) const { return GetInnerExtents(index) == GetInnerExtents(result_.main_stage); }

  // Returns the stage's axes in the order that all stages share: those that count rows, then those within a row.
  std::vector<int> GetAxisOrder(std::size_t index) const {
    const Stage& stage = kernel_.stages[index];
    std::vector<int> axes(std::from_range, std::views::iota(0, stage.GetAxisCount()));
    if (IsColumnStage(index)) std::rotate(axes.begin() + stage.tile_axis_count, axes.end() - 1, axes.end());
    return axes;
  }

  int GetRowAxisCount() const { return static_cast<int>(kernel_.tiles.size()) + (kernel_.rows_per_tile > 1 ? 1 : 0); }

  Dims GetInnerExtents(std::size_t index) const {
    Dims extents;
    for (const int axis : GetAxisOrder(index) | std::views::drop(GetRowAxisCount()))
      extents.push_back(kernel_.stages[index].extents[axis]);
    return extents;
  }

  // One vector of the narrowest contiguous access, and at most two of the widest.
  int64_t ChooseLanes(std::size_t index) const {
    int min_size = kVectorBytes / 2;
    int max_size = 1;
    for (std::size_t other = 0; other < kernel_.stages.size(); ++other) {
      if (GetInnerExtents(other) != GetInnerExtents(index)) continue;
      const int minor_axis = GetAxisOrder(other).back();
      ForEachAccess(kernel_.stages[other], [&](const Access& access) {
        if (std::abs(access.offset.GetScale(minor_axis)) != 1) return;
        min_size = std::min(min_size, SizeOf(kernel_.buffers[access.buffer].type));
        max_size = std::max(max_size, SizeOf(kernel_.buffers[access.buffer].type));
      });
    }
    const int64_t lanes = schedule_.reduction_lanes > 0
                              ? schedule_.reduction_lanes
                              : std::min(kVectorBytes / min_size, 2 * kVectorBytes / max_size);
    return FloorPow2(std::min(lanes, GetInnerExtents(index).back()));
  }

  Mapping MakeStageMapping(std::size_t index) const {
    const Stage& stage = kernel_.stages[index];
    const std::vector<int> axes = GetAxisOrder(index);
    std::vector<Counter> counters(axes.size(), Counter::kReductionTile);
    for (const int axis : axes | std::views::take(GetRowAxisCount())) counters[axis] = Counter::kOutputTile;
    Dims shape(axes.size(), 1);
    std::optional<Shift> shift;
    if (!GetInnerExtents(index).empty()) {
      shape[axes.back()] = ChooseLanes(index);
      // The stages that share vectors share their shift. A thread that accumulates columns must keep the same ones.
      const Stage& reference = kernel_.stages[CoversRow(index) ? result_.main_stage : index];
      if (kernel_.column_stage_count == 0)
        shift = FindShift(kernel_, reference, reference.GetLeadingAccess(), shape, axes.back());
    }
    Mapping mapping(stage, std::move(shape), std::move(counters), std::move(shift));
    mapping.skeleton = IsColumnStage(index)            ? Skeleton::kRowColumns
                       : stage.kind == StageKind::kMap ? Skeleton::kRowMap
                                                       : Skeleton::kRowReduce;
    mapping.rows_per_tile = kernel_.rows_per_tile;
    return mapping;
  }

  // Whether `load` reads an aligned vector of `width` elements that differs from row to row.
  bool IsRowVector(std::size_t index, const Access& load, int64_t width) const {
    const Buffer& buffer = kernel_.buffers[load.buffer];
    const Mapping& mapping = result_.stages[index];
    const int minor_axis = GetAxisOrder(index).back();
    const Affine offset = load.offset - buffer.offsets.low;
    const bool varies_by_row =
        mapping.output_tile_count == 1 || std::ranges::any_of(offset.terms, [&](const Affine::Term& term) {
          return mapping.counters[term.axis] == Counter::kOutputTile;
        });
    if (buffer.IsScratch() || !AllowsOverread(buffer) || !load.guards.empty() || offset.GetScale(minor_axis) != 1 ||
        !varies_by_row)
      return false;
    if (mapping.shift)
      return offset.terms == mapping.shift->offset.terms &&
             (offset.constant - mapping.shift->offset.constant) % width == 0;
    return offset.constant % width == 0 && std::ranges::all_of(offset.terms, [&](const Affine::Term& term) {
             return term.axis == minor_axis || term.scale % width == 0;
           });
  }

  void AssignPacks(std::size_t index) {
    const Stage& stage = kernel_.stages[index];
    Mapping& mapping = result_.stages[index];
    const int64_t lanes = mapping.lanes * mapping.length;
    for (const Node& node : stage.graph.nodes()) {
      if (node.kind != NodeKind::kLoad || node.args[0] != kNoNode) continue;
      const Access& load = stage.graph.access(node);
      const int64_t width = std::min<int64_t>(lanes, kVectorBytes / SizeOf(node.type));
      if (!IsRowVector(index, load, width)) continue;
      Dims key{load.buffer, load.offset.constant};
      for (const int axis : GetAxisOrder(index)) key.push_back(load.offset.GetScale(axis));
      const auto [entry, is_new] = first_packs_.try_emplace(std::move(key), static_cast<int>(result_.packs.size()));
      mapping.row_packs[node.payload] = entry->second;
      shares_packs_ = shares_packs_ || !is_new;
      if (!is_new) continue;
      resident_words_ += lanes * GetWordCount(node.type);
      for (int64_t lane = 0; lane < lanes; lane += width) {
        result_.packs.push_back({index, node.payload, lane, width, result_.vector_bytes});
        result_.vector_bytes += width * SizeOf(node.type);
      }
    }
  }

  // Returns how many vectors a thread can keep in registers and unroll.
  int64_t GetMaxResidentVectors() const {
    int64_t word_count = std::max<int64_t>(resident_words_, 1);
    int64_t node_count = 1;
    for (const auto& [stage, mapping] : std::views::zip(kernel_.stages, result_.stages)) {
      if (mapping.skeleton == Skeleton::kRowColumns) word_count += mapping.state_words;
      node_count += mapping.lanes * mapping.length * std::ssize(stage.graph.nodes());
    }
    const int64_t budget = first_packs_.size() > 1 ? 3 * kResidentWords / 2 : kResidentWords;
    return std::clamp<int64_t>(std::min(budget / word_count, kMaxRowNodes / node_count), 1, kMaxUnrolledVectors / 2);
  }

  // Returns the smallest group whose threads take at most `max_vectors` each, or more if that fills the GPU better.
  RowGroup ChooseGroup(int64_t max_vectors) const {
    const int64_t vector_count = result_.stages[result_.main_stage].reduction_tile_count;
    const int64_t for_coalescing = std::min(kWarpThreads, FloorPow2(vector_count / 2));
    const int64_t max_useful = vector_count >= kMinVectorsForCluster * kMaxGroupThreads
                                   ? vector_count
                                   : std::min(vector_count, kMaxGroupThreads);
    const int64_t for_parallelism =
        std::min(CeilPow2(max_useful), FloorPow2(architecture_.GetThreadsToFill() / kernel_.GetTileCount()));
    const int64_t thread_count =
        std::max({CeilPow2(CeilDiv(vector_count, max_vectors)), for_coalescing, for_parallelism});
    const int64_t size = std::min(thread_count, kMaxGroupThreads);
    return {size, std::min(thread_count / size, architecture_.max_cluster_size)};
  }

  // Applies the schedule's overrides to `group`, and lays out the stages and the shared memory for it.
  void Configure(RowStorage storage, RowGroup group, int64_t max_unroll) {
    if (schedule_.threads_per_reduction > 0) group.size = FloorPow2(schedule_.threads_per_reduction);
    if (schedule_.cluster_size > 0)
      group.cluster_size = std::min(FloorPow2(schedule_.cluster_size), architecture_.max_cluster_size);
    int64_t threads = schedule_.block_threads > 0 ? std::max(FloorPow2(schedule_.block_threads), kWarpThreads)
                                                  : std::max(group.size, kMinRowBlockThreads);
    group.size = std::min(group.size, threads);
    if (group.cluster_size > 1) threads = group.size = std::max(group.size, kWarpThreads);

    result_.storage = storage;
    for (Mapping& mapping : result_.stages) {
      mapping.threads = threads;
      mapping.group_size = group.size;
      mapping.cluster_size = group.cluster_size;
      const int64_t vector_count = CeilDiv(mapping.reduction_tile_count, group.size * group.cluster_size);
      // Registers can be indexed only by constants.
      const bool is_unrolled = mapping.skeleton == Skeleton::kRowColumns ||
                               (storage == RowStorage::kRegisters && !mapping.row_packs.empty());
      mapping.unroll = is_unrolled ? vector_count
                                   : BalanceUnroll(vector_count, schedule_.unroll > 0 ? schedule_.unroll : max_unroll);
    }
    result_.shared_bytes =
        storage == RowStorage::kSharedMemory ? result_.GetVectorCount() * result_.vector_bytes * threads : 0;
    for (Mapping& mapping : result_.stages) {
      mapping.exchange_offset = result_.shared_bytes;
      result_.shared_bytes += mapping.GetExchangeBytes();
    }
  }

  bool Allows(RowStorage storage) const {
    return schedule_.row_storage == 0
               ? shares_packs_
               : schedule_.row_storage - 1 == static_cast<int>(storage) && !result_.packs.empty();
  }

  void ChooseStorage() {
    const int64_t max_vectors = GetMaxResidentVectors();
    const int64_t unroll = std::min(max_vectors, kLoopUnroll);
    const RowGroup group = ChooseGroup(max_vectors);
    if (Allows(RowStorage::kRegisters)) {
      Configure(RowStorage::kRegisters, group, unroll);
      const Mapping& main = result_.stages[result_.main_stage];
      if (CeilDiv(main.reduction_tile_count, main.group_size * main.cluster_size) <=
          (schedule_.row_storage > 0 ? kMaxUnrolledVectors : max_vectors))
        return;
    }
    if (Allows(RowStorage::kSharedMemory)) {
      // Two blocks on a multiprocessor overlap their phases. Failing that, one large block takes all of its memory.
      for (const int64_t block_count : {2, 1}) {
        for (int64_t cluster_size = 1; cluster_size <= architecture_.max_cluster_size; cluster_size *= 2) {
          Configure(RowStorage::kSharedMemory, {block_count == 1 ? kMaxBlockThreads : group.size, cluster_size},
                    unroll);
          const bool fits = result_.shared_bytes <= architecture_.shared_bytes_per_block &&
                            architecture_.CountResidentBlocks(kWarpThreads, result_.shared_bytes, 1) >= block_count;
          if (fits && kernel_.GetTileCount() * cluster_size >=
                          std::min(architecture_.multiprocessor_count, kernel_.GetTileCount() * group.cluster_size))
            return;
        }
      }
    }
    Configure(RowStorage::kGlobalMemory, group, unroll);
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const Architecture& architecture_;
  RowMapping result_;
  std::map<Dims, int> first_packs_;  // By buffer, constant and strides.
  int64_t resident_words_ = 0;       // Of one vector of every load.
  bool shares_packs_ = false;
};

}  // namespace

RowMapping ChooseRowMapping(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture) {
  return RowMapper(kernel, schedule, architecture).Run();
}

}  // namespace shapejit::codegen::cuda
