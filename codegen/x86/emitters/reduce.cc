// Reductions and windows. The lanes run across the outputs, along the reduction axes, or over several rows of a few
// columns.
#include <algorithm>
#include <bit>

#include "codegen/x86/emitters/emitters.h"
#include "codegen/x86/emitters/prefetch.h"
#include "codegen/x86/emitters/reduction_loops.h"

namespace shapejit::codegen::x86 {
namespace {

using Accumulators = ReductionLoops::Accumulators;

// A window of up to this many taps is unrolled, which covers 4 x 4, unless each tap is more than kMaxNodesPerTap of
// code.
constexpr std::int64_t kMaxUnrolledTaps = 16;
constexpr std::int64_t kMaxNodesPerTap = 64;
// These keep an unrolled iteration within 192 nodes.
constexpr std::int64_t kMaxNodesForReductionUnrollBy4 = 48;
constexpr std::int64_t kMaxNodesForReductionUnrollBy2 = 96;
// Rows up to this long are cheaper to transpose than to reduce across their lanes.
constexpr std::int64_t kMaxShortRowLength = 12;
// The number of rows that share one tree of shuffles. It bounds the tree's code for narrow types.
constexpr int kMaxRowsInBatch = 16;
// Rows that are a multiple of a page apart map to one set of L1, which may have no more ways than this.
constexpr std::int64_t kCacheWays = 8;

class ReduceEmitter {
 public:
  explicit ReduceEmitter(StageContext& context)
      : context_(context),
        nest_(context.nest),
        reduction_(context.stage.reduction),
        loops_(context),
        has_wide_rows_(HasWideRows(context)) {}

  void EmitStage() {
    const std::optional<std::vector<int>> columns = FindColumnAxes(context_);
    if (!columns || !IsLongEnoughForLanes(*columns)) return EmitAcrossOutputs();
    return columns->empty() ? EmitAlongReduction() : EmitOverColumns(*columns);
  }

 private:
  std::int64_t CountElements(std::span<const int> axes) const {
    std::int64_t count = 1;
    for (const int axis : axes) count *= context_.GetExtent(axis);
    return count;
  }

  // Whether lanes along the reduction are worth the final reduction across lanes.
  bool IsLongEnoughForLanes(std::span<const int> columns) const {
    if (context_.schedule.reduction_lanes == kLanesAlongReduction) return true;
    const std::int64_t row = context_.GetExtent(context_.reduction_axes.back());
    if (!columns.empty()) return row * CountElements(columns) >= 4L * context_.lane_count;
    const bool is_long_row =
        row > std::max<std::int64_t>(kMaxShortRowLength * std::ssize(reduction_.inputs), context_.lane_count / 2);
    const std::int64_t output_count = CountElements(context_.output_axes);
    const bool has_few_outputs =
        2 * output_count < context_.lane_count && output_count < CountElements(context_.reduction_axes);
    return is_long_row || has_few_outputs;
  }

  std::int64_t ChooseReductionUnroll() const {
    if (context_.schedule.reduction_unroll > 0) return context_.schedule.reduction_unroll;
    const std::int64_t node_count = context_.CountNodes();
    return node_count <= kMaxNodesForReductionUnrollBy4 ? 4 : node_count <= kMaxNodesForReductionUnrollBy2 ? 2 : 1;
  }

  // Returns the position of `lanes`, masked also by the reduction's bounds.
  VectorPosition GetElementPosition(const Lanes& lanes, int unrolled_axis = -1) const {
    VectorPosition position = context_.GetPosition(lanes, unrolled_axis);
    for (const BoundsCheck& bound : reduction_.bounds) nest_.ApplyBoundsCheck(position.mask, bound, lanes);
    return position;
  }

  void UnrollAxes(std::span<const int> axes, const LoopNest::Body& body) {
    if (axes.empty()) return body();
    nest_.EmitUnrolled(axes[0], [&] { UnrollAxes(axes.subspan(1), body); });
  }

