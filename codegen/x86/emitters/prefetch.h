#pragma once

#include <cstddef>
#include <vector>

#include "codegen/x86/emitters/access.h"
#include "codegen/x86/emitters/stage_info.h"

namespace shapejit::codegen::x86 {

// Returns, for each buffer, whether stage `stage_index` prefetches the next tile's part of it. Memory would be idle
// while the later stages of a tile work in cache, so the second stage that reads much of a large input does this.
std::vector<bool> ChoosePrefetchedBuffers(const Kernel& kernel, std::size_t stage_index, const Schedule& schedule);

// In a reduction down columns, prefetches the leading access schedule.prefetch_rows rows ahead along `axis`, if the
// rows are too far apart for the hardware prefetcher.
void PrefetchRows(const StageInfo& info, MemoryAccessor& accessor, int axis, const VectorPosition& position);

}  // namespace shapejit::codegen::x86
