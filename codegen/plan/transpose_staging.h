#pragma once

#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// Rows that are a multiple of Machine::cache_conflict_stride apart map to the same cache sets, so reading down a column
// of them misses at every step. This inserts a row-order copy before a transpose of such rows. Grouping then puts the
// copy in padded scratch, where the columns do not conflict.
void StageConflictingTransposes(Pipeline& pipeline, const PlanOptions& options);

}  // namespace shapejit::codegen
