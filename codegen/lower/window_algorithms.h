#pragma once

#include "codegen/kernel/options.h"
#include "codegen/lower/reductions.h"
#include "ir/window.h"

namespace shapejit::codegen {

// The algorithms that reduce_window.cc chooses from. None takes base dilation. All but the direct one need a
// reassociable reducer, and a window that is trivial except for `along` in dimension `dim`.

// Reduces every tap of every window.
Values ReduceWindowDirectly(Tensors& tensors, const ReductionSpec& spec, const Window& window);
// About 2 * sqrt(size) combines for each result.
Values ReduceWindowInTwoLevels(Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                               const ir::WindowDim& along);
// For a size and a stride with a common factor: reduces blocks of that length, and then windows of blocks.
Values ReduceWindowOfBlocks(Tensors& tensors, const ReductionSpec& spec, std::size_t dim, const ir::WindowDim& along,
                            const PlanOptions& options);
// Three combines for each result at any size.
Values ReduceWindowByBlockScans(Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                                const ir::WindowDim& along, const PlanOptions& options);

// Returns the input index of tap `tap` of the window for the result index `output`.
inline Affine ComputeTapIndex(const ir::WindowDim& window, const Affine& output, const Affine& tap) {
  return output * window.stride + tap * window.window_dilation - window.pad_low;
}

// Returns the window of rank `rank` that is `along` in dimension `dim` and trivial in the others.
Window MakeSingleDimWindow(std::size_t rank, std::size_t dim, const ir::WindowDim& along);

// Returns the minor-to-major order of the first input, or row-major if it has no preference.
Dims GetInputOrder(const Tensors& tensors, const ReductionSpec& spec);

// Returns the distance in bytes between consecutive taps along `dim`, in the order of the input.
std::int64_t ComputeTapStrideBytes(const Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                                   const ir::WindowDim& along);

// Returns the inputs at `index`, or the reducer's identity where one of `checks` fails.
std::vector<NodeId> GetElementsOrIdentity(StageBuilder& builder, const ReductionSpec& spec, const Index& index,
                                          const std::vector<BoundsCheck>& checks);

}  // namespace shapejit::codegen
