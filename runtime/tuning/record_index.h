#pragma once

// The id of a version 1 tuning record hashes the thread count that it was tuned with. To find such a record at any
// thread count, a look-up needs the counts that occur in the directory.

#include <cstdint>
#include <functional>
#include <set>

#include "cache/cache_directory.h"

namespace shapejit {

using ThreadCounts = std::set<std::int64_t, std::greater<>>;

// Returns the `threads` of the version 1 records in `cache_directory`, highest first. A process reads each record once.
// After that a call costs one stat, until the directory changes. A corrupt record is skipped, with one warning.
ThreadCounts GetVersion1ThreadCounts(const cache::CacheDirectory& cache_directory);

}  // namespace shapejit
