#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/cache.h"
#include "cache/cache_directory.h"
#include "cache/entry.h"

namespace shapejit::cache {

// The disk tier of Cache. An I/O error is a miss in Load, and drops the entry in Store. Thread-safe and lock-free.
class DiskCache {
 public:
  explicit DiskCache(const CacheOptions& options);

  // Returns the binary of `key`, or the reason for the miss in each directory.
  std::expected<Bytes, std::string> Load(std::string_view key);
  void Store(const Entry& entry);

  // Describes how `key` differs from the closest entry for the same kernel. Returns "" if there is none. It lists
  // the directories, so it is slow.
  std::string DescribeRelatedEntry(std::string_view key) const;

  const CacheOptions& options() const { return options_; }
  std::uint64_t unstored() const { return unstored_count_; }
  std::uint64_t evicted() const { return evicted_count_; }

 private:
  void LogError(const std::exception& fault);

  CacheOptions options_;
  std::vector<CacheDirectory> directories_;
  std::atomic<bool> warned_ = false;
  std::atomic<std::uint64_t> store_count_ = 0;
  std::atomic<std::uint64_t> unstored_count_ = 0;
  std::atomic<std::uint64_t> evicted_count_ = 0;
};

}  // namespace shapejit::cache