  // One lane for each output. This keeps the reduction order, so it suits any reducer. The trailing axes are unrolled.
  void EmitAcrossOutputs() {
    const std::span<const int> axes = context_.reduction_axes;
    const std::int64_t max_tap_count = context_.CountNodes() <= kMaxNodesPerTap ? kMaxUnrolledTaps : 2;
    std::size_t looped_axis_count = axes.size();
    while (looped_axis_count > 0 && CountElements(axes.subspan(looped_axis_count - 1)) <= max_tap_count)
      --looped_axis_count;
    if (looped_axis_count > 0 && has_wide_rows_) return EmitWideRows();
    std::int64_t tap_count = CountElements(axes.subspan(looped_axis_count));
    for (std::size_t i = 0; i < looped_axis_count; ++i) {
      const std::int64_t step = i + 1 == looped_axis_count ? CeilDiv(ChooseReductionUnroll(), tap_count) : 1;
      loops_.AddLoop(axes[i], step);
      tap_count *= step;
    }
    if (looped_axis_count == 0) return EmitUnrolledWindow(tap_count);
    const Sweep sweep = PlanSweep(context_, context_.output_axes, ChooseAccumulatorCount(context_));
    EmitSweepLoops(context_.nest, context_.output_axes, sweep, [&] {
      const std::vector<Lanes> vectors = nest_.SplitIntoVectors(sweep.axes, sweep.width);
      Accumulators accumulators;
      for (const Lanes& lanes : vectors) accumulators.push_back(context_.EmitInitialValues(lanes));
      accumulators = loops_.EmitLoops(accumulators, [&](const ReductionLoops::OuterAccumulators&, Accumulators next) {
        for (std::size_t i = 0; i < vectors.size(); ++i) next[i] = ReduceTaps(vectors[i], next[i], -1);
        return next;
      });
      for (std::size_t i = 0; i < vectors.size(); ++i)
        context_.evaluator.StoreResults(context_.GetPosition(vectors[i]), accumulators[i]);
    });
  }

  void EmitWideRows() {
    const std::span<const int> axes = context_.reduction_axes;
    for (const int axis : axes) loops_.AddLoop(axis, axis == axes.back() ? context_.schedule.reduction_rows : 1);
    loops_.EmitLoopsOnStack([&](const Lanes& lanes, const Accumulators&,
                                const Tuple& accumulator) { return ReduceTaps(lanes, accumulator, -1); },
                            [&](const Lanes& lanes, const Tuple& accumulator) {
                              context_.evaluator.StoreResults(context_.GetPosition(lanes), accumulator);
                            });
  }

  // Returns the output rows per iteration along `axis`. If rows conflict, those read and written must fit one cache
  // set.
  std::int64_t ChooseWindowRows(int axis, std::int64_t tap_count) const {
    if (context_.schedule.window_rows > 0) return context_.schedule.window_rows;
    const int shared_axis = context_.stage.FindOverlappingAxis(axis);
    const std::int64_t pitch = context_.GetStride(shared_axis);
    std::int64_t rows = ChooseUnrollFactor(context_, CeilDiv(tap_count, 2));
    const auto count_rows_read = [&] {
      return ((rows - 1) * context_.GetStride(axis) / pitch) + context_.GetExtent(shared_axis);
    };
    const bool has_conflicts = pitch * context_.stage.GetWidestElementSize() % kPageBytes == 0;
    while (has_conflicts && rows > 2 && count_rows_read() + rows > kCacheWays) --rows;
    return rows;
  }

  // A small window. An iteration computes several output rows if their windows overlap. Equal instructions are merged,
  // so the rows share their loads and the partial result of each row of taps.
  void EmitUnrolledWindow(std::int64_t tap_count) {
    const std::span<const int> axes = context_.output_axes;
    // Taps keep values live, so each counts as 2 copies of the graph with 32 registers, and as 4 with 16.
    const std::int64_t copy_count = tap_count == 1 ? 2 : tap_count * 64 / context_.register_count;
    Sweep sweep = PlanSweep(context_, axes, ChooseUnrollFactor(context_, copy_count));
    const auto others = axes.first(axes.size() - sweep.axes.size());
    const auto overlapping =
        std::ranges::find_if(others, [&](int axis) { return context_.stage.FindOverlappingAxis(axis) >= 0; });
    const std::int64_t row_count = overlapping == others.end() ? 1 : ChooseWindowRows(*overlapping, tap_count);
    const int unrolled_axis = row_count == 1 ? -1 : *overlapping;
    if (unrolled_axis >= 0)
      sweep = PlanSweep(context_, axes.last(sweep.axes.size()), std::max<std::int64_t>(1, context_.schedule.unroll));
    const int shared_axis = unrolled_axis < 0 ? -1 : context_.stage.FindOverlappingAxis(unrolled_axis);

    const auto body = [&] {
      const std::vector<Lanes> vectors = nest_.SplitIntoVectors(sweep.axes, sweep.width);
      const auto window = [&](std::size_t i) {
        context_.evaluator.StoreResults(context_.GetPosition(vectors[i]),
                                        ReduceTaps(vectors[i], context_.EmitInitialValues(vectors[i]), shared_axis));
      };
      if (unrolled_axis < 0 && !reduction_.reducer.IsReassociable())
        return context_.builder.function().InterleaveIterations(vectors.size(), window);
      for (std::size_t i = 0; i < vectors.size(); ++i) {
        unrolled_axis < 0 ? window(i) : nest_.EmitUnrolled(unrolled_axis, [&] { window(i); });
      }
    };
    EmitSweepLoops(context_.nest, axes, sweep, body, unrolled_axis, row_count);
  }

