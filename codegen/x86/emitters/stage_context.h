#pragma once

#include <cstddef>
#include <optional>

#include "codegen/x86/emitters/access.h"
#include "codegen/x86/emitters/combiner.h"
#include "codegen/x86/emitters/evaluator.h"
#include "codegen/x86/emitters/stage_info.h"
#include "codegen/x86/emitters/transpose_tile.h"

namespace shapejit::codegen::x86 {

// The state that the emitters of one stage share.
struct StageContext : StageInfo {
  // `legalized` is kernel.stages[stage_index] after legalization.
  StageContext(MachineFunction& function, const Kernel& kernel, std::size_t stage_index, const Stage& legalized,
               const Schedule& schedule);
  StageContext(const StageContext&) = delete;  // Its members refer to each other.

  // Returns `lanes` with the mask of the stage's bounds.
  VectorPosition GetPosition(const Lanes& lanes, int unrolled_axis = -1) const;
  // Returns the reduction's inits at `lanes`, or the identity if it has none.
  Tuple EmitInitialValues(const Lanes& lanes);

  const std::optional<TransposeTile> transpose_tile;
  VectorBuilder builder;
  LoopNest nest;
  MemoryAccessor accessor;
  Combiner combiner;
  ExpressionEvaluator evaluator;
};

}  // namespace shapejit::codegen::x86
