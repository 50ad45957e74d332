#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "codegen/cuda/schedule.h"
#include "codegen/kernel/kernel.h"

namespace shapejit::codegen::cuda {

// Each takes one pointer for each argument: that of its lowest offset. The first needs them all to be multiples of 16.
// The second realigns its loads in registers and stores single elements, and returns the same bits.
inline constexpr const char* kAlignedEntry = "kernel_aligned";
inline constexpr const char* kUnalignedEntry = "kernel_unaligned";

// The grid and the blocks have one dimension.
struct LaunchShape {
  std::uint32_t blocks = 1;
  std::uint32_t threads = 1;
  std::uint32_t shared_bytes = 0;
  std::uint32_t needs_alignment = 0;  // If 0, there is only the first entry point, and it takes any pointers.
  // If not 0, the entry points take one more, last, pointer to this many bytes of global memory, aligned to 256. The
  // first `zeroed_bytes` of them, a multiple of 4, are zero when the kernel starts.
  std::uint64_t workspace_bytes = 0;
  std::uint64_t zeroed_bytes = 0;
};
static_assert(std::has_unique_object_representations_v<LaunchShape>, "the cache stores its bytes");

struct Source {
  // It includes only the files of templates/. The macro kMinBlocksMacro must be defined before it.
  std::string text;
  LaunchShape launch;
  std::int64_t cluster_size = 1;
  // How many blocks should fit on a multiprocessor, which bounds the registers of the first entry point. If that makes
  // it spill, fewer are better.
  std::int64_t min_blocks = 1;
};

inline constexpr const char* kMinBlocksMacro = "SJ_MIN_BLOCKS";

Source EmitKernel(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture);

}  // namespace shapejit::codegen::cuda
