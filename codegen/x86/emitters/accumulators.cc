#include "codegen/x86/emitters/accumulators.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// A small part of L1, and still a long enough strip for the hardware prefetcher.
constexpr std::int64_t kMaxAccumulatorBytes = 4 << 10;

std::int64_t GetBytesPerColumn(const StageContext& context, std::int64_t slot_count) {
  return slot_count * context.builder.bytes() / context.lane_count;
}

std::int64_t GetAccumulatorBytesPerColumn(const StageContext& context) {
  return GetBytesPerColumn(context, std::ssize(context.stage.reduction.reducer.results));
}

}  // namespace

void ForEachRowVector(StageContext& context, std::int64_t slot_count,
                      const std::function<void(const RowVector&)>& visit) {
  LoopNest& nest = context.nest;
  const int axis = context.output_axes.back();
  const std::int64_t column_bytes = GetBytesPerColumn(context, slot_count);
  // Two vectors cover a cache line of the widest type. Rows that conflict in the cache must be read a line at a time.
  const std::int64_t unroll_factor = context.schedule.unroll > 0 ? context.schedule.unroll : 2;
  nest.EmitLoop(axis, unroll_factor * context.lane_count, [&] {
    const auto [counter, loop_offset] = nest.GetLoopPosition(axis);
    Address stack_offset = counter ? nest.EmitAddress({}, {{{counter, 1}}}, column_bytes) : Address();
    stack_offset = stack_offset + (loop_offset * column_bytes);
    for (const Lanes& lanes : nest.SplitIntoVectors({&axis, 1}, context.lane_count)) {
      visit({lanes, stack_offset});
      stack_offset = stack_offset + (context.lane_count * column_bytes);
    }
  });
}

std::int64_t StackAccumulators::GetMaxColumnCount(const StageContext& context) {
  return RoundUp(CeilDiv(kMaxAccumulatorBytes, GetAccumulatorBytesPerColumn(context)), context.lane_count);
}

StackAccumulators::StackAccumulators(StageContext& context) : context_(context) {
  const std::int64_t row = RoundUp(context.GetExtent(context.output_axes.back()), context.lane_count);
  const std::int64_t bytes = std::min(GetMaxColumnCount(context), row) * GetAccumulatorBytesPerColumn(context);
  start_ = context.builder.function().AllocateStack(static_cast<int>(bytes)).displacement;
}

}  // namespace shapejit::codegen::x86
