#include "codegen/x86/emitters/prefetch.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// In elements. Closer rows are left to the hardware prefetcher, which follows strides only within a page.
constexpr std::int64_t kMinPrefetchStride = 256;

// Whether `stage` loads from the buffer, and has enough iterations to read a quarter of it.
bool ReadsLargePart(const Kernel& kernel, const Stage& stage, int buffer_index) {
  return Product(stage.extents) >= kernel.buffers[buffer_index].offsets.high / 4 &&
         std::ranges::contains(stage.graph.accesses(), buffer_index, &Access::buffer);
}

}  // namespace

std::vector<bool> ChoosePrefetchedBuffers(const Kernel& kernel, std::size_t stage_index, const Schedule& schedule) {
  std::vector<bool> is_prefetched(kernel.buffers.size());
  if (kernel.tiles.empty()) return is_prefetched;
  const auto earlier_stages = std::span(kernel.stages).first(stage_index);
  for (int index = 0; index < kernel.GetArgumentCount(); ++index) {
    const Buffer& buffer = kernel.buffers[index];
    if (buffer.written || buffer.ByteSize() < schedule.prefetch_tile_bytes) continue;
    const auto is_reader = [&](const Stage& stage) { return ReadsLargePart(kernel, stage, index); };
    is_prefetched[index] = std::ranges::count_if(earlier_stages, is_reader) == 1;
  }
  return is_prefetched;
}

void PrefetchRows(const StageInfo& info, MemoryAccessor& accessor, int axis, const VectorPosition& position) {
  const std::int64_t distance = info.schedule.prefetch_rows;
  if (distance == 0 || info.GetStride(axis) < kMinPrefetchStride || info.GetExtent(axis) <= 2 * distance) return;
  accessor.PrefetchAhead(info.stage.GetLeadingAccess(), position, axis, distance);
}

}  // namespace shapejit::codegen::x86
