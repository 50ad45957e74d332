#include "cache/eviction.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>

#include "support/log.h"

namespace shapejit::cache {
namespace {

// A running total of the entries, shared by all processes, so that a store need not scan the directory. It takes no
// lock: an update lost to a race only delays the next scan, and each scan corrects the total.
class UsageEstimate {
 public:
  explicit UsageEstimate(const TrustedDirectory& kernels)
      : fd_(openat(kernels.fd(), kName, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, kernels.file_mode())) {}

  // Returns nullopt if the file is new, corrupt or unreadable.
  std::optional<CacheUsage> Read() const {
    Record record;
    if (pread(fd_.get(), &record, sizeof record, 0) != sizeof record) return std::nullopt;
    return record.checksum == ComputeChecksum(record.usage) ? std::optional(record.usage) : std::nullopt;
  }

  // A failure must not stop a prune, which may be what frees the disk.
  void Write(const CacheUsage& usage) const {
    const Record record{usage, ComputeChecksum(usage)};
    if (!IsFileSizeAllowed(sizeof record) || pwrite(fd_.get(), &record, sizeof record, 0) != sizeof record) {
      LogDebug("cache: cannot update {}", kName);
    }
  }

 private:
  static constexpr const char* kName = ".usage";

  struct Record {
    CacheUsage usage;
    std::uint64_t checksum = 0;
  };

  static std::uint64_t ComputeChecksum(const CacheUsage& usage) { return XXH3_64bits(&usage, sizeof usage); }

  Descriptor fd_;
};

// In seconds, since a long age would overflow the clock's nanoseconds.
std::chrono::seconds ComputeAge(const FileInfo& file, std::chrono::system_clock::time_point now) {
  return std::chrono::duration_cast<std::chrono::seconds>(now - std::min(file.modified, now));
}

bool ExceedsLimits(const CacheUsage& usage, std::uint64_t max_bytes, std::uint64_t max_entries) {
  return usage.bytes > max_bytes || usage.entries > max_entries;
}

}  // namespace

CacheUsage ComputeUsage(std::span<const FileInfo> files) {
  CacheUsage usage{.entries = files.size()};
  for (const FileInfo& file : files) usage.bytes += file.bytes;
  return usage;
}

PruneResult Prune(const TrustedDirectory& kernels, const PruneLimits& limits) {
  const UsageEstimate estimate(kernels);
  const CacheUsage before = estimate.Read().value_or(CacheUsage{});

  std::vector<FileInfo> files = ScanFiles(kernels, Subdirectory::kKernels);
  std::ranges::sort(files, {}, &FileInfo::modified);
  const auto now = std::chrono::system_clock::now();
  PruneResult result{.kept = ComputeUsage(files)};
  for (const FileInfo& file : files) {
    const bool expired = limits.max_age && ComputeAge(file, now) >= *limits.max_age;
    if (!expired && !ExceedsLimits(result.kept, limits.max_bytes, limits.max_entries)) break;
    result.kept = {result.kept.entries - 1, result.kept.bytes - file.bytes};
    if (kernels.Remove(file.name)) result.removed = {result.removed.entries + 1, result.removed.bytes + file.bytes};
  }

  // The scan may have missed what others stored meanwhile. Counting that twice only brings the next scan forward.
  const CacheUsage after = estimate.Read().value_or(before);
  estimate.Write({result.kept.entries + after.entries - std::min(before.entries, after.entries),
                  result.kept.bytes + after.bytes - std::min(before.bytes, after.bytes)});
  return result;
}

std::uint64_t AccountForStore(const TrustedDirectory& kernels, std::uint64_t bytes, const CacheOptions& options) {
  const UsageEstimate estimate(kernels);
  if (const auto before = estimate.Read()) {
    const CacheUsage after{before->entries + 1, before->bytes + bytes};
    if (!ExceedsLimits(after, options.max_bytes, options.max_entries)) {
      estimate.Write(after);
      return 0;
    }
  }
  // Freeing a tenth spreads the cost of a scan over many stores. The new entry itself always fits.
  const CacheUsage target_usage{options.max_entries - options.max_entries / 10,
                                std::max(bytes, options.max_bytes - options.max_bytes / 10)};
  estimate.Write(target_usage);  // Otherwise every other writer would start the same scan.
  const PruneResult result = Prune(kernels, {.max_bytes = target_usage.bytes, .max_entries = target_usage.entries});
  LogDebug("cache: scanned {}: kept {} entries and evicted {}", kernels.GetPath(""), result.kept.entries,
           result.removed.entries);
  return result.removed.entries;
}

void RemovePartialFiles(const CacheDirectory& cache_directory, std::chrono::seconds min_age) {
  const auto staging = cache_directory.Open(Subdirectory::kStaging);
  if (!staging) return;
  const auto now = std::chrono::system_clock::now();
  for (const FileInfo& file : ScanFiles(*staging, Subdirectory::kStaging)) {
    if (ComputeAge(file, now) >= min_age) staging->Remove(file.name);
  }
}

}  // namespace shapejit::cache
