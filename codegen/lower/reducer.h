#pragma once

#include <optional>
#include <span>

#include "codegen/kernel/kernel.h"
#include "ir/module.h"

namespace shapejit::codegen {

// Returns the scalar `computation` as a graph, with f16 and bf16 parameters and results widened to f32. The reducer
// has no identity, so it is applied in order until Recognize finds one.
Reducer BuildReducer(const ir::Module& module, int computation);

// Returns `reducer` with its identity, if its structure shows that it is reassociable.
// `indices_increase` says that the second input increases in reduction order and that no init is NaN. Only then does
// JAX's argmax, which keeps the first NaN in that order, agree with one that keeps the NaN with the lowest index.
// `init_is_first` adds that the init of the second input is at most every index.
Reducer RecognizeReducer(Reducer reducer, bool indices_increase, bool init_is_first = false);

// `count` independent uses of one op.
Reducer MakeBinaryReducer(Opcode opcode, Type type, int count);

// The slots of `first`, then those of `second`. Both must be reassociable.
Reducer ConcatenateReducers(const Reducer& first, const Reducer& second);

// Returns `reducer` with an extra pred input. Where that is false, the accumulators are unchanged.
Reducer MakePredicatedReducer(const Reducer& reducer);

// Builds the results of `reducer` for `accumulators` and `inputs` in `graph`.
std::vector<NodeId> Apply(Graph& graph, const Reducer& reducer, std::span<const NodeId> accumulators,
                          std::span<const NodeId> inputs);

}  // namespace shapejit::codegen
