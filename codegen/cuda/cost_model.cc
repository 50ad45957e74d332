#include "codegen/cuda/cost_model.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <numeric>

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

constexpr double kArithmetic = 0.25;  // Four warps issue in a cycle.
constexpr double kAccess = 2;         // Besides its lines: the address, the predicate and a position in the queue.
constexpr double kSector = 1;         // 32 bytes to or from L2.
constexpr double kShuffle = 1.5;
constexpr double kBarrier = 4;
constexpr int64_t kSectorBytes = 32;
constexpr int64_t kBanks = 32;
constexpr std::size_t kMaxAccessesFollowed = 32;  // More would only make the search slow.

// Counts distinct values, give or take a collision.
class DistinctCounter {
 public:
  // Whether the value is new.
  bool Add(int64_t value) {
    const std::size_t slot = (static_cast<std::uint64_t>(value) * 0x9e3779b97f4a7c15) >> 50;
    if (seen_[slot]) return false;
    seen_[slot] = true;
    ++count_;
    return true;
  }
  double count() const { return count_; }

 private:
  std::bitset<std::size_t{1} << 14> seen_;
  int count_ = 0;
};

double GetNodeCost(const Node& node) {
  if (node.kind == NodeKind::kConstant || node.kind == NodeKind::kArgument || node.kind == NodeKind::kLoad) return 0;
  return kArithmetic * (node.kind == NodeKind::kOp ? GetOpCost(node.opcode) : 1);
}

double CountBlocksTouched(const Dims& addresses, int64_t shift, int64_t block_bytes) {
  DistinctCounter blocks;
  for (const int64_t address : addresses) blocks.Add(FloorDiv(address + shift, block_bytes));
  return blocks.count();
}

// Shared memory serves one word of each bank in a cycle.
double CountBankCycles(const Dims& addresses, int64_t shift, int64_t bytes) {
  DistinctCounter words;
  std::array<int, kBanks> load{};
  for (const int64_t address : addresses) {
    for (int64_t byte = 0; byte < bytes; byte += 4) {
      const int64_t word = FloorDiv(address + shift + byte, 4);
      if (words.Add(word)) ++load[word & (kBanks - 1)];
    }
  }
  return std::ranges::max(load);
}

}  // namespace

CostModel::CostModel(const Kernel& kernel, const Stage& stage, const Architecture& architecture)
    : kernel_(kernel), stage_(stage), threads_to_fill_(static_cast<double>(architecture.GetThreadsToFill())) {
  const auto add = [&](const Access& access, bool is_store) {
    const bool per_reduction_tile = stage.HasReductionTerm(access.offset);
    if (traffic_.size() < kMaxAccessesFollowed) traffic_.push_back({&access, is_store, per_reduction_tile, {}});
  };
  add(stage.stores.front().access, true);
  for (const Access& access : stage.graph.accesses()) add(access, false);
  for (const Store& store : std::span(stage.stores).subspan(1)) add(store.access, true);

  std::vector<std::size_t> group_of;  // For each node, its entry in arithmetic_.
  for (const Node& node : stage.graph.nodes()) {
    std::vector<bool> axes(stage.extents.size());
    if (node.kind == NodeKind::kArgument) {
      std::fill_n(axes.begin(), stage.kind == StageKind::kScan ? stage.GetAxisCount() : stage.GetFirstReductionAxis(),
                  true);
    } else if (node.kind == NodeKind::kLoad || node.kind == NodeKind::kIndex || node.kind == NodeKind::kBoundsCheck) {
      const Affine& index = node.kind == NodeKind::kLoad ? stage.graph.access(node).offset : stage.graph.index(node);
      for (const auto& term : index.terms) axes[term.axis] = true;
    }
    for (const NodeId argument : node.args) {
      if (argument == kNoNode) continue;
      const std::vector<bool>& inherited = arithmetic_[group_of[argument]].axes;
      for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = axes[axis] || inherited[axis];
    }
    group_of.push_back(std::ranges::find(arithmetic_, axes, &Arithmetic::axes) - arithmetic_.begin());
    if (group_of.back() == arithmetic_.size()) arithmetic_.push_back({axes});
    arithmetic_[group_of.back()].cost += GetNodeCost(node);
  }
}

