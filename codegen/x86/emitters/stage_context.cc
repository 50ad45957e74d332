#include "codegen/x86/emitters/stage_context.h"

#include "codegen/x86/emitters/prefetch.h"
#include "codegen/x86/emitters/streaming.h"

namespace shapejit::codegen::x86 {

StageContext::StageContext(MachineFunction& function, const Kernel& kernel, std::size_t stage_index,
                           const Stage& legalized, const Schedule& schedule)
    : StageInfo(kernel, legalized, schedule, function.isa()),
      transpose_tile(PlanTransposeTile(*this)),
      builder(function),
      nest(function, stage),
      accessor(builder, nest, kernel, ChooseStreamedBuffers(kernel, *this, transpose_tile)),
      combiner(builder, stage),
      evaluator(*this, builder, nest, accessor, ChoosePrefetchedBuffers(kernel, stage_index, schedule)) {}

VectorPosition StageContext::GetPosition(const Lanes& lanes, int unrolled_axis) const {
  VectorPosition position{lanes, {lanes.GetLaneBits(), {}}, unrolled_axis};
  for (const BoundsCheck& bound : stage.bounds) nest.ApplyBoundsCheck(position.mask, bound, lanes);
  return position;
}

Tuple StageContext::EmitInitialValues(const Lanes& lanes) {
  return stage.reduction.inits.empty() ? combiner.GetIdentity() : evaluator.EvaluateInits(GetPosition(lanes));
}

}  // namespace shapejit::codegen::x86
