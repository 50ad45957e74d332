#pragma once

#include "codegen/x86/emitters/stage_context.h"

namespace shapejit::codegen::x86 {

// Each emits the loops of one stage over its output and reduction axes. The caller has dispatched the tile axes.
void EmitMap(StageContext& context);
void EmitReduce(StageContext& context);
void EmitScan(StageContext& context);

}  // namespace shapejit::codegen::x86
