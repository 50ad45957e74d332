#pragma once

#include <span>
#include <vector>

#include "codegen/lower/flatten.h"
#include "codegen/lower/reductions.h"

namespace shapejit::codegen {

// The tensor of each lowered op, and the policy for rounding f16 and bf16.
//
// Ops on those types compute in f32, and the result stays in f32 unless it is shared (shared_values.h) or a user needs
// its declared type. A shared value is rounded once, so that all its users see the same number: x - max(x) must be
// exactly zero at the maximum. In bf16, (a + b) * c rounds only the product, while t * t rounds t = a + b first.
class LoweredValues {
 public:
  LoweredValues(const FlatProgram& program, Tensors& tensors);

  // Records the results of op `op_id`, rounded if it is shared.
  void SetResults(int op_id, Values results);
  bool IsShared(FlatValue value) const { return is_shared_[value.op]; }

  // Returns `value` as it was recorded: in its declared type, or in f32 for an unrounded f16 or bf16.
  Value GetAsComputed(FlatValue value) const { return values_[value.op][value.result]; }
  Value RoundToDeclaredType(FlatValue value);
  Values RoundAllToDeclaredTypes(std::span<const FlatValue> values);
  // Converts f16 and bf16 to f32, without rounding them first.
  Values WidenAll(std::span<const FlatValue> values);

 private:
  const FlatProgram& program_;
  Tensors& tensors_;
  std::vector<bool> is_shared_;
  std::vector<Values> values_;  // By op.
};

}  // namespace shapejit::codegen
