#pragma once

#include <cstddef>
#include <cstdint>

namespace shapejit::codegen::x86 {

// Runs the tiles with row-major indices [first, end); there must be at least one. `scratch` is 64-byte aligned, with
// kScratchMargin readable bytes on either side. `library` is GetLibraryTable(isa).
using KernelFunction = void (*)(const void* const* buffers, std::byte* scratch, std::int64_t first, std::int64_t end,
                                const void* const* library);

// One register of the widest ISA, so that a load at either end of a scratch buffer needs no mask.
constexpr std::int64_t kScratchMargin = 64;

// The parameters of a KernelFunction, in order.
enum KernelArgument : std::uint8_t {
  kBuffersArgument,
  kScratchArgument,
  kFirstTileArgument,
  kEndTileArgument,
  kLibraryArgument
};
constexpr int kKernelArgumentCount = kLibraryArgument + 1;

}  // namespace shapejit::codegen::x86
