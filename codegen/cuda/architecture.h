#pragma once

#include <cstdint>
#include <string_view>

namespace shapejit::codegen::cuda {

inline constexpr std::int64_t kWarpThreads = 32;
inline constexpr std::int64_t kMaxBlockThreads = 1024;
inline constexpr std::int64_t kRegistersPerMultiprocessor = 65536;

// The limits of a compute capability. They depend on its name alone, so a cache can be warmed with no GPU present.
struct Architecture {
  std::string_view prefix;            // Of the names that it describes.
  std::int64_t multiprocessor_count;  // Of its most common large GPU. Only speed depends on it.
  std::int64_t threads_per_multiprocessor;
  std::int64_t shared_bytes_per_multiprocessor;
  std::int64_t shared_bytes_per_block;
  std::int64_t max_cluster_size;  // The portable limit. 1: there are no thread block clusters.

  // Enough threads to keep memory busy: 1024 on each multiprocessor, with 16 to 32 bytes in flight each.
  std::int64_t GetThreadsToFill() const { return multiprocessor_count * kMaxBlockThreads; }
  // Returns how many blocks fit on one multiprocessor.
  std::int64_t CountResidentBlocks(std::int64_t threads, std::int64_t shared_bytes,
                                   std::int64_t registers_per_thread) const;
};

// `name` is such as "sm_90". An unknown name gets the limits that every supported GPU meets.
const Architecture& GetArchitecture(std::string_view name);

}  // namespace shapejit::codegen::cuda
