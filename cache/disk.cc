#include "cache/disk.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

#include "cache/eviction.h"
#include "shapejit/error.h"
#include "support/log.h"

namespace shapejit::cache {
namespace {

// A process looks for abandoned files at its first store, and seldom after that.
constexpr std::uint64_t kStoresPerSweep = 1024;
// Tuning leaves many schedules of one kernel. A few are enough to explain a miss.
constexpr int kMaxRelatedEntries = 32;

// The cache must not move when the process changes its working directory.
CacheOptions MakePathsAbsolute(CacheOptions options) {
  const auto make_absolute = [](std::filesystem::path& path) {
    std::error_code error;
    if (auto absolute = std::filesystem::absolute(path, error); !error) path = std::move(absolute);
  };
  make_absolute(options.directory);
  std::ranges::for_each(options.read_only_directories, make_absolute);
  return options;
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::vector<std::string> DiffLines(std::string_view actual, std::string_view expected) {
  std::vector<std::string> differences;
  while (!actual.empty() || !expected.empty()) {
    const std::string_view actual_line = TakeLine(actual);
    const std::string_view expected_line = TakeLine(expected);
    if (actual_line != expected_line)
      differences.push_back(fmt::format("'{}' instead of '{}'", actual_line, expected_line));
  }
  return differences;
}

std::expected<Bytes, std::string> LoadBinary(const CacheDirectory& cache_directory, const std::string& name,
                                             std::string_view key) {
  const auto kernels = cache_directory.Open(Subdirectory::kKernels);
  const auto file = kernels ? kernels->Read(name, /*mark_used=*/!cache_directory.read_only()) : std::nullopt;
  if (!file) return std::unexpected(fmt::format("{} has no entry {}", cache_directory.path(), name));
  std::expected<Entry, DecodeError> entry = DecodeEntry(name, file->contents);
  // The name is only a hash, so compare the whole key.
  if (entry && entry->key != key) entry = std::unexpected(DecodeError::kMisnamed);
  if (!entry)
    return std::unexpected(
        fmt::format("{} is unusable: {}", kernels->GetPath(name), DescribeDecodeError(entry.error())));
  LogDebug("cache: loaded {} from {}", name, cache_directory.path());
  return Bytes(entry->binary.begin(), entry->binary.end());
}

}  // namespace

DiskCache::DiskCache(const CacheOptions& options)
    : options_(MakePathsAbsolute(options)), directories_(CacheDirectory::GetAll(options_)) {}

std::expected<Bytes, std::string> DiskCache::Load(std::string_view key) {
  if (directories_.empty()) return std::unexpected("there is no cache directory");
  const std::string name = ComputeEntryName(key);
  std::string miss_reason;
  for (const CacheDirectory& cache_directory : directories_) {
    if (!miss_reason.empty()) miss_reason += "; ";
    try {
      auto binary = LoadBinary(cache_directory, name, key);
      if (binary) return binary;
      miss_reason += binary.error();
    } catch (const std::exception& error) {
      miss_reason += error.what();
      LogError(error);
    }
  }
  return std::unexpected(std::move(miss_reason));
}

void DiskCache::Store(const Entry& entry) {
  bool written = false;
  try {
    if (!options_.directory.empty() && options_.max_bytes > 0 && options_.max_entries > 0) {
      const std::string contents = EncodeEntry(entry);
      if (const std::uint64_t limit = std::min(options_.max_bytes, kMaxFileBytes); contents.size() > limit) {
        throw Error(ErrorCode::kResourceExhausted,
                    fmt::format("an entry of {} bytes exceeds the limit of {}", contents.size(), limit));
      }
      const CacheDirectory& cache_directory = directories_.front();
      // Before the write, which may need the space that abandoned files occupy.
      if (store_count_++ % kStoresPerSweep == 0) RemovePartialFiles(cache_directory, kMinAbandonedAge);
      const TrustedDirectory kernels =
          cache_directory.Write(Subdirectory::kKernels, ComputeEntryName(entry.key), contents);
      written = true;
      evicted_count_ += AccountForStore(kernels, contents.size(), options_);
    }
  } catch (const std::exception& error) {
    LogError(error);
  }
  if (!written) ++unstored_count_;
}

std::string DiskCache::DescribeRelatedEntry(std::string_view key) const {
  const std::string name = ComputeEntryName(key);
  std::vector<std::string> closest_differences;
  int budget = kMaxRelatedEntries;
  for (const CacheDirectory& cache_directory : directories_) {
    try {
      const auto kernels = cache_directory.Open(Subdirectory::kKernels);
      if (!kernels) continue;
      for (const std::string& other : kernels->ListNames()) {
        if (!AreRelated(name, other) || budget-- <= 0) continue;
        const auto file = kernels->Read(other);
        if (!file) continue;
        const auto entry = DecodeEntry(other, file->contents);
        if (!entry) continue;
        auto differences = DiffLines(entry->key, key);
        if (closest_differences.empty() || differences.size() < closest_differences.size())
          closest_differences = std::move(differences);
      }
    } catch (const Error&) {
      continue;  // Load has reported this directory.
    }
  }
  std::string text;
  for (const std::string& difference : closest_differences) {
    text += (text.empty() ? "; the same kernel is cached with " : " and ") + difference;
  }
  return text;
}

void DiskCache::LogError(const std::exception& error) {
  if (warned_.exchange(true)) {
    LogDebug("cache: {}", error.what());
  } else {
    LogWarning("cache: {}; kernels may be compiled again", error.what());
  }
}

}  // namespace shapejit::cache
