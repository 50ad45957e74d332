#pragma once

#include <cstdint>
#include <vector>

#include "ir/module.h"

namespace shapejit::reference {

// How closely a correct kernel must match the interpreter, from strictest to loosest.
enum class Agreement : std::uint8_t {
  kBits,      // The elements are only moved.
  kValues,    // They are computed exactly, which leaves open a NaN's bits and the sign of a zero maximum or minimum.
  kRounding,  // They depend on an approximate op.
};

// Returns the agreement for each flattened result of `module`: the loosest of the ops that the result depends on. In
// (reverse(x), exp(x)), the first result is kBits and the second kRounding.
std::vector<Agreement> InferAgreements(const ir::Module& module);

}  // namespace shapejit::reference