void CostModel::FindVectors(const Mapping& mapping) {
  if (vectorized_shape_ == mapping.shape && is_vectorized_with_shift_ == mapping.shift.has_value()) return;
  vectorized_shape_ = mapping.shape;
  is_vectorized_with_shift_ = mapping.shift.has_value();
  for (Traffic& traffic : traffic_) {
    const Buffer& buffer = kernel_.buffers[traffic.access->buffer];
    const bool is_shifted = mapping.shift && mapping.shift->offset.terms == traffic.access->offset.terms;
    Dims offsets{traffic.access->offset.constant - buffer.offsets.low -
                 (is_shifted ? mapping.shift->offset.constant : 0)};
    int64_t alignment = is_shifted ? mapping.shape[mapping.shift->axis] : 0;
    for (const auto& [axis, scale] : traffic.access->offset.terms) {
      const int64_t step = mapping.shift && mapping.shift->axis == axis ? scale : scale * mapping.shape[axis];
      if (mapping.tile_counts[axis] > 1 && !is_shifted) alignment = std::gcd(alignment, step);
      const std::size_t count = offsets.size();
      for (int64_t lane = 1; lane < mapping.shape[axis]; ++lane) {
        for (std::size_t i = 0; i < count; ++i) offsets.push_back(offsets[i] + (lane * scale));
      }
    }
    std::ranges::sort(offsets);
    offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
    traffic.vectors = CoverWithVectors(offsets, GetMaxVectorWidth(buffer.type, alignment),
                                       traffic.is_store || !AllowsOverread(buffer));
  }
}

int64_t CostModel::CountLoadedWords(const Mapping& mapping) {
  FindVectors(mapping);
  int64_t words = 0;
  for (const Traffic& traffic : traffic_) {
    if (traffic.is_store || (mapping.skeleton != Skeleton::kMap && !traffic.per_reduction_tile)) continue;
    const int64_t size = SizeOf(kernel_.buffers[traffic.access->buffer].type);
    for (const VectorAccess& vector : traffic.vectors) words += CeilDiv(vector.width * size, 4);
  }
  return words;
}

// The origin of each thread's first thread tile.
std::vector<Dims> CostModel::GetFirstWarpOrigins(const Mapping& mapping) const {
  std::vector<Dims> origins;
  for (int64_t thread = 0; thread < kWarpThreads; ++thread) {
    int64_t output_tile =
        (thread / (mapping.group_size * mapping.rank_stride) * mapping.rank_stride) + (thread % mapping.rank_stride);
    int64_t reduction_tile = thread / mapping.rank_stride % mapping.group_size;
    if (output_tile >= mapping.output_tile_count || reduction_tile >= mapping.reduction_tile_count) continue;
    Dims& origin = origins.emplace_back(stage_.extents.size());
    for (int axis = stage_.GetAxisCount() - 1; axis >= std::ssize(kernel_.tiles); --axis) {
      int64_t& rest = axis >= stage_.GetFirstReductionAxis() ? reduction_tile : output_tile;
      origin[axis] = rest % mapping.tile_counts[axis] * mapping.shape[axis];
      rest /= mapping.tile_counts[axis];
    }
  }
  return origins;
}

double CostModel::EstimateAccessCost(const Traffic& traffic, const std::vector<Dims>& warp) const {
  const Buffer& buffer = kernel_.buffers[traffic.access->buffer];
  const int64_t size = SizeOf(buffer.type);
  Dims addresses;
  for (const Dims& origin : warp) {
    int64_t offset = 0;
    for (const auto& [axis, scale] : traffic.access->offset.terms) offset += scale * origin[axis];
    addresses.push_back(offset * size);
  }
  // Vectors of one width differ only by where they fall in a line, so the first stands for all.
  std::array<double, kVectorBytes + 1> cost_by_width{};
  DistinctCounter sectors_read;
  double cost = 0;
  for (const VectorAccess& vector : traffic.vectors) {
    const int64_t shift = vector.start * size;
    double& own = cost_by_width[vector.width];
    if (own == 0) {
      // Stores are not cached: each sends its sectors on, however little of them it fills.
      own = kAccess + (buffer.IsScratch() ? CountBankCycles(addresses, shift, vector.width * size)
                       : traffic.is_store ? kSector * CountBlocksTouched(addresses, shift, kSectorBytes)
                                          : CountBlocksTouched(addresses, shift, kLineBytes));
    }
    cost += own;
    if (buffer.IsScratch() || traffic.is_store) continue;
    for (const int64_t address : addresses) sectors_read.Add(FloorDiv(address + shift, kSectorBytes));
  }
  return cost + (kSector * sectors_read.count());
}

