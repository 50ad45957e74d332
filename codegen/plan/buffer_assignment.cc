#include "codegen/plan/buffer_assignment.h"

#include <algorithm>
#include <vector>

#include "codegen/kernel/affine.h"

namespace shapejit::codegen {

std::int64_t AssignBufferOffsets(std::span<BufferInterval> intervals, std::int64_t alignment) {
  std::vector<BufferInterval*> by_first_use;
  for (BufferInterval& interval : intervals) by_first_use.push_back(&interval);
  std::ranges::stable_sort(by_first_use, {}, &BufferInterval::first_use);

  std::int64_t size = 0;
  std::vector<const BufferInterval*> live;  // By offset.
  for (BufferInterval* interval : by_first_use) {
    std::erase_if(live, [&](const BufferInterval* other) { return other->last_use < interval->first_use; });
    interval->offset = 0;
    auto next = live.begin();
    for (; next != live.end() && (*next)->offset - interval->offset < interval->bytes; ++next) {
      interval->offset = RoundUp((*next)->offset + (*next)->bytes, alignment);
    }
    live.insert(next, interval);
    size = std::max(size, RoundUp(interval->offset + interval->bytes, alignment));
  }
  return size;
}

}  // namespace shapejit::codegen
