#pragma once

#include "codegen/kernel/expression.h"
#include "codegen/kernel/kernel.h"
#include "codegen/x86/schedule.h"

namespace shapejit::codegen::x86 {

// Returns `stage` with only the ops for which `isa` has an instruction or a library function. pred remains only as a
// condition: in memory and in accumulators it becomes u8.
Stage Legalize(const Stage& stage, Isa isa);

// f32 functions that are common enough to inline.
Expr ExpandExpF32(Expr x, Isa isa);
Expr ExpandTanhF32(Expr x);

}  // namespace shapejit::codegen::x86
