// Scans, in one pass: a parallel prefix within a vector that holds several elements of a scan, and a carry between
// vectors.
//
// A cumulative sum of non-negative values never decreases, because every level adds a finished total to the prefixes
// that follow it, and the total that it passes on is its own last result. With levels a and b, a result is a + (b + x).
// The first result after b is combined into a is (a + b) + y, and both rounded additions are monotonic. Computing a + b
// in advance would save an addition and lose that property.
#include <algorithm>
#include <ranges>

#include "codegen/x86/emitters/emitters.h"
#include "codegen/x86/emitters/prefetch.h"
#include "codegen/x86/emitters/reduction_loops.h"

namespace shapejit::codegen::x86 {
namespace {

using Accumulators = ReductionLoops::Accumulators;
using OuterAccumulators = ReductionLoops::OuterAccumulators;

Accumulators SelectVector(const OuterAccumulators& outer, std::size_t index) {
  Accumulators selected;
  for (const Accumulators& level : outer) selected.push_back(level[index]);
  return selected;
}

class ScanEmitter {
 public:
  explicit ScanEmitter(StageContext& context)
      : context_(context), nest_(context.nest), axis_(context.reduction_axes[0]), loops_(context) {}

  void EmitStage() {
    const std::optional<std::vector<int>> columns = FindColumnAxes(context_);
    if (columns) return EmitAlongScan(*columns);
    return HasWideRows(context_) ? EmitWideRows() : EmitAcrossOutputs();
  }

 private:
  void StorePrefix(const VectorPosition& position, const Accumulators& outer, Tuple prefix) {
    for (const Tuple& level : std::views::reverse(outer)) prefix = context_.combiner.CombinePair(level, prefix);
    context_.evaluator.StoreResults(position, prefix);
  }

  // Combines the element at `position` into `accumulator`, stores the prefix, and returns the new accumulator.
  Tuple ScanElement(const VectorPosition& position, const Accumulators& outer, const Tuple& accumulator) {
    if (position.mask.possible == 0) return accumulator;
    Tuple next = context_.combiner.CombinePair(accumulator, context_.evaluator.EvaluateInputs(position));
    StorePrefix(position, outer, next);
    return next;
  }

  // Each lane scans a column of its own.
  void EmitAcrossOutputs() {
    const Sweep sweep = PlanSweep(context_, context_.output_axes, ChooseAccumulatorCount(context_));
    loops_.AddLoop(axis_, 1);
    EmitSweepLoops(context_.nest, context_.output_axes, sweep, [&] {
      const std::vector<Lanes> vectors = nest_.SplitIntoVectors(sweep.axes, sweep.width);
      Accumulators start;
      for (const Lanes& lanes : vectors) start.push_back(context_.EmitInitialValues(lanes));
      loops_.EmitLoops(start, [&](const OuterAccumulators& outer, Accumulators accumulators) {
        for (std::size_t i = 0; i < vectors.size(); ++i) {
          const VectorPosition position = context_.GetPosition(vectors[i]);
          PrefetchRows(context_, context_.accessor, axis_, position);
          accumulators[i] = ScanElement(position, SelectVector(outer, i), accumulators[i]);
        }
        return accumulators;
      });
    });
  }

  void EmitWideRows() {
    loops_.AddLoop(axis_, context_.schedule.reduction_rows);
    loops_.EmitLoopsOnStack([&](const Lanes& lanes, const Accumulators& outer, Tuple accumulator) {
      nest_.EmitUnrolled(axis_, [&] { accumulator = ScanElement(context_.GetPosition(lanes), outer, accumulator); });
      return accumulator;
    });
  }

