#include "cache/cache.h"

#include <fmt/core.h>
#include <pthread.h>

#include <future>
#include <map>
#include <mutex>

#include "cache/disk.h"
#include "cache/memory.h"
#include "shapejit/error.h"
#include "support/log.h"

namespace shapejit::cache {
namespace {

// Guards the memory of every Cache, and is never held across disk access or a compile. fork takes it, so that a child
// inherits neither an incomplete update nor a lock held by a thread that it does not have.
constinit std::mutex state_mutex;
constinit std::uint64_t fork_depth = 0;

[[maybe_unused]] const int kForkHandlers = pthread_atfork([] { state_mutex.lock(); }, [] { state_mutex.unlock(); },
                                                          [] {
                                                            ++fork_depth;
                                                            state_mutex.unlock();
                                                          });

using Binary = std::shared_ptr<const Bytes>;

[[noreturn]] void ThrowCompileForbidden(const CacheLabel& label, std::string_view reason) {
  throw Error(ErrorCode::kUnavailable,
              fmt::format("compiles are forbidden (SHAPEJIT_CACHE_FORBID_COMPILE), but {} {} for {} needs one: {}",
                          label.op, label.shapes, label.target, reason));
}

Result LoadOrCompile(DiskCache& disk, std::string_view key, const LabelFn& describe, const CompileFn& compile) {
  std::expected<Bytes, std::string> loaded = disk.Load(key);
  if (loaded) return {std::make_shared<const Bytes>(std::move(*loaded)), Origin::kDisk};

  const std::string& miss_reason = loaded.error();
  const CacheLabel label = describe();
  if (disk.options().forbid_compile) ThrowCompileForbidden(label, miss_reason + disk.DescribeRelatedEntry(key));
  if (IsLogEnabled(LogLevel::kDebug)) {
    LogDebug("cache: miss for {} {}: {}{}", label.op, label.shapes, miss_reason, disk.DescribeRelatedEntry(key));
  }
  Compiled compiled = compile();
  disk.Store({key, label, compiled.listing, compiled.binary});
  return {std::make_shared<const Bytes>(std::move(compiled.binary)), Origin::kCompiled};
}

}  // namespace

// The state that Configure replaces. A look-up in progress keeps its own alive.
struct Cache::Tiers {
  // A load or compile that some thread is running. One that began before a fork never completes in the child.
  struct PendingLookup {
    std::shared_future<Binary> binary;
    std::uint64_t fork_depth;
  };

  explicit Tiers(const CacheOptions& options) : disk(options), memory(options.max_memory_bytes) {}

  DiskCache disk;
  MemoryCache memory;
  std::map<std::string, PendingLookup, std::less<>> pending_lookups;
  CacheCounters counters;
};

Cache::Cache(const CacheOptions& options) : tiers_(std::make_shared<Tiers>(options)) {}

Cache& Cache::Default() {
  // Created under the mutex, because a static's guard stays locked in a child forked during initialization. Never
  // destroyed, because other threads may compile during exit.
  static constinit Cache* cache = nullptr;
  const std::lock_guard lock(state_mutex);
  if (cache == nullptr) {
    const CacheOptions options = CacheOptions::FromEnvironment();
    if (options.directory.empty() && options.read_only_directories.empty()) {
      LogWarning("cache: neither SHAPEJIT_CACHE_DIR nor HOME is set, so kernels are kept only in memory");
    }
    cache = new Cache(options);
  }
  return *cache;
}

Result Cache::GetOrCompile(std::string_view key, const LabelFn& label, const CompileFn& compile) {
  std::unique_lock lock(state_mutex);
  const std::shared_ptr<Tiers> tiers = tiers_;
  if (Binary binary = tiers->memory.Find(key)) {
    ++tiers->counters.memory_hits;
    return {std::move(binary), Origin::kMemory};
  }
  if (const auto pending = tiers->pending_lookups.find(key);
      pending != tiers->pending_lookups.end() && pending->second.fork_depth == fork_depth) {
    const std::shared_future<Binary> binary = pending->second.binary;
    ++tiers->counters.memory_hits;
    lock.unlock();
    return {binary.get(), Origin::kMemory};
  }

  const std::string owned_key(key);
  std::promise<Binary> promise;
  tiers->pending_lookups.insert_or_assign(owned_key, Tiers::PendingLookup{promise.get_future(), fork_depth});
  lock.unlock();
  try {
    Result result = LoadOrCompile(tiers->disk, key, label, compile);
    lock.lock();
    tiers->memory.Insert(key, result.binary);
    tiers->pending_lookups.erase(owned_key);
    ++(result.origin == Origin::kDisk ? tiers->counters.disk_hits : tiers->counters.compiles);
    promise.set_value(result.binary);
    return result;
  } catch (...) {
    if (!lock) lock.lock();
    tiers->pending_lookups.erase(owned_key);
    promise.set_exception(std::current_exception());
    throw;
  }
}

Result Cache::CompileUncached(const LabelFn& label, const CompileFn& compile) const {
  std::unique_lock lock(state_mutex);
  const bool forbidden = tiers_->disk.options().forbid_compile;
  lock.unlock();
  if (forbidden) ThrowCompileForbidden(label(), "the cache is turned off for this module");
  return {std::make_shared<const Bytes>(compile().binary), Origin::kCompiled};
}

CacheOptions Cache::options() const {
  const std::lock_guard lock(state_mutex);
  return tiers_->disk.options();
}

CacheCounters Cache::counters() const {
  const std::lock_guard lock(state_mutex);
  CacheCounters counters = tiers_->counters;
  counters.unstored = tiers_->disk.unstored();
  counters.evicted = tiers_->disk.evicted();
  return counters;
}

void Cache::Configure(const CacheOptions& options) {
  auto tiers = std::make_shared<Tiers>(options);
  const std::lock_guard lock(state_mutex);
  tiers_.swap(tiers);
}

}  // namespace shapejit::cache

namespace shapejit {

CacheOptions CurrentCacheOptions() { return cache::Cache::Default().options(); }
CacheCounters CurrentCacheCounters() { return cache::Cache::Default().counters(); }
void ConfigureCache(const CacheOptions& options) { cache::Cache::Default().Configure(options); }

}  // namespace shapejit
