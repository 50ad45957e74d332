#include "shapejit/warm.h"

#include <fmt/core.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <mutex>

#include "shapejit/cache.h"
#include "shapejit/error.h"
#include "support/parallel_for.h"

namespace shapejit {
namespace {

// Errors name the file, as the parser's already do.
CompileStats PrecompileFile(const std::filesystem::path& path, const CompileOptions& options) {
  const Module module = Module::Load(path);
  try {
    return Precompile(module, options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(path.native())) throw;
    throw Error(error.code(), fmt::format("{}: {}", path.native(), error.what()));
  }
}

// Compile only warns about a kernel that it cannot store. For WarmCache that is an error.
void CheckAllKernelsStored(WarmResult& result) {
  const CacheCounters counters = CurrentCacheCounters();
  if (counters.unstored > 0) {
    result.errors.push_back(fmt::format("could not store {} of the kernels on disk", counters.unstored));
  }
  // The kernels just used are evicted last, so all are present unless they outnumber the remaining entries.
  if (counters.evicted == 0) return;
  std::uint64_t entry_count = 0;
  for (const CacheFolderStats& directory : CacheManager().Stats()) entry_count += directory.usage.entries;
  if (counters.compiles + counters.disk_hits > entry_count) {
    result.errors.emplace_back(
        "the cache's limits pushed out some of these kernels; raise SHAPEJIT_CACHE_MAX_SIZE or "
        "SHAPEJIT_CACHE_MAX_ENTRIES");
  }
}

}  // namespace

WarmResult WarmCache(std::span<const std::filesystem::path> modules, const CompileOptions& options,
                     const std::function<void(std::size_t done_count)>& progress) {
  if (!options.cache) throw Error(ErrorCode::kInvalidArgument, "the cache cannot be warmed while it is turned off");
  if (options.target == Target::kReference) {
    throw Error(ErrorCode::kInvalidArgument, "the target 'reference' has no kernels to keep");
  }
  // Resets the counters, and empties the memory cache, which could hide a kernel that the disk lacks.
  ConfigureCache(CurrentCacheOptions());

  WarmResult result;
  result.errors.resize(modules.size());  // In the order of the files, whatever the threads do.
  std::mutex mutex;
  std::size_t done_count = 0;
  const auto precompile_module = [&](std::size_t index) {
    std::optional<CompileStats> stats;
    try {
      // Isolated, or a thread in the middle of a kernel could steal a module's task that waits for that kernel.
      tbb::this_task_arena::isolate([&] { stats = PrecompileFile(modules[index], options); });
    } catch (const Error& error) {
      result.errors[index] = error.what();
    }
    const std::lock_guard lock(mutex);
    if (stats) {
      ++result.modules;
      result.stats.kernels += stats->kernels;
      result.stats.compiled += stats->compiled;
      result.stats.loaded += stats->loaded;
      result.stats.compile_us += stats->compile_us;
    }
    if (progress) progress(++done_count);
  };
  const int core_count = tbb::this_task_arena::max_concurrency();
  tbb::task_arena(options.threads > 0 ? std::min(options.threads, core_count) : core_count).execute([&] {
    ParallelFor(modules.size(), precompile_module, tbb::simple_partitioner());
  });

  std::erase(result.errors, "");
  CheckAllKernelsStored(result);
  return result;
}

}  // namespace shapejit
