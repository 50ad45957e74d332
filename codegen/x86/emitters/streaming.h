#pragma once

#include <optional>
#include <vector>

#include "codegen/x86/emitters/stage_info.h"
#include "codegen/x86/emitters/transpose_tile.h"

namespace shapejit::codegen::x86 {

// Returns, for each buffer of `kernel`, whether the stage writes it with streaming (non-temporal) stores. Those save
// reading each cache line before it is overwritten, but leave nothing in the cache and are fast only on complete lines.
// x86 can stream only a full, aligned vector, so the other stores to such a buffer remain ordinary.
std::vector<bool> ChooseStreamedBuffers(const Kernel& kernel, const StageInfo& info,
                                        const std::optional<TransposeTile>& transpose_tile);

}  // namespace shapejit::codegen::x86
