#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "cache/bundle.h"
#include "cache/cache_directory.h"
#include "cache/entry.h"
#include "cache/eviction.h"
#include "shapejit/cache.h"
#include "shapejit/error.h"

namespace shapejit {
namespace {

using cache::CacheDirectory;
using cache::DecodeError;
using cache::Subdirectory;
using cache::TrustedDirectory;

struct ListedFile {
  const TrustedDirectory& directory;
  const std::string& name;
  bool is_read_only;
};

// Calls `visit` on each file of `subdirectory`: cache directories in search order, and names in sorted order.
void ForEachFile(const CacheOptions& options, Subdirectory subdirectory,
                 const std::function<void(const ListedFile&)>& visit) {
  for (const CacheDirectory& cache_directory : CacheDirectory::GetAll(options)) {
    const auto directory = cache_directory.Open(subdirectory);
    if (!directory) continue;
    std::vector<std::string> names = directory->ListNames();
    std::ranges::sort(names);
    for (const std::string& name : names) {
      if (IsValidFileName(subdirectory, name)) visit({*directory, name, cache_directory.read_only()});
    }
  }
}

// An entry's file, read and decoded. If it was evicted after it was listed, `is_valid` is false and `error_message`
// is empty.
struct InspectedEntry {
  explicit InspectedEntry(const ListedFile& listed) : path(listed.directory.GetPath(listed.name)) {
    try {
      auto found = listed.directory.Read(listed.name);
      if (!found) return;
      file = std::move(*found);
      auto decoded = cache::DecodeEntry(listed.name, file.contents);
      is_valid = decoded.has_value();
      if (decoded) {
        entry = std::move(*decoded);
      } else {
        decode_error = decoded.error();
        error_message = DescribeDecodeError(decoded.error());
      }
    } catch (const Error& error) {
      error_message = error.what();
    }
  }
  InspectedEntry(const InspectedEntry&) = delete;  // `entry` points into `file`.
  InspectedEntry& operator=(const InspectedEntry&) = delete;

  bool Matches(const CacheFilter& filter) const {
    return is_valid && std::ranges::all_of(cache::kLabelFields,
                                           [&](auto field) { return (entry.label.*field).contains(filter.*field); });
  }

  CacheEntryInfo GetInfo() const {
    return {file.info.name.substr(0, cache::kIdDigits), path, entry.label, file.info.bytes, file.info.modified};
  }

  std::string path;
  cache::File file;
  cache::Entry entry;
  std::optional<DecodeError> decode_error;
  bool is_valid = false;
  std::string error_message;
};

std::vector<cache::FileInfo> ListFiles(const CacheDirectory& cache_directory, Subdirectory subdirectory) {
  const auto directory = cache_directory.Open(subdirectory);
  return directory ? ScanFiles(*directory, subdirectory) : std::vector<cache::FileInfo>();
}

void CountMember(BundleResult& result, Subdirectory subdirectory, std::string_view contents) {
  if (subdirectory == Subdirectory::kTuning) {
    ++result.tuning_records;
  } else {
    result.kernels = {result.kernels.entries + 1, result.kernels.bytes + contents.size()};
  }
}

}  // namespace

std::vector<CacheEntryInfo> CacheManager::List(const CacheFilter& filter) const {
  std::vector<CacheEntryInfo> entries;
  ForEachFile(options_, Subdirectory::kKernels, [&](const ListedFile& listed) {
    if (const InspectedEntry found(listed); found.Matches(filter)) entries.push_back(found.GetInfo());
  });
  std::ranges::sort(entries, std::greater(), &CacheEntryInfo::last_use);
  return entries;
}

CacheEntry CacheManager::Show(std::string_view id) const {
  std::string match;
  std::string error_message = fmt::format("the cache has no entry whose id starts with '{}'", id);
  std::optional<CacheEntry> shown;
  ForEachFile(options_, Subdirectory::kKernels, [&](const ListedFile& listed) {
    if (!listed.name.starts_with(id)) return;
    if (!match.empty() && match != listed.name) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("the id '{}' matches both {} and {}", id, match, listed.name));
    }
    match = listed.name;
    const InspectedEntry found(listed);
    if (!found.error_message.empty())
      error_message = fmt::format("{} is unusable: {}", found.path, found.error_message);
    if (!found.is_valid || shown) return;
    const cache::Entry& entry = found.entry;
    shown = {found.GetInfo(),
             std::string(entry.key),
             std::string(entry.listing),
             {entry.binary.begin(), entry.binary.end()}};
  });
  if (!shown) throw Error(ErrorCode::kUnavailable, error_message);
  return std::move(*shown);
}

