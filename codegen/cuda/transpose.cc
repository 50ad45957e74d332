#include "codegen/cuda/transpose.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/cuda/vector_access.h"
#include "codegen/kernel/rewrite.h"
#include "ir/dims.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;
using Order = std::vector<int>;  // Axes, from the minor one outwards.

constexpr int64_t kWarpPositions = 128;  // What a warp stores at once.
constexpr int64_t kShortRunBytes = 64;   // Runs under two sectors waste bandwidth.
constexpr int64_t kThinExtent = 4;       // An axis this short fits in a thread's registers.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kShortestEdge = 8;
constexpr std::size_t kMaxOperands = 8;

Order SortAccessAxes(const Access& access) {
  const Dims strides(std::from_range, access.offset.terms | std::views::transform(&Affine::Term::scale));
  Order order;
  for (const int64_t term : ir::SortDimsByStride(strides)) order.push_back(access.offset.terms[term].axis);
  return order;
}

// Grows a tile until it has runs of about `edge` elements in that order. An axis is cut evenly, at multiples of `unit`.
void GrowTile(Dims& tile, const Dims& extents, const Order& order, int64_t edge, int64_t unit) {
  int64_t run = 1;
  for (const int axis : order) {
    if (run >= edge) return;
    const int64_t pieces = std::max<int64_t>(1, (extents[axis] * run + (edge / 2)) / edge);
    const int64_t length = RoundUp(CeilDiv(extents[axis], pieces), unit / std::gcd(unit, run));
    tile[axis] = std::clamp(length, tile[axis], extents[axis]);
    if (tile[axis] < extents[axis]) return;
    run *= tile[axis];
  }
}

class Transposer {
 public:
  explicit Transposer(const Kernel& kernel)
      : kernel_(kernel), stage_(kernel.stages[0]), store_order_(SortAccessAxes(stage_.stores[0].access)) {
    std::vector<bool> gathered(stage_.graph.accesses().size());
    for (const Node& node : stage_.graph.nodes()) {
      if (node.kind == NodeKind::kLoad && node.args[0] != kNoNode) gathered[node.payload] = true;
    }
    for (std::size_t i = 0; i < gathered.size() && operands_.size() < kMaxOperands; ++i) {
      if (!gathered[i] && RunsAcrossMemory(stage_.graph.accesses()[i]))
        operands_.push_back(&stage_.graph.accesses()[i]);
    }
  }

  std::optional<Kernel> Apply(int64_t forced_edge) {
    if (operands_.empty()) return std::nullopt;
    // The largest square that fits. Where extents are thin, that makes a long rectangle.
    for (int64_t edge = forced_edge > 0 ? forced_edge : 1024; edge >= kShortestEdge; edge /= 2) {
      tile_.assign(stage_.extents.size(), 1);
      GrowTile(tile_, stage_.extents, store_order_, edge, GetVectorWidth(stage_.stores[0].access));
      for (const Access* operand : operands_)
        GrowTile(tile_, stage_.extents, SortAccessAxes(*operand), edge, GetVectorWidth(*operand));
      int64_t bytes = 0;
      for (const Access* operand : operands_)
        bytes += RoundUp(ComputeScratchLayout(*operand).second * SizeOf(GetType(*operand)), 64);
      const bool may_fill_scratch = forced_edge > 0 || edge <= 32;
      if (bytes <= (may_fill_scratch ? kMaxScratchBytes : kTileBytes * 3 / 2)) return BuildTiledKernel();
    }
    return std::nullopt;
  }

 private:
  Type GetType(const Access& access) const { return kernel_.buffers[access.buffer].type; }
  int64_t GetVectorWidth(const Access& access) const { return kVectorBytes / SizeOf(GetType(access)); }

  bool RunsAcrossMemory(const Access& load) const {
    const auto moves = [&](const Affine::Term& term) { return load.offset.GetScale(term.axis) != 0; };
    const auto own_axes_only = [&](const BoundsCheck& guard) { return std::ranges::all_of(guard.index.terms, moves); };
    if (store_order_.empty() || !moves({store_order_[0]}) || !std::ranges::all_of(load.guards, own_axes_only))
      return false;
    Dims warp(stage_.extents.size(), 1);
    GrowTile(warp, stage_.extents, store_order_, kWarpPositions, 1);
    int64_t run_bytes = SizeOf(GetType(load));
    for (const int axis : SortAccessAxes(load)) {
      if (run_bytes >= kShortRunBytes || std::abs(load.offset.GetScale(axis)) * SizeOf(GetType(load)) > 2 * run_bytes)
        break;
      if (warp[axis] < stage_.extents[axis] && stage_.extents[axis] > kThinExtent) {
        return run_bytes * warp[axis] < kShortRunBytes;
      }
      run_bytes *= stage_.extents[axis];
    }
    return false;
  }

