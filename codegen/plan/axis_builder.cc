#include "codegen/plan/axis_builder.h"

#include <algorithm>

namespace shapejit::codegen {
namespace {

// Each such split may double the positions that a stage visits, and a sum of interior pads needs one for every phase.
constexpr int kMaxNestedRaggedSplits = 2;

}  // namespace

int AxisBuilder::AllocateAxis(std::int64_t extent) {
  const auto axis = static_cast<int>(extents_.size());
  extents_.push_back(extent);
  definitions_.push_back(extent == 1 ? Affine() : Affine::Axis(axis));
  return axis;
}

Affine AxisBuilder::AddAxis(std::int64_t extent, std::vector<int>& list) {
  if (extent == 1) return {};
  list.push_back(AllocateAxis(extent));
  return definitions_.back();
}

bool AxisBuilder::IsAlwaysTrue(const BoundsCheck& check) const {
  return check.EvaluateCheck(check.index.ComputeBounds(extents_)) == CheckResult::kAlways;
}

// axis = block * length + offset - shift
void AxisBuilder::SplitAxis(int axis, std::int64_t length, std::int64_t shift) {
  const std::int64_t extent = extents_[axis];
  const int block = AllocateAxis(CeilDiv(extent + shift, length));
  const int offset = AllocateAxis(length);
  Index replacements = MakeIdentityIndex(extents_.size());
  replacements[axis] = definitions_[block] * length + definitions_[offset] - shift;
  for (Affine& definition : definitions_) definition = definition.Substitute(replacements);
  split_parts_.insert(split_parts_.end(), {block, offset});

  const bool is_reduction_axis = std::ranges::contains(reduction_axes_, axis);
  std::vector<int>& list = is_reduction_axis ? reduction_axes_ : output_axes_;
  list.insert(list.erase(std::ranges::find(list, axis)), {block, offset});
  if (shift != 0 || extent % length != 0)
    (is_reduction_axis ? reduction_bounds_ : output_bounds_).push_back({definitions_[axis], extent});
}

// index / divisor is affine if the terms that `divisor` does not divide stay within one multiple of it. Otherwise the
// axis of the largest such term is split so that they do. For example, i / 4 with i < 12 splits i into 4 * a + b, which
// has the quotient a and the remainder b.
std::optional<Division> AxisBuilder::Divide(const Affine& index, std::int64_t divisor, bool ragged) {
  Division division;
  const Affine resolved = Resolve(index);
  for (const auto& [axis, scale] : resolved.terms) {
    if (scale % divisor == 0) {
      division.quotient.terms.push_back({axis, scale / divisor});
    } else {
      division.remainder.terms.push_back({axis, scale});
    }
  }
  division.remainder.constant = resolved.constant;
  const Interval remainders = division.remainder.ComputeBounds(extents_);
  division.quotient.constant = FloorDiv(remainders.low, divisor);
  division.remainder.constant -= division.quotient.constant * divisor;
  if (FloorDiv(remainders.high, divisor) == division.quotient.constant) return division;

  const auto [axis, scale] =
      std::ranges::max(division.remainder.terms, {}, [](const Affine::Term& term) { return std::abs(term.scale); });
  const bool is_scan_axis = is_scan_ && axis == reduction_axes_[0];
  if (divisor % scale != 0 || is_scan_axis) return std::nullopt;

  const std::int64_t block_length = divisor / std::abs(scale);
  const bool is_nested = std::ranges::contains(split_parts_, axis);
  const bool may_be_ragged = ragged && division.remainder.terms.size() == 1 &&
                             (!is_nested || nested_ragged_split_count_++ < kMaxNestedRaggedSplits);
  if (may_be_ragged) {
    // The shift makes each block start where the quotient changes.
    const std::int64_t phase = resolved.constant - (FloorDiv(resolved.constant, divisor) * divisor);
    SplitAxis(axis, block_length, (scale > 0 ? phase : divisor - 1 - phase) / std::abs(scale));
  } else if (extents_[axis] > block_length && extents_[axis] % block_length == 0) {
    SplitAxis(axis, block_length, 0);
  } else {
    return std::nullopt;
  }
  return Divide(index, divisor, /*ragged=*/false);
}

// Whether the bounds only ever remove the last positions along `axis` in `direction`. A scan needs its first ones.
bool AxisBuilder::PreservesScanStart(int axis, std::int64_t direction) const {
  return std::ranges::all_of(output_bounds_, [&](const BoundsCheck& bound) {
    const Affine index = Resolve(bound.index);
    const std::int64_t scale = index.GetScale(axis);
    return scale == 0 || (scale > 0 && direction > 0 && index.ComputeBounds(extents_).low >= 0);
  });
}

bool AxisBuilder::ScanAlong(const Index& index, std::size_t dim, std::int64_t extent, bool reverse) {
  const Affine scan_index = reverse ? Affine(extent - 1) - Resolve(index[dim]) : Resolve(index[dim]);
  if (scan_index.IsConstant()) return scan_index.constant == 0;
  const auto [axis, scale] = scan_index.terms[0];
  if (scan_index.terms.size() != 1 || std::abs(scale) != 1 || scan_index.ComputeBounds(extents_).low != 0) return false;
  if (!std::ranges::contains(output_axes_, axis) || !PreservesScanStart(axis, scale)) return false;
  for (std::size_t other = 0; other < index.size(); ++other) {
    if (other != dim && Resolve(index[other]).GetScale(axis) != 0) return false;
  }
  std::erase(output_axes_, axis);
  reduction_axes_ = {axis};
  is_scan_ = true;
  is_reverse_scan_ = scale < 0;
  return true;
}

Stage AxisBuilder::Finish(Stage stage) const {
  if (is_scan_) stage.kind = StageKind::kScan;
  stage.bounds = output_bounds_;
  stage.reduction.bounds.insert(stage.reduction.bounds.end(), reduction_bounds_.begin(), reduction_bounds_.end());

  AxisSubstitution axes;
  Index renumbered(extents_.size());
  for (const std::vector<int>* list : {&output_axes_, &reduction_axes_}) {
    for (const int axis : *list) {
      if (extents_[axis] == 1) continue;
      renumbered[axis] = Affine::Axis(static_cast<int>(axes.extents.size()));
      axes.extents.push_back(extents_[axis]);
      axes.reduction_axis_count += list == &reduction_axes_ ? 1 : 0;
    }
  }
  if (is_reverse_scan_)
    renumbered[reduction_axes_[0]] = Affine(axes.extents.back() - 1) - renumbered[reduction_axes_[0]];
  for (const Affine& definition : definitions_) axes.old_axes.push_back(definition.Substitute(renumbered));
  return Remap(stage, axes);
}

}  // namespace shapejit::codegen
