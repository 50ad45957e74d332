#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shapejit/export.h"

namespace shapejit {

struct SHAPEJIT_EXPORT CacheOptions {
  std::filesystem::path directory;                           // Empty: nothing is written to disk.
  std::vector<std::filesystem::path> read_only_directories;  // Searched in order after `directory`.
  std::uint64_t max_bytes = std::uint64_t{1} << 30;
  std::uint64_t max_entries = 100'000;
  std::uint64_t max_memory_bytes = std::uint64_t{64} << 20;
  bool forbid_compile = false;  // A kernel that is not in the cache is an error.

  // The default directory and limits, changed by the SHAPEJIT_CACHE_* variables. Throws if one of them is malformed.
  static CacheOptions FromEnvironment();
};

// The options of the process's cache. They start as CacheOptions::FromEnvironment().
SHAPEJIT_EXPORT CacheOptions CurrentCacheOptions();
// Applies to later compiles, and empties the memory cache.
SHAPEJIT_EXPORT void ConfigureCache(const CacheOptions& options);

// Events in the process's cache since it was configured.
struct CacheCounters {
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t compiles = 0;
  std::uint64_t unstored = 0;  // Compiles that did not reach the disk.
  std::uint64_t evicted = 0;   // Entries removed from the disk to keep its limits.
};

SHAPEJIT_EXPORT CacheCounters CurrentCacheCounters();

// "4096", "500M" or "2GiB". Units are powers of 1024.
SHAPEJIT_EXPORT std::uint64_t ParseByteSize(std::string_view text);

// Describes an entry in listings. It is not part of the key.
struct CacheLabel {
  std::string op;        // "reduce-window"
  std::string shapes;    // "f32[8,64,56,56]->f32[8,64,28,28]"
  std::string layouts;   // "{3,2,1,0}->{3,2,1,0}"
  std::string window;    // "size=1x1x3x3 stride=1x1x2x2", or empty
  std::string target;    // "avx512", "sm_90"
  std::string producer;  // "NVRTC 13.0"

  bool operator==(const CacheLabel&) const = default;
};

struct CacheEntryInfo {
  std::string id;
  std::filesystem::path path;
  CacheLabel label;
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_use;
};

struct CacheEntry {
  CacheEntryInfo info;
  std::string key;
  std::string source;  // Empty for x86 code.
  std::vector<std::byte> binary;
};

// The entry's source if it has one, and otherwise its disassembly.
SHAPEJIT_EXPORT std::string ListingOf(const CacheEntry& entry);

// Selects the entries whose label contains each field's text. The default selects all.
using CacheFilter = CacheLabel;

struct CacheUsage {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

struct CacheFolderStats {
  std::filesystem::path directory;
  bool read_only = false;
  CacheUsage usage;
  std::uint64_t tuning_records = 0;
};

struct CacheDamage {
  std::filesystem::path path;
  std::string cause;
  bool removed = false;
};

struct CacheVerification {
  std::uint64_t sound = 0;
  std::uint64_t other_format = 0;  // Intact, but written by a release with another entry format.
  std::vector<CacheDamage> damaged;
};

struct PruneLimits {
  std::uint64_t max_bytes = UINT64_MAX;
  std::uint64_t max_entries = UINT64_MAX;
  std::optional<std::chrono::seconds> max_age;  // Since the last use.

  bool operator==(const PruneLimits&) const = default;
};

struct PruneResult {
  CacheUsage removed;
  CacheUsage kept;
};

struct BundleResult {
  CacheUsage kernels;
  std::uint64_t tuning_records = 0;
  std::uint64_t skipped = 0;  // Export: unusable entries. Import: tuning records that the directory already has.
};

// Inspects and changes the cache on disk, also while it is in use. It reads each directory of `options`, changes only
// `directory`, and there only files that the cache wrote. Unlike a compile, it throws for an unusable directory.
class SHAPEJIT_EXPORT CacheManager {
 public:
  explicit CacheManager(CacheOptions options = CurrentCacheOptions()) : options_(std::move(options)) {}

  const CacheOptions& options() const { return options_; }

  // The valid entries, most recently used first.
  std::vector<CacheEntryInfo> List(const CacheFilter& filter = {}) const;
  // `id` may be any prefix that names one entry.
  CacheEntry Show(std::string_view id) const;
  std::vector<CacheFolderStats> Stats() const;
  CacheVerification Verify(bool remove_damaged = false) const;

  // These remove entries, least recently used first, and leave tuning records.
  PruneResult Prune(const PruneLimits& limits) const;
  PruneResult Clear() const;

  // A bundle holds the selected entries and all tuning records.
  BundleResult Export(const std::filesystem::path& bundle, const CacheFilter& filter = {}) const;
  // Checks the entire bundle before it writes anything.
  BundleResult Import(const std::filesystem::path& bundle) const;

 private:
  CacheOptions options_;
};

}  // namespace shapejit