  // Reduces the current spans of the reduction axes into `accumulator`. Unless `grouped_axis` is -1, the taps at each
  // of its indices are combined first.
  Tuple ReduceTaps(const Lanes& lanes, Tuple accumulator, int grouped_axis) {
    const LaneBits outputs = context_.GetPosition(lanes).mask.possible;
    const std::span<const int> axes = context_.reduction_axes;
    std::vector<std::vector<Tuple>> groups(grouped_axis < 0 ? 1 : nest_.GetSpan(grouped_axis));
    UnrollAxes(axes, [&] {
      const VectorPosition position = GetElementPosition(lanes, axes.empty() ? -1 : axes.back());
      if (position.mask.possible == 0) return;
      if (!axes.empty() && !has_wide_rows_) PrefetchRows(context_, context_.accessor, axes.back(), position);
      const Tuple inputs = context_.evaluator.EvaluateInputs(position);
      if (reduction_.reducer.IsReassociable()) {
        groups[grouped_axis < 0 ? 0 : nest_.GetLoopPosition(grouped_axis).second].push_back(
            context_.evaluator.SelectActiveLanes(position, outputs, inputs, context_.combiner.GetIdentity()));
      } else {
        accumulator = context_.evaluator.SelectActiveLanes(
            position, outputs, context_.combiner.CombinePair(accumulator, inputs), accumulator);
      }
    });
    if (!reduction_.reducer.IsReassociable()) return accumulator;
    std::vector<Tuple> parts;
    for (std::vector<Tuple>& group : groups) parts.push_back(context_.combiner.CombineParts(std::move(group)));
    return AccumulateParts(accumulator, std::move(parts));
  }

  Tuple AccumulateParts(const Tuple& accumulator, std::vector<Tuple> parts) {
    return context_.combiner.CombinePair(accumulator, context_.combiner.CombineParts(std::move(parts)),
                                         /*is_ordered=*/true);
  }

  // Returns a partial result in each lane, from the elements that `sweep` assigns to it.
  Tuple ReduceInLanes(const Sweep& sweep) {
    return loops_.EmitLoops({context_.combiner.GetIdentity()},
                            [&](const ReductionLoops::OuterAccumulators&, const Accumulators& accumulators) {
                              std::vector<Tuple> parts;
                              const std::vector<Lanes> vectors = nest_.SplitIntoVectors(sweep.axes, sweep.width);
                              context_.builder.function().InterleaveIterations(vectors.size(), [&](std::size_t i) {
                                const VectorPosition position = GetElementPosition(vectors[i]);
                                if (position.mask.possible == 0) return;
                                parts.push_back(context_.evaluator.SelectActiveLanes(
                                    position, MaskFirstLanes(sweep.width), context_.evaluator.EvaluateInputs(position),
                                    context_.combiner.GetIdentity()));
                              });
                              return Accumulators{AccumulateParts(accumulators[0], std::move(parts))};
                            })[0];
  }

  void AddLoops(const Sweep& sweep) {
    for (const int axis : context_.reduction_axes) {
      if (axis <= sweep.axes[0]) loops_.AddLoop(axis, axis == sweep.axes[0] ? sweep.step : 1);
    }
  }

  void StoreWithInits(std::span<const int> axes, const Tuple& accumulator) {
    const std::vector<Lanes> lanes = nest_.SplitIntoVectors(axes, context_.lane_count);
    const VectorPosition position = context_.GetPosition(lanes[0]);
    context_.evaluator.StoreResults(
        position, reduction_.inits.empty()
                      ? accumulator
                      : context_.combiner.CombinePair(context_.evaluator.EvaluateInits(position), accumulator));
  }

