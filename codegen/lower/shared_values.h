#pragma once

#include <vector>

#include "codegen/lower/flatten.h"

namespace shapejit::codegen {

// For each op, whether its values may be observed more than once: it has several uses, or another op may compute the
// same expression of the same elements, as transpose(x) * transpose(w) does for x * w. All observers must see one
// number, so a shared value is rounded to its declared type and is not fused into an addition.
std::vector<bool> FindSharedValues(const FlatProgram& program);

}  // namespace shapejit::codegen
