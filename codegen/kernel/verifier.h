#pragma once

#include <span>
#include <string_view>

#include "codegen/kernel/kernel.h"

// Checks the invariants that graph.h and kernel.h state. A violation throws kInternal, and names `pass`, the step that
// made the IR.
namespace shapejit::codegen {

// Whether compiles verify the IR after every pass. They do once EnableVerifier has been called, as in the tests and the
// fuzzers, or if SHAPEJIT_VERIFY is 1.
bool IsVerifierEnabled();
void EnableVerifier();

// Checks the axes, the nodes' arguments and types, the reduction and the stores.
void VerifyStage(const Stage& stage, std::string_view pass);
// Also checks each access against `buffers`, which Access::buffer indexes.
void VerifyStage(const Stage& stage, std::span<const Buffer> buffers, std::string_view pass);
// Checks every stage, the tile axes and the layout of scratch.
void VerifyKernel(const Kernel& kernel, std::string_view pass);

}  // namespace shapejit::codegen
