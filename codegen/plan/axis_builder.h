#pragma once

#include <optional>
#include <vector>

#include "codegen/kernel/rewrite.h"
#include "codegen/lower/tensor.h"

namespace shapejit::codegen {

// The axes of a stage while generators are being inlined into it. An axis may be split at any time. It is then defined
// as a sum of its parts, so the indices that were built before stay valid.
class AxisBuilder {
 public:
  Affine AddOutputAxis(std::int64_t extent) { return AddAxis(extent, output_axes_); }
  Affine AddReductionAxis(std::int64_t extent) { return AddAxis(extent, reduction_axes_); }
  // These two implement the StageBuilder functions of the same names.
  std::optional<Division> Divide(const Affine& index, std::int64_t divisor, bool ragged);
  bool ScanAlong(const Index& index, std::size_t dim, std::int64_t extent, bool reverse);

  // Returns `index` in terms of the axes that are not split.
  Affine Resolve(const Affine& index) const { return split_parts_.empty() ? index : index.Substitute(definitions_); }
  bool IsAlwaysTrue(const BoundsCheck& check) const;

  // Numbers the axes as a Stage does, and adds the bounds that ragged splits need.
  Stage Finish(Stage stage) const;

 private:
  Affine AddAxis(std::int64_t extent, std::vector<int>& list);
  int AllocateAxis(std::int64_t extent);
  void SplitAxis(int axis, std::int64_t length, std::int64_t shift);
  bool PreservesScanStart(int axis, std::int64_t direction) const;

  Dims extents_;
  Index definitions_;  // Of each axis, in terms of those that are not split.
  std::vector<int> output_axes_;
  std::vector<int> reduction_axes_;
  std::vector<BoundsCheck> output_bounds_;
  std::vector<BoundsCheck> reduction_bounds_;
  std::vector<int> split_parts_;  // The axes that splits made.
  int nested_ragged_split_count_ = 0;
  bool is_scan_ = false;
  bool is_reverse_scan_ = false;
};

}  // namespace shapejit::codegen
