// What the cache adds to a compile, and what a hit costs. Arguments: the binary's bytes, and the entries in the
// directory.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "cache/cache.h"
#include "cache/entry.h"

namespace shapejit::cache {
namespace {

constexpr std::int64_t kX86Bytes = 4 << 10;
constexpr std::int64_t kCubinBytes = 64 << 10;
constexpr std::int64_t kLargeEntryCount = 50'000;
// Loads cycle over this many files, so that they do not just time the CPU's caches.
constexpr std::int64_t kLoadedFileCount = 1000;
constexpr std::int64_t kStoredFileCount = 2000;

// About as long as the key of a pooling kernel.
std::string MakeKey(std::int64_t n) {
  return fmt::format("target avx512\ngenerator 0\nschedule default\n{:.<600}\n", n);
}

Origin GetKernel(Cache& cache, const std::string& key, std::int64_t bytes) {
  const auto label = [] { return CacheLabel{"reduce-window", "f32[8,64,56,56]", "{3,2,1,0}", "3x3", "avx512"}; };
  return cache.GetOrCompile(key, label, [&] { return Compiled{Bytes(bytes)}; }).origin;
}

// A directory of small entries. Its cache keeps nothing in memory, so every look-up goes to disk.
class ScratchCache {
 public:
  explicit ScratchCache(std::int64_t entries)
      : path_(std::filesystem::temp_directory_path() / fmt::format("shapejit-bench-{}-{}", getpid(), entries)),
        cache_({.directory = path_, .max_memory_bytes = 0}) {
    for (std::int64_t n = 1; n <= entries; ++n) GetKernel(cache_, MakeKey(-n), 64);
    sync();
  }
  ~ScratchCache() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  static ScratchCache& GetInstance(std::int64_t entries) {
    if (entries == kLargeEntryCount) {
      static ScratchCache large(kLargeEntryCount);
      return large;
    }
    static ScratchCache empty(0);
    return empty;
  }

  Cache& cache() { return cache_; }

  // Keys that no benchmark has used, so that each starts with misses.
  std::vector<std::string> MakeUnusedKeys(std::int64_t count) {
    std::vector<std::string> keys(count);
    for (std::string& key : keys) key = MakeKey(next_++);
    return keys;
  }

  void Remove(const std::vector<std::string>& keys) const {
    for (const std::string& key : keys) std::filesystem::remove(path_ / "kernels" / ComputeEntryName(key));
    CacheManager({.directory = path_}).Prune({});  // Corrects the running total.
  }

 private:
  std::filesystem::path path_;
  Cache cache_;
  std::int64_t next_ = 0;
};

void TimeLookups(benchmark::State& state, Cache& cache, const std::vector<std::string>& keys, Origin expected) {
  std::size_t next = 0;
  for ([[maybe_unused]] auto step : state) {
    if (GetKernel(cache, keys[next++ % keys.size()], state.range(0)) != expected) {
      state.SkipWithError("a look-up took another path than the one being timed");
      break;
    }
  }
}

void MemoryHit(benchmark::State& state) {
  Cache cache({});
  GetKernel(cache, MakeKey(0), state.range(0));
  TimeLookups(state, cache, {MakeKey(0)}, Origin::kMemory);
}

void Load(benchmark::State& state) {
  ScratchCache& scratch = ScratchCache::GetInstance(state.range(1));
  const auto keys = scratch.MakeUnusedKeys(kLoadedFileCount);
  for (const std::string& key : keys) GetKernel(scratch.cache(), key, state.range(0));
  TimeLookups(state, scratch.cache(), keys, Origin::kDisk);
  scratch.Remove(keys);
}

// The miss and the store, around a compile that takes no time.
void Store(benchmark::State& state) {
  ScratchCache& scratch = ScratchCache::GetInstance(state.range(1));
  const auto keys = scratch.MakeUnusedKeys(kStoredFileCount);
  TimeLookups(state, scratch.cache(), keys, Origin::kCompiled);
  if (scratch.cache().counters().unstored > 0) state.SkipWithError("the directory cannot be written");
  scratch.Remove(keys);
}

void ConfigureDiskBenchmark(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgsProduct({{kX86Bytes, kCubinBytes}, {0, kLargeEntryCount}})->ArgNames({"bytes", "entries"});
  benchmark->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK(MemoryHit)->Arg(kX86Bytes)->ArgName("bytes");
BENCHMARK(Store)->Apply(ConfigureDiskBenchmark)->Iterations(kStoredFileCount);
BENCHMARK(Load)->Apply(ConfigureDiskBenchmark)->Iterations(20 * kLoadedFileCount);

}  // namespace
}  // namespace shapejit::cache

BENCHMARK_MAIN();
