#pragma once

// Keeps a directory within its limits. Failures throw Error.

#include <chrono>
#include <cstdint>
#include <span>

#include "cache/cache_directory.h"
#include "shapejit/cache.h"

namespace shapejit::cache {

// No write takes this long, so a partial file of this age has no live writer.
inline constexpr std::chrono::seconds kMinAbandonedAge = std::chrono::hours(1);

CacheUsage ComputeUsage(std::span<const FileInfo> files);

// Scans the entries and removes the least recently used until the rest are within `limits`.
PruneResult Prune(const TrustedDirectory& kernels, const PruneLimits& limits);

// Adds an entry of `bytes` to the total, and prunes if that exceeds a limit of `options`. Returns the number evicted.
std::uint64_t AccountForStore(const TrustedDirectory& kernels, std::uint64_t bytes, const CacheOptions& options);

void RemovePartialFiles(const CacheDirectory& cache_directory, std::chrono::seconds min_age);

}  // namespace shapejit::cache
