#include "cache/memory.h"

#include <utility>

namespace shapejit::cache {

std::uint64_t MemoryCache::Item::ComputeBytes() const {
  constexpr std::uint64_t kOverheadBytes = 256;  // The nodes and allocations around an item, rounded up.
  return key.size() + binary->capacity() + kOverheadBytes;
}

std::shared_ptr<const Bytes> MemoryCache::Find(std::string_view key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  items_.splice(items_.begin(), items_, found->second);
  return found->second->binary;
}

void MemoryCache::Insert(std::string_view key, std::shared_ptr<const Bytes> binary) {
  Item item{std::string(key), std::move(binary)};
  if (item.ComputeBytes() > max_bytes_ || by_key_.contains(key)) return;
  bytes_ += item.ComputeBytes();
  items_.push_front(std::move(item));
  by_key_.emplace(items_.front().key, items_.begin());
  while (bytes_ > max_bytes_) {
    bytes_ -= items_.back().ComputeBytes();
    by_key_.erase(items_.back().key);
    items_.pop_back();
  }
}

}  // namespace shapejit::cache