  // Returns the inclusive prefixes of `values`, in which each scan has `element_count` elements (Sklansky's algorithm).
  Tuple ScanWithinVector(Tuple values, const Lanes& lanes, int element_count) {
    const auto& offsets = std::ranges::find(lanes.axes, axis_, &Lanes::AxisOffsets::axis)->offsets;
    const int first = *std::min_element(offsets.begin(), offsets.begin() + lanes.count);
    for (int distance = 1; distance < element_count; distance *= 2) {
      ShuffleMask before;
      for (int lane = 0; lane < lanes.count; ++lane) {
        // The upper half of each block combines the total of the lower half, so only the last rounds cross subvectors.
        const int element = offsets[lane] - first;
        const int back = (element % distance) + 1;
        before[lane] = (element & distance) != 0
                           ? MakeShuffleIndex(0, lane + (is_reversed_ ? back : -back * column_count_))
                           : MakeShuffleIndex(1, lane);
      }
      values = context_.combiner.CombinePair(
          context_.combiner.ShuffleTuples(values, context_.combiner.GetIdentity(), before), values);
    }
    return values;
  }

  // Stores the prefixes at `lanes`, which follow `carry`. Returns the next vector's carry, in its first `width` lanes.
  Tuple ScanVector(const Lanes& lanes, int width, const OuterAccumulators& outer, const Tuple& carry) {
    const VectorPosition position = context_.GetPosition(lanes);
    if (position.mask.possible == 0) return carry;
    Combiner& combiner = context_.combiner;
    const auto element_count =
        static_cast<int>(std::min<std::int64_t>(context_.GetExtent(axis_), lanes.count / column_count_));
    const Tuple local_prefix = ScanWithinVector(context_.evaluator.EvaluateInputs(position), lanes, element_count);
    StorePrefix(position, SelectVector(outer, 0), combiner.CombinePair(carry, local_prefix));
    ShuffleMask last_row;
    for (int lane = 0; lane < width; ++lane)
      last_row[lane] = MakeShuffleIndex(0, is_reversed_ ? 0 : lanes.count - column_count_ + (lane % column_count_));
    return combiner.CombinePair(combiner.ShuffleTuples(local_prefix, local_prefix, last_row), carry);
  }

  // The lanes run along the scan axis, and over the axes `columns` inside it.
  void EmitAlongScan(const std::vector<int>& columns) {
    for (const int axis : columns) column_count_ *= static_cast<int>(context_.GetExtent(axis));
    const std::span<const int> others =
        std::span(context_.output_axes).first(context_.output_axes.size() - columns.size());
    const std::int64_t length = context_.GetExtent(axis_);
    const int rows = context_.lane_count / column_count_;
    // Several short scans are packed into one vector, and need no carry.
    const bool is_packed = 2 * length <= rows && !others.empty();
    const std::int64_t unroll = std::min<std::int64_t>(ChooseUnrollFactor(context_, 2), 4);
    Sweep sweep{{axis_}, length <= 2 * unroll * rows ? length : rows * unroll, rows * column_count_};
    if (is_packed)
      sweep = {{others.back(), axis_}, rows / length, static_cast<int>(rows / length * length * column_count_)};
    sweep.axes.append_range(columns);
    // Lanes stay in memory order, so a scan from the end needs no reversal.
    is_reversed_ = !is_packed && column_count_ == 1 && context_.stage.GetLeadingAccess().offset.GetScale(axis_) < 0;
    if (!is_packed) loops_.AddLoop(axis_, sweep.step);

    EmitSweepLoops(context_.nest, others, is_packed ? sweep : Sweep(), [&] {
      const Tuple initial = context_.EmitInitialValues(nest_.SplitIntoVectors(sweep.axes, sweep.width, 1)[0]);
      loops_.EmitLoops({initial}, [&](const OuterAccumulators& outer, Accumulators carry) {
        std::vector<Lanes> vectors = nest_.SplitIntoVectors(sweep.axes, sweep.width);
        const auto scan_vector = [&](std::size_t i) {
          if (is_reversed_) vectors[i].ReverseOrder();
          carry[0] = ScanVector(vectors[i], sweep.width, outer, carry[0]);
        };
        context_.builder.function().InterleaveIterations(vectors.size(), scan_vector,
                                                         /*has_low_pressure=*/carry[0].size() == 1);
        return carry;
      });
    });
  }

  StageContext& context_;
  LoopNest& nest_;
  int axis_;
  ReductionLoops loops_;
  int column_count_ = 1;
  bool is_reversed_ = false;
};

}  // namespace

void EmitScan(StageContext& context) { ScanEmitter(context).EmitStage(); }

}  // namespace shapejit::codegen::x86
