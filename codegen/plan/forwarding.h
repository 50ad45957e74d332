#pragma once

#include <optional>
#include <span>

#include "codegen/plan/ready_list.h"

// Store-to-load forwarding between stages, for a back end whose threads keep values in registers.
namespace shapejit::codegen {

// Returns the axes of `from_extents` in terms of those of `to_extents` for which the offset `from` equals `to`. Each
// axis that `from` depends on must have a counterpart of the same extent and stride. The others become 0.
std::optional<Index> MatchAxes(const Affine& from, const Dims& from_extents, const Affine& to, const Dims& to_extents);

// Moves into the reduce `step` each of `candidates` that is a map of its results at the same index, and marks those as
// scheduled. The mean and the variance of a batch norm then need no kernel of their own.
void FuseEpilogues(Pipeline& pipeline, ReadyList& ready_list, int step, std::span<const int> candidates);

}  // namespace shapejit::codegen
