#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shapejit/export.h"
#include "shapejit/literal.h"
#include "shapejit/module.h"

namespace shapejit {

// Seeded values for each of the module's parameters, as Literal::Random makes them.
SHAPEJIT_EXPORT std::vector<Literal> RandomInputs(const Module& module, std::uint64_t seed = 0);

// Compares results with the reference interpreter's, and describes the first that is wrong.
//
// A result whose ops only move elements must match bit for bit, and one whose ops never round, value for value. Else a
// float may be 4 ulp off (f16 and bf16: 1 ulp). An element that is further off passes only if the reference itself
// moves about that far under random rounding errors, as it does in a sum that cancels or in a borderline comparison.
SHAPEJIT_EXPORT std::optional<std::string> FindMismatch(const Module& module, const std::vector<Literal>& inputs,
                                                        const std::vector<Literal>& results);

}  // namespace shapejit
