#include "codegen/cuda/architecture.h"

#include <algorithm>
#include <array>

#include "codegen/kernel/affine.h"

namespace shapejit::codegen::cuda {
namespace {

// From the table of technical specifications in the CUDA C++ Programming Guide. The first matching row applies.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_80", 108, 2048, 164 << 10, 163 << 10, 1},
    {"sm_8", 84, 1536, 100 << 10, 99 << 10, 1},
    {"sm_90", 132, 2048, 228 << 10, 227 << 10, 8},
    {"sm_10", 148, 2048, 228 << 10, 227 << 10, 8},
    {"sm_12", 170, 1536, 100 << 10, 99 << 10, 8},
    {"", 40, 1024, 64 << 10, 64 << 10, 1},
});

constexpr std::int64_t kMaxResidentBlocks = 16;         // Some architectures allow 24 or 32.
constexpr std::int64_t kReservedSharedBytes = 1 << 10;  // For each block.
constexpr std::int64_t kRegisterAllocationUnit = 8;     // For each thread.

}  // namespace

std::int64_t Architecture::CountResidentBlocks(std::int64_t threads, std::int64_t shared_bytes,
                                               std::int64_t registers_per_thread) const {
  const std::int64_t registers = threads * RoundUp(registers_per_thread, kRegisterAllocationUnit);
  return std::max<std::int64_t>(
      1, std::min({kMaxResidentBlocks, threads_per_multiprocessor / threads, kRegistersPerMultiprocessor / registers,
                   shared_bytes_per_multiprocessor / (shared_bytes + kReservedSharedBytes)}));
}

const Architecture& GetArchitecture(std::string_view name) {
  return *std::ranges::find_if(kArchitectures, [&](const Architecture& row) { return name.starts_with(row.prefix); });
}

}  // namespace shapejit::codegen::cuda
