#pragma once

#include <functional>

#include "codegen/kernel/kernel.h"

// Loop transformations: changes to a stage's axes that preserve what it computes.
namespace shapejit::codegen {

struct AxisSubstitution {
  Index old_axes;  // Each old axis in terms of the new ones.
  Dims extents;    // Of the new axes.
  int reduction_axis_count = 0;
};

using AccessEdit = std::function<void(Access&)>;

// Returns `stage` with axis i replaced by `axes.old_axes[i]`. Removes dead nodes, folds the bounds checks that are
// constant over `axes.extents`, and calls `edit` on each rewritten access.
Stage Remap(const Stage& stage, const AxisSubstitution& axes, const AccessEdit& edit = {});

// Remap with unchanged axes.
Stage Simplify(const Stage& stage, const AccessEdit& edit = {});

// Replaces `axis` by two axes, i = length * block + offset. If `length` does not divide its extent, a bounds check
// shortens the last block.
Stage SplitAxis(const Stage& stage, int axis, std::int64_t length);

// Sorts the axes from `first_axis` on into memory order, removes those of extent 1 and merges those that are contiguous
// in every access. Clears Access::index.
Stage Canonicalize(const Stage& stage, int first_axis);

// The same, where stages with equal extents keep equal extents.
void CanonicalizeTogether(std::span<Stage> stages, int first_axis);

// Returns the axes in [first, end), from the largest stride of the leading access to the smallest.
std::vector<int> SortAxesByStride(const Stage& stage, int first, int end);

// Returns the distinct conditions of the stage: its bounds, its guards and its kBoundsCheck nodes.
std::vector<const BoundsCheck*> CollectBoundsChecks(const Stage& stage);

}  // namespace shapejit::codegen
