#pragma once

#include "codegen/lower/reductions.h"

namespace shapejit::codegen {

// The window of a reduce-window or select-and-scatter over `dims`, without the taps at either end that are padding for
// every result. Throws kResourceExhausted if the rest is still almost all padding, since it would take too long to run.
Window TrimWindowPadding(const ir::Instruction& instruction, const Dims& dims);

}  // namespace shapejit::codegen
