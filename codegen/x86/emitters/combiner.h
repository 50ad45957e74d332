#pragma once

#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/x86/emitters/tuple.h"

namespace shapejit::codegen::x86 {

// Applies a stage's reducer to tuples of vectors, lane by lane. Combining with a constant identity emits no code.
class Combiner {
 public:
  Combiner(VectorBuilder& builder, const Stage& stage);

  // Empty unless the reducer is reassociable.
  Tuple GetIdentity() const;
  // `is_ordered`: in every lane, `inputs` come from higher reduction indices than `accumulators`.
  Tuple CombinePair(const Tuple& accumulators, const Tuple& inputs, bool is_ordered = false);
  // Combines `parts`, given in reduction order, as a tree, which has less rounding error and latency than a chain. The
  // reducer must be reassociable.
  Tuple CombineParts(std::vector<Tuple> parts);
  // Applies `shuffle_mask` to each slot, with `a` as source 0 and `b` as source 1.
  Tuple ShuffleTuples(const Tuple& a, const Tuple& b, const ShuffleMask& shuffle_mask);

  // A reassociable reducer's accumulators in the stack frame. Each slot occupies a full register's bytes.
  Tuple LoadTuple(const Address& address);
  void StoreTuple(const Address& address, const Tuple& tuple);

 private:
  bool IsIdentity(const Tuple& tuple) const;

  VectorBuilder& builder_;
  const Reducer& reducer_;
  bool has_ascending_indices_;
};

}  // namespace shapejit::codegen::x86
