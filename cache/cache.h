#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/cache.h"

namespace shapejit::cache {

using Bytes = std::vector<std::byte>;

struct Compiled {
  Bytes binary;
  std::string listing;  // The source that `shapejit cache show` prints. Empty for x86 code, which it disassembles.
};

enum class Origin : std::uint8_t { kCompiled, kDisk, kMemory };

struct Result {
  std::shared_ptr<const Bytes> binary;
  Origin origin;
};

using LabelFn = std::function<CacheLabel()>;
using CompileFn = std::function<Compiled()>;

// Binaries by key: a bounded memory cache over directories on disk. It is thread-safe and fork-safe. An I/O error
// causes a recompile and at most one warning; it never throws.
class Cache {
 public:
  explicit Cache(const CacheOptions& options);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  // The process's cache, configured from the environment at first use.
  static Cache& Default();

  // `key` is the full readable key, one part a line: `target ...`, `generator ...`, `schedule ...`, then the kernel.
  // `label` and `compile` run only on a miss, on the calling thread and under no lock. Concurrent requests for the same
  // key block until it is ready, so `compile` must not wait for them (nor run their oneTBB tasks).
  // Throws what `compile` throws, and kUnavailable on a miss if compiles are forbidden.
  Result GetOrCompile(std::string_view key, const LabelFn& label, const CompileFn& compile);

  // For CompileOptions::cache == false: neither loads nor stores, but still throws if compiles are forbidden.
  Result CompileUncached(const LabelFn& label, const CompileFn& compile) const;

  CacheOptions options() const;
  CacheCounters counters() const;
  void Configure(const CacheOptions& options);  // Also empties the memory cache.

 private:
  struct Tiers;
  std::shared_ptr<Tiers> tiers_;
};

}  // namespace shapejit::cache
