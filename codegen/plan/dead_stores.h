#pragma once

#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// Removes the stores to intermediates that nothing loads, and the steps that are then left with no store. Such a store
// arises when its only user reads nothing but the padding around it.
void EliminateDeadStores(Pipeline& pipeline);

}  // namespace shapejit::codegen
