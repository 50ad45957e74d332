#include "codegen/x86/emitters/streaming.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// In a contiguous run of this size, the two partial lines at the ends are under 1% of the lines.
constexpr std::int64_t kMinUnalignedRunBytes = 16 << 10;

// A line that is streamed only in part, or also gets ordinary stores, is many times slower to write.
bool WritesCompleteLines(const Stage& stage, const Store& store) {
  const std::int64_t element_size = SizeOf(stage.graph.GetType(store.value));
  bool is_aligned = true;
  for (const auto [axis, scale] : store.access.offset.terms) {
    const std::int64_t run_bytes = std::abs(scale) == 1 ? stage.extents[axis] * element_size : 0;
    if (run_bytes >= kMinUnalignedRunBytes) return true;
    is_aligned = is_aligned && (run_bytes > 0 ? run_bytes : scale * element_size) % kCacheLineBytes == 0;
  }
  return is_aligned;
}

// A core has write-combining buffers for only a few partial lines. With more, it writes each part separately.
bool LeavesManyPartialLines(const StageInfo& info, const TransposeTile& tile) {
  const int stored_size = SizeOf(info.stage.graph.GetType(info.stage.stores[0].value));
  return !tile.has_short_rows && info.lane_count * stored_size != kCacheLineBytes;
}

bool IsLoadedByKernel(const Kernel& kernel, int buffer_index) {
  return std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
    return std::ranges::contains(stage.graph.accesses(), buffer_index, &Access::buffer);
  });
}

}  // namespace

std::vector<bool> ChooseStreamedBuffers(const Kernel& kernel, const StageInfo& info,
                                        const std::optional<TransposeTile>& transpose_tile) {
  std::vector<bool> is_streamed(kernel.buffers.size());
  if (transpose_tile && LeavesManyPartialLines(info, *transpose_tile)) return is_streamed;
  for (const Store& store : info.stage.stores) {
    const int index = store.access.buffer;
    const Buffer& buffer = kernel.buffers[index];
    is_streamed[index] =
        !buffer.IsScratch() && buffer.ByteSize() >= info.schedule.stream_bytes && !IsLoadedByKernel(kernel, index);
  }
  // A buffer may have several stores, and all must qualify.
  for (const Store& store : info.stage.stores) {
    if (!WritesCompleteLines(info.stage, store)) is_streamed[store.access.buffer] = false;
  }
  return is_streamed;
}

}  // namespace shapejit::codegen::x86