// Returns a factor of at least 1 for what the first warp does not show. The constants are estimates.
double CostModel::EstimatePenalty(const Mapping& mapping, double warp_count) {
  // Large thread tiles take registers, and so resident warps. Past `max_words` they would spill or halve the occupancy.
  const int64_t state_copies = mapping.skeleton == Skeleton::kScan ? mapping.length + 2 : 2;
  const int64_t live_words = mapping.skeleton == Skeleton::kMap ? mapping.lanes : mapping.state_words * state_copies;
  const auto words = static_cast<double>(CountLoadedWords(mapping) + live_words);
  const double max_words = mapping.threads > 512 ? 32 : 80;
  const double register_penalty = words > max_words ? words / 8 : 1 + (words / 256);

  // Narrow accesses of a large buffer keep too few bytes in flight: 30% for 8 bytes, and 10% more for each halving.
  double width_penalty = 1;
  for (const Traffic& traffic : traffic_) {
    const Buffer& buffer = kernel_.buffers[traffic.access->buffer];
    if (buffer.IsScratch() || buffer.ByteSize() < kernel_.ByteSize() / 16) continue;
    const int bytes = std::ranges::max(traffic.vectors, {}, &VectorAccess::width).width * SizeOf(buffer.type);
    width_penalty += bytes < kVectorBytes ? 0.2 + (0.1 * std::log2(kVectorBytes / bytes)) : 0;
  }

  // With little work, a tile of several vectors leaves threads idle that smaller tiles would use. Its own loads
  // overlap, so the loss is less than proportional.
  constexpr double kIdleExponent = 0.75;
  const double busy_threads = warp_count * kWarpThreads;
  const double idle_factor = std::max(threads_to_fill_ / (busy_threads * static_cast<double>(kernel_.GetTileCount())),
                                      static_cast<double>(mapping.threads) / busy_threads);
  const int element_size = SizeOf(kernel_.buffers[stage_.GetLeadingAccess().buffer].type);
  const int64_t position_count = mapping.lanes * (mapping.skeleton == Skeleton::kMap ? 1 : mapping.length);
  const double vector_count = static_cast<double>(position_count * element_size) / kVectorBytes;
  return register_penalty * width_penalty * std::pow(std::max(1.0, std::min(idle_factor, vector_count)), kIdleExponent);
}

double CostModel::EstimateCost(const Mapping& mapping) {
  FindVectors(mapping);
  const std::vector<Dims> warp = GetFirstWarpOrigins(mapping);
  const auto words = static_cast<double>(mapping.state_words);
  // Indices are taken apart once for each output tile and each reduction tile.
  const auto varying = static_cast<double>(std::ranges::count_if(mapping.tile_counts, [](int64_t n) { return n > 1; }));
  double per_output_tile = kArithmetic * (8 + (4 * varying));
  double per_reduction_tile =
      kArithmetic * ((2 * stage_.reduction_axis_count) + (words * static_cast<double>(mapping.length)));
  for (const Traffic& traffic : traffic_)
    (traffic.per_reduction_tile ? per_reduction_tile : per_output_tile) += EstimateAccessCost(traffic, warp);
  for (const auto& [axes, cost] : arithmetic_) {
    double total = cost;
    for (int axis = 0; axis < stage_.GetAxisCount(); ++axis)
      total *= axes[axis] ? static_cast<double>(mapping.shape[axis]) : 1;
    const bool is_reduction_axis =
        std::find(axes.begin() + stage_.GetFirstReductionAxis(), axes.end(), true) != axes.end();
    (is_reduction_axis ? per_reduction_tile : per_output_tile) += total;
  }
  if (mapping.shift) {
    // Each lane has two bounds checks. A warp that holds the end of a row also stores that vector lane by lane.
    const auto width = static_cast<double>(mapping.shape[mapping.shift->axis]);
    const double ends_per_warp =
        std::min(1.0, kWarpThreads / static_cast<double>(mapping.tile_counts[mapping.shift->axis]));
    const double edge_cost =
        width * ((2 * kArithmetic) + (stage_.kind == StageKind::kReduce ? 0 : ends_per_warp * kAccess));
    (stage_.kind == StageKind::kMap ? per_output_tile : per_reduction_tile) += edge_cost;
  }
  double exchange_cost = kShuffle * words * std::log2(mapping.GetRanksPerWarp());
  const bool scans = mapping.skeleton == Skeleton::kScan;
  if (const int64_t warps = mapping.group_size / mapping.GetRanksPerWarp(); warps > 1) {
    exchange_cost += (2 * kBarrier) + (kShuffle * words * static_cast<double>(scans ? 1 + warps : 2));
  }
  (scans ? per_reduction_tile : per_output_tile) += exchange_cost;

  const int64_t threads_per_output = mapping.group_size * mapping.segment_count;
  const auto warp_count = static_cast<double>(CeilDiv(mapping.output_tile_count * threads_per_output, kWarpThreads));
  const auto tiles_per_thread = static_cast<double>(CeilDiv(mapping.reduction_tile_count, threads_per_output));
  return warp_count * (per_output_tile + (tiles_per_thread * per_reduction_tile)) *
         EstimatePenalty(mapping, warp_count);
}

}  // namespace shapejit::codegen::cuda