  // An operand's strides in scratch, and its size there. The stores walk along an odd number of words, and so through
  // all the banks.
  std::pair<Dims, int64_t> ComputeScratchLayout(const Access& operand) const {
    const Order order = SortAccessAxes(operand);
    const auto padded = std::ranges::find_if(store_order_, [&](int axis) { return axis != order[0]; });
    const int64_t word = std::max(1, 4 / SizeOf(GetType(operand)));
    Dims strides(tile_.size());
    int64_t size = 1;
    for (const int axis : order) {
      if (padded != store_order_.end() && axis == *padded) size = RoundUpToOddMultiple(size, word);
      strides[axis] = size;
      size *= tile_[axis];
    }
    return {strides, size};
  }

  // `stage` over the tile axes and the positions in a tile. With `only`, along just the axes that move that access.
  Stage BuildTiledStage(const Stage& stage, const Dims& tiles, const Access* only, const AccessEdit& edit) const {
    AxisSubstitution axes{{}, tiles};
    std::vector<BoundsCheck> bounds;
    for (int axis = 0, tile_axis = 0; axis < stage.GetAxisCount(); ++axis) {
      const bool moves = only == nullptr || only->offset.GetScale(axis) != 0;
      Affine& index = axes.old_axes.emplace_back(Affine::Axis(static_cast<int>(axes.extents.size())));
      axes.extents.push_back(moves ? tile_[axis] : 1);
      if (tile_[axis] < stage.extents[axis]) index.AddScaled(Affine::Axis(tile_axis++), tile_[axis]);
      if (moves && stage.extents[axis] % tile_[axis] != 0) bounds.push_back({index, stage.extents[axis]});
    }
    Stage tiled = Remap(Simplify(stage, edit), axes);
    tiled.bounds = bounds;
    tiled.tile_axis_count = static_cast<int>(tiles.size());
    // Scratch is the same memory for every tile.
    const int first = static_cast<int>(tiles.size());
    tiled = Simplify(tiled, [&](Access& access) {
      if (access.buffer < std::ssize(kernel_.buffers)) return;
      std::erase_if(access.offset.terms, [&](const Affine::Term& term) { return term.axis < first; });
    });
    return Canonicalize(tiled, first);
  }

  Kernel BuildTiledKernel() const {
    Kernel tiled{.buffers = kernel_.buffers};
    for (int axis = 0; axis < stage_.GetAxisCount(); ++axis) {
      if (tile_[axis] < stage_.extents[axis]) tiled.tiles.push_back(CeilDiv(stage_.extents[axis], tile_[axis]));
    }
    std::vector<Access> copies;
    for (const Access* operand : operands_) {
      const auto [strides, size] = ComputeScratchLayout(*operand);
      copies.push_back({static_cast<int>(tiled.buffers.size()), Dot(MakeIdentityIndex(strides.size()), strides)});
      tiled.buffers.push_back({.type = GetType(*operand),
                               .offsets = {0, size - 1},
                               .written = true,
                               .scratch_offset = tiled.scratch_bytes});
      tiled.scratch_bytes += RoundUp(tiled.buffers.back().ByteSize(), 64);
      Stage copy{.extents = stage_.extents};
      copy.stores.push_back({copies.back(), copy.graph.Load(GetType(*operand), *operand)});
      tiled.stages.push_back(BuildTiledStage(copy, tiled.tiles, operand, {}));
    }
    tiled.stages.push_back(BuildTiledStage(stage_, tiled.tiles, nullptr, [&](Access& access) {
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        if (access == *operands_[i]) access = copies[i];
      }
    }));
    return tiled;
  }

  const Kernel& kernel_;
  const Stage& stage_;
  Order store_order_;
  std::vector<const Access*> operands_;
  Dims tile_;
};

}  // namespace

std::optional<Kernel> TransposeThroughScratch(const Kernel& kernel, const Schedule& schedule) {
  const bool is_single_map = !kernel.IsRowKernel() && kernel.tiles.empty() && kernel.stages.size() == 1 &&
                             kernel.stages[0].kind == StageKind::kMap;
  if (!is_single_map || !kernel.stages[0].bounds.empty()) return std::nullopt;
  return Transposer(kernel).Apply(schedule.transpose_run);
}

}  // namespace shapejit::codegen::cuda
