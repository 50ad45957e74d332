#include "codegen/x86/emitters/reduction_loops.h"

#include <algorithm>

namespace shapejit::codegen::x86 {
namespace {

// The rounding error of a sum grows with the length of its chain of additions. A level of half the maximum leaves the
// enclosing loop at least two full iterations.
constexpr std::int64_t kMaxChainLength = 64;
constexpr std::int64_t kIterationsPerLevel = 32;
// The stack saves memory bandwidth, which does not limit an expression of more nodes than this.
constexpr std::int64_t kMaxNodesForWideRows = 64;

}  // namespace

void ReductionLoops::AddLoop(int axis, std::int64_t step) {
  const std::int64_t iteration_count = CeilDiv(context_.GetExtent(axis), step);
  if (iteration_count > kMaxChainLength && context_.stage.reduction.reducer.HasRoundingError()) {
    AddLoop(axis, step * kIterationsPerLevel);
    iteration_count_ *= kIterationsPerLevel;
  } else {
    iteration_count_ *= iteration_count;
  }
  levels_.push_back({axis, step});
}

ReductionLoops::Accumulators ReductionLoops::CombineEach(const Accumulators& a, const Accumulators& b) const {
  Accumulators combined;
  for (std::size_t i = 0; i < a.size(); ++i) combined.push_back(context_.combiner.CombinePair(a[i], b[i]));
  return combined;
}

ReductionLoops::Accumulators ReductionLoops::EmitLoops(const Accumulators& start, const Body& body) const {
  return EmitLevel(0, {}, start, body);
}

ReductionLoops::Accumulators ReductionLoops::EmitLevel(std::size_t level, const OuterAccumulators& outer,
                                                       const Accumulators& accumulators, const Body& body) const {
  if (level == levels_.size()) return body(outer, accumulators);
  if (context_.nest.GetSpan(levels_[level].axis) <= levels_[level].step)
    return EmitLevel(level + 1, outer, accumulators, body);
  if (!NeedsFreshAccumulators(level)) return EmitCarryingLoop(level, outer, accumulators, body);
  OuterAccumulators enclosing = outer;
  enclosing.push_back(accumulators);
  return CombineEach(
      accumulators,
      EmitCarryingLoop(level, enclosing, Accumulators(accumulators.size(), context_.combiner.GetIdentity()), body));
}

const StackAccumulators& ReductionLoops::GetStackAccumulators(std::size_t index) {
  return stack_accumulators_.try_emplace(index, context_).first->second;
}

void ReductionLoops::EmitLoopsOnStack(const VectorBody& body,
                                      const std::function<void(const Lanes&, const Tuple&)>& finish) {
  const Sweep strip{{context_.output_axes.back()}, StackAccumulators::GetMaxColumnCount(context_), context_.lane_count};
  const auto reduce_strip = [&] {
    const StackAccumulators& accumulators = GetStackAccumulators(0);
    accumulators.ForEachVector(
        [&](const RowVector& vector) { accumulators.StoreTuple(vector, context_.EmitInitialValues(vector.lanes)); });
    EmitLevelOnStack(0, {&accumulators}, body);
    if (finish)
      accumulators.ForEachVector(
          [&](const RowVector& vector) { finish(vector.lanes, accumulators.LoadTuple(vector)); });
  };
  // The block frees the stack slots, for the copy of this code at the next border.
  context_.builder.function().EmitBlock(
      [&] { EmitSweepLoops(context_.nest, context_.output_axes, strip, reduce_strip); });
}

void ReductionLoops::EmitLevelOnStack(std::size_t level, std::vector<const StackAccumulators*> open_levels,
                                      const VectorBody& body) {
  const StackAccumulators& accumulators = *open_levels.back();
  if (level == levels_.size()) {
    open_levels.pop_back();
    if (context_.stage.kind != StageKind::kScan) open_levels.clear();
    return accumulators.ForEachVector([&](const RowVector& vector) {
      Accumulators outer;
      for (const StackAccumulators* open_level : open_levels) outer.push_back(open_level->LoadTuple(vector));
      accumulators.StoreTuple(vector, body(vector.lanes, outer, accumulators.LoadTuple(vector)));
    });
  }
  const auto loop = [&] {
    context_.nest.EmitLoop(levels_[level].axis, levels_[level].step,
                           [&] { EmitLevelOnStack(level + 1, open_levels, body); });
  };
  if (!NeedsFreshAccumulators(level) || context_.nest.GetSpan(levels_[level].axis) <= levels_[level].step)
    return loop();
  const StackAccumulators& fresh = GetStackAccumulators(level + 1);
  fresh.ForEachVector([&](const RowVector& vector) { fresh.StoreTuple(vector, context_.combiner.GetIdentity()); });
  open_levels.push_back(&fresh);
  loop();
  accumulators.ForEachVector([&](const RowVector& vector) {
    accumulators.StoreTuple(vector,
                            context_.combiner.CombinePair(accumulators.LoadTuple(vector), fresh.LoadTuple(vector)));
  });
}

bool ReductionLoops::NeedsFreshAccumulators(std::size_t level) const {
  // Each level costs a scan one more combine for every result. Inits of zero add no error, so they need no level.
  const Stage& stage = context_.stage;
  const auto is_zero = [&](NodeId init) { return stage.graph.GetConstantBits(init) == 0; };
  const bool reuses_inits =
      level == 0 && stage.kind == StageKind::kScan && std::ranges::all_of(stage.reduction.inits, is_zero);
  return !reuses_inits && iteration_count_ > kMaxChainLength && stage.reduction.reducer.HasRoundingError();
}

ReductionLoops::Accumulators ReductionLoops::EmitCarryingLoop(std::size_t level, const OuterAccumulators& outer,
                                                              const Accumulators& accumulators,
                                                              const Body& body) const {
  MachineFunction& function = context_.builder.function();
  const auto map_registers = [](Accumulators values, auto transform) {
    for (Tuple& tuple : values) {
      for (Vec& value : tuple) value.reg = transform(value);
    }
    return values;
  };
  const Accumulators variables = map_registers(
      accumulators, [&](const Vec& value) { return function.CreateVariable(context_.builder.GetRegister(value)); });
  const auto read = [&] {
    return map_registers(variables, [&](const Vec& variable) { return function.ReadVariable(variable.reg); });
  };
  context_.nest.EmitLoop(levels_[level].axis, levels_[level].step, [&] {
    // A reducer may move one slot's old value to another slot, so copy it before any variable is assigned.
    const Accumulators next = map_registers(EmitLevel(level + 1, outer, read(), body), [&](const Vec& value) {
      const Reg reg = context_.builder.GetRegister(value);
      return accumulators[0].size() > 1 && function.IsVariable(reg) ? function.EmitCopy(reg) : reg;
    });
    for (std::size_t i = 0; i < next.size(); ++i) {
      for (std::size_t slot = 0; slot < next[i].size(); ++slot)
        function.AssignVariable(variables[i][slot].reg, next[i][slot].reg);
    }
  });
  return read();
}

bool HasWideRows(const StageContext& context) {
  if (context.output_axes.empty() || context.reduction_axes.empty() || context.schedule.reduction_rows == 0)
    return false;
  const int minor = context.output_axes.back();
  const int rows = context.reduction_axes.back();
  // A scan of few rows, as in a window, saves less than the stack accesses cost.
  const std::int64_t min_row_count = context.stage.kind == StageKind::kScan ? kMaxChainLength : 3;
  const bool reduces_rows = context.GetStride(minor) == 1 && context.GetStride(rows) >= context.GetExtent(minor);
  if (!context.stage.reduction.reducer.IsReassociable() || !reduces_rows) return false;
  const std::int64_t register_strip = ChooseAccumulatorCount(context) * context.lane_count;
  return context.GetExtent(rows) >= min_row_count && context.GetExtent(minor) >= 2 * register_strip &&
         context.CountNodes() <= kMaxNodesForWideRows;
}

std::optional<std::vector<int>> FindColumnAxes(const StageContext& context) {
  if (context.reduction_axes.empty() || !context.stage.reduction.reducer.IsReassociable() ||
      context.schedule.reduction_lanes == kLanesAcrossOutputs)
    return std::nullopt;
  const std::int64_t reduction_stride = context.GetStride(context.reduction_axes.back());
  std::vector<int> columns;
  std::int64_t count = 1;
  for (auto axis = context.output_axes.rbegin(); axis != context.output_axes.rend(); ++axis) {
    const std::int64_t stride = context.GetStride(*axis);
    if (reduction_stride != 0 && (stride == 0 || stride > reduction_stride)) break;
    count *= context.GetExtent(*axis);
    if (2 * count > context.lane_count)
      return context.schedule.reduction_lanes == kLanesAlongReduction ? std::optional(std::vector<int>())
                                                                      : std::nullopt;
    columns.insert(columns.begin(), *axis);
  }
  // Rows that are far apart would have to be gathered.
  if (!columns.empty() && reduction_stride > 2 * count * context.GetStride(columns.back())) return std::nullopt;
  return columns;
}

}  // namespace shapejit::codegen::x86
