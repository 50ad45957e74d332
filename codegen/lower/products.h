#pragma once

#include <functional>

#include "codegen/lower/reductions.h"

namespace shapejit::codegen {

// Calls `lower` with every float product in `spec` replaced by a product of mantissas and a sum of exponents, and
// returns its results as floats again. No partial product can then overflow or underflow, however it is grouped.
// `max_length` bounds the number of elements in one result. A `spec` with no such product is passed on unchanged.
Values LowerWithScaledProducts(Tensors& tensors, const ReductionSpec& spec, std::int64_t max_length,
                               const std::function<Values(const ReductionSpec&)>& lower);

}  // namespace shapejit::codegen
