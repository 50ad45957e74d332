#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {

// The indices that one vector covers, relative to the start of the current iteration.
struct Lanes {
  struct AxisOffsets {
    int axis = 0;
    std::array<std::int16_t, kMaxLanes> offsets{};
  };
  int count = 1;
  std::vector<AxisOffsets> axes;

  LaneBits GetLaneBits() const { return MaskFirstLanes(count); }
  void ReverseOrder();
};

// The value of an affine function in each lane, at one point in the loop nest: the sum of `terms`, plus lanes[i].
struct LinearValue {
  struct Term {
    Reg counter;
    std::int64_t scale = 0;
  };
  std::vector<Term> terms;                      // Outermost first.
  Interval run_time_range;                      // Of the sum of `terms`.
  std::array<std::int64_t, kMaxLanes> lanes{};  // The part that is known at compile time.
  bool is_uniform = true;
};

// The lanes that pass some bounds checks: those of `possible` that also pass `run_time_checks`.
struct LaneMask {
  LaneBits possible = kAllLanes;
  std::vector<const BoundsCheck*> run_time_checks;
};

// The loops of one stage. Each axis has a span: the indices that the code being emitted covers, at first all of them.
// Each loop narrows the span for its body, and is partitioned at borders as loop_nest.cc explains.
class LoopNest {
 public:
  using Body = std::function<void()>;

  LoopNest(MachineFunction& function, const Stage& stage);

  // Emits `body` with the tile axis `axis` at the run-time index `value`, once for each segment between its borders.
  void DispatchTileAxis(int axis, Reg value, const Body& body);
  // Emits a loop over the current span of `axis`. In `body` the span is `step`, or less in the remainder.
  void EmitLoop(int axis, std::int64_t step, const Body& body);
  // Emits a copy of `body` for each index in the current span of `axis`.
  void EmitUnrolled(int axis, const Body& body);

  // Emits `body` for `span` indices of the current span of `axis`. They start at `offset`, plus, if given, a run-time
  // `shift` of at most `max_shift`.
  void EmitSubrange(int axis, std::int64_t offset, std::int64_t span, const Body& body, Reg shift = {},
                    std::int64_t max_shift = 0);
  // Whether a bounds check that depends on `axis` may fail in the current spans.
  bool HasBorder(int axis) const;

  std::int64_t GetSpan(int axis) const { return axes_[axis].span; }
  // Returns the span of `axis` outside its innermost loop.
  std::int64_t GetOuterSpan(int axis) const { return axes_[axis].outer_span; }
  // Returns the start of the current iteration within the innermost loop of `axis`: a counter, if any, plus a constant.
  std::pair<Reg, std::int64_t> GetLoopPosition(int axis) const {
    return {axes_[axis].loop_counter, axes_[axis].loop_offset};
  }

  // Splits the current spans of `axes`, in row-major order, into at most `max_vector_count` vectors of `width` lanes.
  std::vector<Lanes> SplitIntoVectors(std::span<const int> axes, int width, int max_vector_count = INT32_MAX) const;

  LinearValue EvaluateAffine(const Affine& affine, const Lanes& lanes) const;
  // Returns the address base + factor * (the sum of linear.terms).
  Address EmitAddress(Reg base, const LinearValue& linear, std::int64_t factor) const;

  // Removes from `mask` the lanes that always fail `check`, and records `check` if a lane may fail it at run time.
  void ApplyBoundsCheck(LaneMask& mask, const BoundsCheck& check, const Lanes& lanes) const;
  // Evaluates `mask` at run time, to LaneBits in a general register.
  Reg EmitLaneBits(const LaneMask& mask, const Lanes& lanes) const;
  // Whether the run-time checks of `mask` have the same result in all `lanes`.
  bool IsUniform(const LaneMask& mask, const Lanes& lanes) const;

 private:
  struct AxisState {
    Reg counter;              // The run-time part of the index, if any: the sum of the axis's loop counters.
    Interval counter_range;   // The counter's range. Zero if there is none.
    std::int64_t offset = 0;  // Added to the counter.
    std::int64_t span = 1;
    std::int64_t outer_span = 1;
    int depth = 0;  // Greater for a counter of an inner loop.
    Reg loop_counter;
    std::int64_t loop_offset = 0;
  };

  Interval ComputeRange(const Affine& affine) const;
  Dims FindPartitionPoints(int axis, std::int64_t step, std::int64_t iteration_count);
  void EmitBody(int axis, AxisState state, const Body& body);
  AxisState MakeSubrangeState(int axis, std::int64_t offset, std::int64_t span) const;

  MachineFunction& function_;
  const Stage& stage_;
  std::vector<const BoundsCheck*> checks_;
  std::vector<AxisState> axes_;
  std::size_t first_instruction_;
  int depth_ = 0;
};

}  // namespace shapejit::codegen::x86
