#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "cache/cache.h"

namespace shapejit::cache {

// The most recently used binaries, up to a number of bytes. The caller does the locking.
class MemoryCache {
 public:
  explicit MemoryCache(std::uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // Null on a miss.
  std::shared_ptr<const Bytes> Find(std::string_view key);
  void Insert(std::string_view key, std::shared_ptr<const Bytes> binary);

 private:
  struct Item {
    std::string key;
    std::shared_ptr<const Bytes> binary;

    std::uint64_t ComputeBytes() const;
  };

  std::uint64_t max_bytes_;
  std::uint64_t bytes_ = 0;
  std::list<Item> items_;  // Most recently used first.
  std::unordered_map<std::string_view, std::list<Item>::iterator> by_key_;
};

}  // namespace shapejit::cache
