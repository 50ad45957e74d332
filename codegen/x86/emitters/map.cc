// Maps: a plain sweep, a transpose in tiles, a fissioned loop, or rows with aligned stores.
#include <algorithm>

#include "codegen/x86/emitters/accumulators.h"
#include "codegen/x86/emitters/emitters.h"

namespace shapejit::codegen::x86 {
namespace {

// Aligning a row stores up to two vectors twice, which is little beside this many.
constexpr std::int64_t kMinAlignedVectors = 32;
// Each partition of a fissioned loop runs over a strip of this many vectors. With AVX2 a spilled value is then 1 KiB,
// so all stay in L1.
constexpr std::int64_t kVectorsPerStrip = 32;
// A shorter row has too few iterations to overlap.
constexpr std::int64_t kMinFissionVectors = 8;
// Six dependent FMAs.
constexpr std::int64_t kDefaultPartitionLatency = 24;

// A store that crosses a cache line costs twice as much, and cannot stream. So long rows are aligned at run time.
bool ShouldAlignStores(const StageContext& context) {
  const Access& stored = context.stage.stores[0].access;
  const int minor = context.output_axes.back();
  if (stored.offset.GetScale(minor) != 1 || context.GetExtent(minor) < kMinAlignedVectors * context.lane_count)
    return false;
  const auto changes_alignment = [&](const Affine::Term& term) {
    return term.axis != minor && term.scale % context.lane_count != 0;
  };
  return context.accessor.IsStreamed(stored) || std::ranges::any_of(stored.offset.terms, changes_alignment);
}

// With 32 registers, interleaving the unrolled iterations already hides the latency of a dependency chain.
LoopFission ChooseLoopFission(const StageContext& context) {
  const std::int64_t cycles = context.schedule.fission_latency_cycles;
  const bool has_long_rows = context.GetExtent(context.output_axes.back()) >= kMinFissionVectors * context.lane_count;
  if (cycles == 0 && (context.register_count > 16 || !has_long_rows)) return {};
  return PlanLoopFission(context.stage, cycles == 0 ? kDefaultPartitionLatency : cycles);
}

void EmitFissionedLoops(StageContext& context, const LoopFission& fission) {
  MachineFunction& function = context.builder.function();
  function.EmitBlock([&] {
    const Address stack =
        function.AllocateStack(static_cast<int>(kVectorsPerStrip * fission.slot_count * context.builder.bytes()));
    const Sweep strip{{context.output_axes.back()}, kVectorsPerStrip * context.lane_count, context.lane_count};
    EmitSweepLoops(context.nest, context.output_axes, strip, [&] {
      for (const LoopFission::Partition& partition : fission.partitions) {
        // The block keeps each partition's constants from being hoisted, so they do not occupy registers in the others.
        function.EmitBlock([&] {
          ForEachRowVector(context, fission.slot_count, [&](const RowVector& vector) {
            context.evaluator.EvaluatePartition(partition, context.GetPosition(vector.lanes),
                                                vector.stack_offset + stack.displacement);
          });
        });
      }
    });
  });
}

}  // namespace

void EmitMap(StageContext& context) {
  LoopNest& nest = context.nest;
  const std::optional<TransposeTile>& tile = context.transpose_tile;
  const Sweep sweep = tile ? tile->sweep : PlanSweep(context, context.output_axes, ChooseUnrollFactor(context, 1));
  const int unrolled_axis = tile ? tile->unrolled_axis : -1;
  const std::int64_t row_count = tile ? tile->row_count : 1;
  if (!tile && sweep.axes.size() == 1) {
    if (const LoopFission fission = ChooseLoopFission(context); !fission.partitions.empty())
      return EmitFissionedLoops(context, fission);
  }

  const auto body = [&] {
    const std::vector<Lanes> vectors = nest.SplitIntoVectors(sweep.axes, sweep.width);
    const auto store = [&](std::size_t i) {
      context.evaluator.StoreResults(context.GetPosition(vectors[i], unrolled_axis), {});
    };
    if (unrolled_axis < 0) return context.builder.function().InterleaveIterations(vectors.size(), store);
    for (std::size_t i = 0; i < vectors.size(); ++i) nest.EmitUnrolled(unrolled_axis, [&] { store(i); });
  };
  if (unrolled_axis >= 0 || sweep.axes.size() != 1 || !ShouldAlignStores(context))
    return EmitSweepLoops(context.nest, context.output_axes, sweep, body, unrolled_axis, row_count);

  // The first and last vectors of a row overlap its aligned middle. Storing a value twice is cheaper than a mask.
  const int minor = sweep.axes[0];
  const std::int64_t lanes = context.lane_count;
  const auto emit_row = [&] { nest.EmitLoop(minor, sweep.step, body); };
  EmitSweepLoops(context.nest, std::span(context.output_axes).first(context.output_axes.size() - 1), {}, [&] {
    const std::int64_t span = nest.GetSpan(minor);
    if (nest.HasBorder(minor)) return emit_row();
    const Reg shift = context.accessor.EmitDistanceToAlignment(context.stage.stores[0].access, context.lane_count);
    const std::int64_t middle = (span - lanes + 1) / lanes * lanes;
    nest.EmitSubrange(minor, 0, lanes, body);
    nest.EmitSubrange(minor, 0, middle, emit_row, shift, lanes - 1);
    const std::int64_t tail = RoundUp(span - middle, lanes);
    nest.EmitSubrange(minor, span - tail, tail, body);
  });
}

}  // namespace shapejit::codegen::x86