std::vector<CacheFolderStats> CacheManager::Stats() const {
  std::vector<CacheFolderStats> stats;
  for (const CacheDirectory& cache_directory : CacheDirectory::GetAll(options_)) {
    stats.push_back({cache_directory.path(), cache_directory.read_only(),
                     cache::ComputeUsage(ListFiles(cache_directory, Subdirectory::kKernels)),
                     ListFiles(cache_directory, Subdirectory::kTuning).size()});
  }
  return stats;
}

CacheVerification CacheManager::Verify(bool remove_damaged) const {
  CacheVerification result;
  ForEachFile(options_, Subdirectory::kKernels, [&](const ListedFile& listed) {
    const InspectedEntry found(listed);
    if (found.is_valid) {
      ++result.sound;
    } else if (found.decode_error == DecodeError::kOtherFormat) {
      ++result.other_format;
    } else if (!found.error_message.empty()) {
      const auto file = listed.directory.Stat(listed.name);
      const bool removed =
          remove_damaged && !listed.is_read_only && file && file->is_regular && listed.directory.Remove(listed.name);
      result.damaged.push_back({found.path, found.error_message, removed});
    }
  });
  return result;
}

PruneResult CacheManager::Prune(const PruneLimits& limits) const {
  const CacheDirectory cache_directory = CacheDirectory::GetWritable(options_);
  RemovePartialFiles(cache_directory, cache::kMinAbandonedAge);
  const auto kernels = cache_directory.Open(Subdirectory::kKernels);
  return kernels ? cache::Prune(*kernels, limits) : PruneResult{};
}

PruneResult CacheManager::Clear() const {
  RemovePartialFiles(CacheDirectory::GetWritable(options_), std::chrono::seconds(0));
  return Prune({.max_entries = 0});
}

BundleResult CacheManager::Export(const std::filesystem::path& bundle, const CacheFilter& filter) const {
  BundleResult result;
  cache::WriteBundle(bundle, [&](const cache::MemberFn& add) {
    std::unordered_set<std::string> added;
    const auto add_once = [&](Subdirectory subdirectory, const std::string& name, std::string_view contents) {
      if (!added.insert(GetSubdirectoryName(subdirectory) + name).second) return;
      add(subdirectory, name, contents);
      CountMember(result, subdirectory, contents);
    };
    ForEachFile(options_, Subdirectory::kKernels, [&](const ListedFile& listed) {
      const InspectedEntry found(listed);
      if (found.Matches(filter)) add_once(Subdirectory::kKernels, listed.name, found.file.contents);
      if (!found.error_message.empty()) ++result.skipped;
    });
    ForEachFile(options_, Subdirectory::kTuning, [&](const ListedFile& listed) {
      if (const auto info = listed.directory.Stat(listed.name); !info || !info->is_regular) return;
      if (const auto record = listed.directory.Read(listed.name))
        add_once(Subdirectory::kTuning, listed.name, record->contents);
    });
  });
  return result;
}

BundleResult CacheManager::Import(const std::filesystem::path& bundle) const {
  const CacheDirectory cache_directory = CacheDirectory::GetWritable(options_);
  BundleResult result;
  const auto write = [&](Subdirectory subdirectory, const std::string& name, std::string_view contents) {
    // A record measured on this machine takes precedence over the bundle's.
    if (const auto tuning = subdirectory == Subdirectory::kTuning ? cache_directory.Open(subdirectory) : std::nullopt;
        tuning && tuning->Stat(name)) {
      ++result.skipped;
      return;
    }
    cache_directory.Write(subdirectory, name, contents);
    CountMember(result, subdirectory, contents);
  };
  cache::ReadBundle(bundle, {options_.max_entries, options_.max_bytes}, write);
  // The imported entries are the newest and fit the limits, so only older ones are evicted.
  Prune({.max_bytes = options_.max_bytes, .max_entries = options_.max_entries});
  return result;
}

}  // namespace shapejit
