#pragma once

#include <functional>

#include "codegen/x86/emitters/stage_context.h"

namespace shapejit::codegen::x86 {

// One vector of a row.
struct RowVector {
  const Lanes& lanes;
  Address stack_offset;  // Of its stack slots, from those of the row's first vector.
};

// Emits a loop over the current span of the minor output axis, and calls `visit` with each vector. Each has
// `slot_count` stack slots of one register.
void ForEachRowVector(StageContext& context, std::int64_t slot_count,
                      const std::function<void(const RowVector&)>& visit);

// A reduction's accumulators for one strip of a row, in the stack frame.
class StackAccumulators {
 public:
  explicit StackAccumulators(StageContext& context);

  static std::int64_t GetMaxColumnCount(const StageContext& context);

  void ForEachVector(const std::function<void(const RowVector&)>& visit) const {
    ForEachRowVector(context_, std::ssize(context_.stage.reduction.reducer.results), visit);
  }
  Tuple LoadTuple(const RowVector& vector) const { return context_.combiner.LoadTuple(vector.stack_offset + start_); }
  void StoreTuple(const RowVector& vector, const Tuple& tuple) const {
    context_.combiner.StoreTuple(vector.stack_offset + start_, tuple);
  }

 private:
  StageContext& context_;
  std::int64_t start_;
};

}  // namespace shapejit::codegen::x86
