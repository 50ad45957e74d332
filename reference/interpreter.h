#pragma once

#include <cstdint>
#include <vector>

#include "ir/module.h"
#include "reference/indexing.h"

namespace shapejit::reference {

// Checks the inputs against the flattened parameters, and returns them in the parameters' layouts.
std::vector<Literal> ArrangeInputs(const std::vector<Shape>& parameters, const std::vector<Literal>& inputs);

// Runs the module one whole instruction at a time. Inputs have any layout; results have the declared ones. A
// `noise_seed` other than 0 adds random rounding errors.
std::vector<Literal> Evaluate(const ir::Module& module, const std::vector<Literal>& inputs,
                              std::uint64_t noise_seed = 0);

// The part of a flattened tuple that is its element `index`.
template <typename Leaf>
std::vector<Leaf> GetTupleElement(const Shape& tuple, const std::vector<Leaf>& leaves, std::int64_t index) {
  auto first = leaves.begin();
  for (std::int64_t i = 0; i < index; ++i) first += std::ssize(tuple.elements()[i].Leaves());
  return {first, first + std::ssize(tuple.elements()[index].Leaves())};
}

}  // namespace shapejit::reference