  // Lane i of the result is the reduction of all the lanes of rows[i]. Each round combines the lanes that are
  // `distance` apart, and packs two rows into one vector: [a0 a1], [b0 b1] become [a0 + a1, b0 + b1].
  Tuple ReduceAcrossLanes(std::vector<Tuple> rows) {
    for (int distance = 1; distance < context_.lane_count; distance *= 2) {
      std::vector<Tuple> halved;
      for (std::size_t row = 0; row < rows.size(); row += 2) {
        const bool paired = row + 1 < rows.size();
        ShuffleMask own;
        ShuffleMask partner;
        for (int lane = 0; lane < context_.lane_count; ++lane) {
          const int source = paired && (lane & distance) != 0 ? 1 : 0;
          own[lane] = MakeShuffleIndex(source, lane);
          partner[lane] = MakeShuffleIndex(source, lane ^ distance);
        }
        const Tuple& other = rows[paired ? row + 1 : row];
        const Tuple kept = context_.combiner.ShuffleTuples(rows[row], other, own);
        halved.push_back(
            context_.combiner.CombinePair(kept, context_.combiner.ShuffleTuples(rows[row], other, partner)));
      }
      rows = std::move(halved);
    }
    return rows[0];
  }

  // The lanes run along the reduction axes. A batch of rows stores its partial results on the stack, and shares one
  // tree of shuffles.
  void EmitAlongReduction() {
    const Sweep sweep = PlanSweep(context_, context_.reduction_axes, ChooseReductionUnroll());
    AddLoops(sweep);
    if (context_.output_axes.empty()) return StoreWithInits({}, ReduceAcrossLanes({ReduceInLanes(sweep)}));

    VectorBuilder& builder = context_.builder;
    const int axis = context_.output_axes.back();
    const Sweep batch{{axis}, std::min(context_.lane_count, kMaxRowsInBatch), context_.lane_count};
    const auto slot_count = static_cast<std::int64_t>(reduction_.reducer.results.size());
    const std::int64_t row_bytes = slot_count * builder.bytes();
    const Address buffer = builder.function().AllocateStack(static_cast<int>(batch.step * row_bytes));
    EmitSweepLoops(context_.nest, context_.output_axes, batch, [&] {
      nest_.EmitLoop(axis, 1, [&] {
        const auto [counter, loop_offset] = nest_.GetLoopPosition(axis);
        const Address row{{},
                          counter ? builder.function().EmitMultiply(counter, row_bytes) : Reg(),
                          0,
                          buffer.displacement + (loop_offset * row_bytes)};
        context_.combiner.StoreTuple(row, ReduceInLanes(sweep));
      });
      std::vector<Tuple> rows;
      for (std::int64_t row = 0; row < nest_.GetSpan(axis); ++row)
        rows.push_back(context_.combiner.LoadTuple(buffer + (row * row_bytes)));
      StoreWithInits(batch.axes, ReduceAcrossLanes(std::move(rows)));
    });
  }

  // A vector holds several rows of the axes `columns`. At the end, its upper rows are repeatedly combined into the
  // lower.
  void EmitOverColumns(const std::vector<int>& columns) {
    const auto count = static_cast<int>(CountElements(columns));
    const int rows = context_.lane_count / count;
    Sweep sweep{{context_.reduction_axes.back()}, rows * ChooseReductionUnroll(), rows * count};
    sweep.axes.append_range(columns);
    AddLoops(sweep);
    EmitSweepLoops(
        context_.nest, std::span(context_.output_axes).first(context_.output_axes.size() - columns.size()), {}, [&] {
          Tuple accumulator = ReduceInLanes(sweep);
          for (int remaining = rows; remaining > 1; remaining = (remaining + 1) / 2) {
            const int kept = (remaining + 1) / 2 * count;
            ShuffleMask upper;
            for (int lane = 0; lane < kept; ++lane)
              upper[lane] =
                  lane + kept < remaining * count ? MakeShuffleIndex(0, lane + kept) : MakeShuffleIndex(1, lane);
            accumulator = context_.combiner.CombinePair(
                accumulator, context_.combiner.ShuffleTuples(accumulator, context_.combiner.GetIdentity(), upper));
          }
          StoreWithInits(columns, accumulator);
        });
  }

  StageContext& context_;
  LoopNest& nest_;
  const Reduction& reduction_;
  ReductionLoops loops_;
  bool has_wide_rows_;
};

}  // namespace

void EmitReduce(StageContext& context) { ReduceEmitter(context).EmitStage(); }

}  // namespace shapejit::codegen::x86
