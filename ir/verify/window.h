#pragma once

#include <cstdint>

#include "ir/module.h"

namespace shapejit::ir {

// Throws if a field of `window` is out of range, or if a span over `extent` elements exceeds kMaxElements.
void CheckWindow(const WindowDim& window, std::int64_t extent);

// Sets the minimum padding that yields one window for each stride of an input of `extent` elements. If the total is
// odd, pad_high is the larger. Throws as CheckWindow does.
void PadToSame(WindowDim& window, std::int64_t extent);

}  // namespace shapejit::ir
