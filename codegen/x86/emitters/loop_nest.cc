// Loop partitioning. A bounds check is affine and every extent is a constant, so the iterations at which a check starts
// and stops passing are known at compile time. A loop is partitioned at those points into segments, each with its own
// copy of the body, in which the axis has a narrower range. Most checks are then constant: the interior has none, and
// a border has constant lane masks. For x[i - 1] + x[i + 1] with 0 <= i < 64, padding and 8 lanes:
//
//   i = 0             no loop; lane 0 of x[i - 1] is masked off
//   i = 8, ..., 48    a loop without masks
//   i = 56            no loop; lane 7 of x[i + 1] is masked off
//
// The copies multiply across axes, so partitioning gets coarser as a stage's code grows. A check that is not constant
// in a segment is evaluated at run time.
#include "codegen/x86/emitters/loop_nest.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/kernel/rewrite.h"
#include "codegen/x86/machine/instruction_ids.h"

namespace shapejit::codegen::x86 {
namespace {

// A border of up to this many iterations is peeled: each gets a copy of the body. A wider one is checked at run time.
constexpr std::int64_t kMaxPeeledIterations = 8;
// These bound the code size, and so the compile time. Beyond kMaxInstructionsForPeeling in a stage, a loop gets only an
// interior and two borders. Beyond kMaxInstructionsForPartitioning it is not partitioned.
constexpr std::size_t kMaxSegments = 14;
constexpr std::size_t kMaxInstructionsForPeeling = 8000;
constexpr std::size_t kMaxInstructionsForPartitioning = 40000;

// Returns `points` with 0 and `iteration_count`, clamped to that range, sorted and without duplicates.
Dims NormalizePoints(Dims points, std::int64_t iteration_count) {
  for (std::int64_t& point : points) point = std::clamp<std::int64_t>(point, 0, iteration_count);
  points.append_range(std::array<std::int64_t, 2>{0, iteration_count});
  std::ranges::sort(points);
  points.erase(std::unique(points.begin(), points.end()), points.end());
  return points;
}

}  // namespace

void Lanes::ReverseOrder() {
  for (AxisOffsets& axis_offsets : axes)
    std::reverse(axis_offsets.offsets.begin(), axis_offsets.offsets.begin() + count);
}

LoopNest::LoopNest(MachineFunction& function, const Stage& stage)
    : function_(function), stage_(stage), checks_(CollectBoundsChecks(stage)), first_instruction_(function.size()) {
  for (const std::int64_t extent : stage.extents) axes_.push_back({.span = extent});
}

// Returns the lowest and highest value of `affine` over the current counter ranges and spans.
Interval LoopNest::ComputeRange(const Affine& affine) const {
  Interval value_range{affine.constant, affine.constant};
  for (const auto& [axis, scale] : affine.terms) {
    const AxisState& state = axes_[axis];
    const std::int64_t first = scale * (state.offset + state.counter_range.low);
    const std::int64_t last = scale * (state.offset + state.counter_range.high + state.span - 1);
    value_range.low += std::min(first, last);
    value_range.high += std::max(first, last);
  }
  return value_range;
}

// Returns the iterations at which segments start, followed by `iteration_count`.
Dims LoopNest::FindPartitionPoints(int axis, std::int64_t step, std::int64_t iteration_count) {
  const std::size_t size = function_.size() - first_instruction_;
  if (size > kMaxInstructionsForPartitioning) return {0, iteration_count};
  Dims coarse;  // The ends of each border.
  Dims fine;    // The other iterations of the borders that are peeled.
  Interval interior{0, iteration_count};
  const std::int64_t span = std::exchange(axes_[axis].span, step);
  for (const BoundsCheck* check : checks_) {
    const std::int64_t slope = check->index.GetScale(axis) * step;
    if (slope == 0) continue;
    Interval first = ComputeRange(check->index);
    // Mirror a decreasing index, so that it increases through the same range.
    if (slope < 0) first = {check->limit - 1 - first.high, check->limit - 1 - first.low};
    const auto find_crossing = [&](std::int64_t from, std::int64_t to) {
      return std::clamp<std::int64_t>(CeilDiv(to - from, std::abs(slope)), 0, iteration_count);
    };
    // The iterations in which only some indices pass the check: at its lower bound, and at its upper bound.
    const std::array borders{Interval{find_crossing(first.high, 0), find_crossing(first.low, 0)},
                             Interval{find_crossing(first.high, check->limit), find_crossing(first.low, check->limit)}};
    if (borders[0].high < borders[1].low)
      interior = {std::max(interior.low, borders[0].high), std::min(interior.high, borders[1].low)};
    // Peeling makes the check constant only if it does not also depend on the counter of an outer loop.
    const bool can_peel = std::ranges::none_of(
        check->index.terms, [&](const Affine::Term& term) { return axes_[term.axis].counter.id >= 0; });
    for (const auto [begin, end] : borders) {
      coarse.insert(coarse.end(), {begin, end});
      for (std::int64_t point = begin + 1; can_peel && end - begin <= kMaxPeeledIterations && point < end; ++point)
        fine.push_back(point);
    }
  }
  axes_[axis].span = span;
  if (size <= kMaxInstructionsForPeeling) {
    fine.append_range(coarse);
    for (const Dims* points : {&fine, &coarse}) {
      if (Dims sorted = NormalizePoints(*points, iteration_count); sorted.size() <= kMaxSegments + 1) return sorted;
    }
  }
  return NormalizePoints({interior.low, interior.high}, iteration_count);
}

LoopNest::AxisState LoopNest::MakeSubrangeState(int axis, std::int64_t offset, std::int64_t span) const {
  AxisState state = axes_[axis];
  state.offset += offset;
  state.outer_span = std::exchange(state.span, span);
  state.loop_counter = {};
  state.loop_offset = offset;
  return state;
}

// Emits `body` with `axis` in `state`, unless a bounds check excludes all of the current spans.
void LoopNest::EmitBody(int axis, AxisState state, const Body& body) {
  std::swap(axes_[axis], state);
  const auto always_fails = [&](const BoundsCheck& check) {
    return check.EvaluateCheck(ComputeRange(check.index)) == CheckResult::kNever;
  };
  const bool reduces_nothing =
      axis >= stage_.GetFirstReductionAxis() && std::ranges::any_of(stage_.reduction.bounds, always_fails);
  if (!reduces_nothing && std::ranges::none_of(stage_.bounds, always_fails)) body();
  axes_[axis] = state;
}

void LoopNest::DispatchTileAxis(int axis, Reg value, const Body& body) {
  const Dims points = FindPartitionPoints(axis, 1, GetSpan(axis));
  for (std::size_t segment = 0; segment + 1 < points.size(); ++segment) {
    const std::int64_t first = points[segment];
    const std::int64_t count = points[segment + 1] - first;
    const AxisState state = count == 1 ? MakeSubrangeState(axis, first, 1)
                                       : AxisState{value, {first, first + count - 1}, 0, 1, 1, ++depth_};
    const auto enter = [&] { EmitBody(axis, state, body); };
    if (points.size() == 2) {
      enter();
    } else {
      function_.EmitIfBelow(function_.EmitSum(Address{value} + -first), count, enter);
    }
  }
}

void LoopNest::EmitLoop(int axis, std::int64_t step, const Body& body) {
  const std::int64_t span = GetSpan(axis);
  const std::int64_t iteration_count = span / step;
  const Dims points =
      iteration_count > 1 ? FindPartitionPoints(axis, step, iteration_count) : NormalizePoints({}, iteration_count);
  for (std::size_t segment = 0; segment + 1 < points.size(); ++segment) {
    const std::int64_t first = points[segment] * step;
    const std::int64_t end = points[segment + 1] * step;
    if (end - first == step) {
      EmitBody(axis, MakeSubrangeState(axis, first, step), body);
      continue;
    }
    function_.EmitLoop(function_.MakeIntegerOperand(first), function_.MakeIntegerOperand(end), step, [&](Reg counter) {
      AxisState state = MakeSubrangeState(axis, 0, step);
      state.loop_counter = counter;
      state.counter = state.counter ? function_.EmitSum({state.counter, counter}) : counter;
      state.counter_range = {state.counter_range.low + first, state.counter_range.high + end - step};
      state.depth = ++depth_;
      EmitBody(axis, state, body);
    });
  }
  if (span % step != 0) EmitBody(axis, MakeSubrangeState(axis, iteration_count * step, span % step), body);
}

void LoopNest::EmitUnrolled(int axis, const Body& body) {
  for (std::int64_t offset = 0; offset < GetSpan(axis); ++offset)
    EmitBody(axis, MakeSubrangeState(axis, offset, 1), body);
}

void LoopNest::EmitSubrange(int axis, std::int64_t offset, std::int64_t span, const Body& body, Reg shift,
                            std::int64_t max_shift) {
  AxisState state = MakeSubrangeState(axis, offset, span);
  if (shift) {
    state.counter = state.counter ? function_.EmitSum({state.counter, shift}) : shift;
    state.counter_range.high += max_shift;
    state.depth = ++depth_;
  }
  EmitBody(axis, state, body);
}

bool LoopNest::HasBorder(int axis) const {
  return std::ranges::any_of(checks_, [&](const BoundsCheck* check) {
    return check->index.GetScale(axis) != 0 && check->EvaluateCheck(ComputeRange(check->index)) != CheckResult::kAlways;
  });
}

std::vector<Lanes> LoopNest::SplitIntoVectors(std::span<const int> axes, int width, int max_vector_count) const {
  std::int64_t total = 1;
  for (const int axis : axes) total *= GetSpan(axis);
  std::vector<Lanes> vectors(std::min<std::int64_t>(CeilDiv(total, width), max_vector_count));
  std::vector<std::int16_t> position(axes.size());
  for (Lanes& lanes : vectors) {
    lanes.count = static_cast<int>(std::min<std::int64_t>(total, width));
    total -= lanes.count;
    for (const int axis : axes) lanes.axes.push_back({axis});
    for (int lane = 0; lane < lanes.count; ++lane) {
      for (std::size_t i = 0; i < axes.size(); ++i) lanes.axes[i].offsets[lane] = position[i];
      for (auto i = std::ssize(axes) - 1; i >= 0 && ++position[i] == GetSpan(axes[i]); --i) position[i] = 0;
    }
  }
  return vectors;
}

LinearValue LoopNest::EvaluateAffine(const Affine& affine, const Lanes& lanes) const {
  LinearValue linear;
  std::int64_t constant = affine.constant;
  std::vector<int> depths;
  for (const auto& [axis, scale] : affine.terms) {
    const AxisState& state = axes_[axis];
    constant += scale * state.offset;
    if (!state.counter) continue;
    const auto inserted = depths.insert(std::ranges::upper_bound(depths, state.depth), state.depth);
    linear.terms.insert(linear.terms.begin() + (inserted - depths.begin()), {state.counter, scale});
    linear.run_time_range.low += scale * (scale > 0 ? state.counter_range.low : state.counter_range.high);
    linear.run_time_range.high += scale * (scale > 0 ? state.counter_range.high : state.counter_range.low);
  }
  std::fill_n(linear.lanes.begin(), lanes.count, constant);
  for (const Lanes::AxisOffsets& axis_offsets : lanes.axes) {
    const std::int64_t scale = affine.GetScale(axis_offsets.axis);
    for (int lane = 0; scale != 0 && lane < lanes.count; ++lane)
      linear.lanes[lane] += scale * axis_offsets.offsets[lane];
  }
  linear.is_uniform =
      std::count(linear.lanes.begin(), linear.lanes.begin() + lanes.count, linear.lanes[0]) == lanes.count;
  return linear;
}

// Outer terms are summed first, so that their sums are hoisted out of the inner loops.
Address LoopNest::EmitAddress(Reg base, const LinearValue& linear, std::int64_t factor) const {
  Address address{base};
  for (const auto& [counter, scale] : linear.terms) {
    if (address.index) address = {function_.EmitSum(address)};
    const std::int64_t bytes = scale * factor;
    const int shift = std::min(3, std::countr_zero(static_cast<std::uint64_t>(bytes)));
    address.index = function_.EmitMultiply(counter, bytes / (1 << shift));
    address.shift = shift;
  }
  return address;
}

void LoopNest::ApplyBoundsCheck(LaneMask& mask, const BoundsCheck& check, const Lanes& lanes) const {
  if (check.EvaluateCheck(ComputeRange(check.index)) == CheckResult::kAlways) return;
  const LinearValue linear = EvaluateAffine(check.index, lanes);
  bool needs_run_time_check = false;
  for (int lane = 0; lane < lanes.count; ++lane) {
    if (!HasLane(mask.possible, lane)) continue;
    const CheckResult result = check.EvaluateCheck(
        {linear.lanes[lane] + linear.run_time_range.low, linear.lanes[lane] + linear.run_time_range.high});
    if (result == CheckResult::kNever) mask.possible &= ~(LaneBits{1} << lane);
    needs_run_time_check = needs_run_time_check || result == CheckResult::kSometimes;
  }
  if (needs_run_time_check &&
      std::ranges::none_of(mask.run_time_checks, [&](const BoundsCheck* other) { return *other == check; }))
    mask.run_time_checks.push_back(&check);
}

bool LoopNest::IsUniform(const LaneMask& mask, const Lanes& lanes) const {
  return std::ranges::all_of(mask.run_time_checks,
                             [&](const BoundsCheck* check) { return EvaluateAffine(check->index, lanes).is_uniform; });
}

Reg LoopNest::EmitLaneBits(const LaneMask& mask, const Lanes& lanes) const {
  Reg bits = function_.EmitInteger(static_cast<std::int64_t>(mask.possible));
  for (const BoundsCheck* check : mask.run_time_checks) {
    const LinearValue linear = EvaluateAffine(check->index, lanes);
    const Address sum{function_.EmitSum(EmitAddress({}, linear, 1))};
    // Lanes with equal indices share a comparison.
    for (LaneBits remaining = mask.possible; remaining != 0;) {
      const std::int64_t value = linear.lanes[std::countr_zero(remaining)];
      LaneBits equal_lanes = 0;
      for (int lane = 0; lane < lanes.count; ++lane) equal_lanes |= LaneBits{linear.lanes[lane] == value} << lane;
      remaining &= ~equal_lanes;
      if (check->EvaluateCheck({value + linear.run_time_range.low, value + linear.run_time_range.high}) ==
          CheckResult::kAlways)
        continue;
      const Reg in_bounds = function_.EmitBelowMask(function_.EmitSum(sum + value), check->limit);
      bits = function_.EmitScalarOp(
          kIdAnd, bits,
          function_.EmitScalarOp(kIdOr, in_bounds,
                                 function_.MakeIntegerOperand(static_cast<std::int64_t>(~equal_lanes))));
    }
  }
  return bits;
}

}  // namespace shapejit::codegen::x86
