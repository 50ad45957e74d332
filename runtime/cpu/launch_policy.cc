// Chooses each kernel's thread count and tile order.
//
// A kernel's work is the larger of its arithmetic and its memory traffic, in the units of Stage::EstimateCost. It gets
// one thread for each kMinWorkPerThread, up to one for each tile. For example, a copy that touches 960 KiB has
// 320 Ki units of work, and runs on two threads.

#include "runtime/cpu/launch_policy.h"

#include <algorithm>

namespace shapejit {
namespace {

// Some microseconds of work. With less, starting another thread costs more than it saves.
constexpr double kMinWorkPerThread = 160 << 10;
// Data near that threshold is in the core's private cache, where one unit of work moves this many bytes.
constexpr double kCachedBytesPerWork = 3;
// The work that takes as long as moving a byte to or from main memory.
constexpr double kWorkPerUncachedByte = 4;
// A hardware prefetcher runs past the end of a contiguous range. For ranges up to this size, a large fraction of the
// lines that it fetches belong to another thread.
constexpr std::int64_t kMaxInterleavedBytes = 8 << 10;
// A kernel with such ranges needs this much more work for each thread.
constexpr double kInterleavedWritePenalty = 4;
// A kernel that touches this much displaces the contents of a core's private cache.
constexpr std::int64_t kMinEvictingBytes = 2 << 20;
// A run with this much work per thread takes tens of milliseconds, which hides the cost of starting a PreemptibleRun.
constexpr double kMinPreemptibleWork = 1 << 30;

// Whether each thread would write short ranges between those of the other threads.
bool HasInterleavedWrites(const codegen::Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [&](const codegen::Stage& stage) {
    const codegen::Access& store = stage.stores[0].access;
    const codegen::Buffer& buffer = kernel.buffers[store.buffer];
    const std::int64_t tile_bytes = std::abs(store.offset.GetScale(0)) * kernel.tiles[0] * SizeOf(buffer.type);
    return !buffer.IsScratch() && tile_bytes <= kMaxInterleavedBytes && 2 * tile_bytes <= buffer.ByteSize();
  });
}

// The unit of cost is an operation on a 4-byte element, so other widths scale it.
double EstimateArithmeticWork(const codegen::Kernel& kernel) {
  double work = 0;
  for (const codegen::Stage& stage : kernel.stages)
    work += stage.EstimateCost(stage.extents) * stage.GetWidestElementSize() / 4;
  return work;
}

double EstimateProfitableThreadCount(const codegen::Kernel& kernel) {
  if (kernel.tiles.empty()) return 1;
  const double memory_work = static_cast<double>(kernel.ByteSize()) / kCachedBytesPerWork;
  const double work = std::max(EstimateArithmeticWork(kernel), memory_work);
  const double penalty = HasInterleavedWrites(kernel) ? kInterleavedWritePenalty : 1;
  return std::min(work / kMinWorkPerThread / penalty, static_cast<double>(kernel.GetTileCount()));
}

}  // namespace

RunPolicy ChooseRunPolicy(const codegen::Plan& plan, int max_thread_count) {
  RunPolicy policy;
  bool is_last_tile_cached = false;
  double work_per_thread = 0;
  for (const codegen::Launch& launch : plan.launches) {
    const codegen::Kernel& kernel = launch.kernel;
    const double thread_count = std::min<double>(EstimateProfitableThreadCount(kernel), max_thread_count);
    const double memory_work = kWorkPerUncachedByte * static_cast<double>(kernel.ByteSize());
    work_per_thread += (EstimateArithmeticWork(kernel) + memory_work) / std::max(thread_count, 1.0);

    // The tiles that the previous large kernel touched last are still in cache, so this one starts at that end. A
    // kernel of several stages cannot, because it prefetches in ascending order.
    const bool is_large = kernel.ByteSize() >= kMinEvictingBytes;
    const bool reverses_tile_order = is_large && is_last_tile_cached && kernel.stages.size() == 1;
    if (is_large) is_last_tile_cached = !reverses_tile_order;
    policy.launches.push_back({static_cast<int>(thread_count), reverses_tile_order});
  }
  policy.is_long_running = work_per_thread >= kMinPreemptibleWork;
  return policy;
}

}  // namespace shapejit
