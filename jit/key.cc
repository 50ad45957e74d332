#include "jit/key.h"

#include <fmt/core.h>

#include "generator_hash.h"

namespace shapejit::jit {

std::string_view GetGeneratorHash() { return SHAPEJIT_GENERATOR_HASH; }

std::string MakeCacheKey(std::string_view target, std::string_view schedule, const codegen::Kernel& kernel) {
  return fmt::format("target {}\ngenerator {}\nschedule {}\n{}", target, GetGeneratorHash(), schedule,
                     ToString(kernel));
}

cache::Result FetchBinary(const BinaryRequest& request, const cache::CompileFn& compile) {
  const auto label = [&] {
    const auto& [op, shape, layout, window] = request.launch.label;
    const std::string_view device = request.target.substr(0, request.target.find(' '));
    std::string producer(request.producer);
    if (request.producer_version != nullptr) producer += " " + request.producer_version();
    return CacheLabel{op, shape, layout, window, std::string(device), producer};
  };
  cache::Cache& cache = cache::Cache::Default();
  if (!request.use_cache) return cache.CompileUncached(label, compile);
  return cache.GetOrCompile(MakeCacheKey(request.target, request.schedule, request.launch.kernel), label, compile);
}

void CountKernel(const cache::Result& fetched, CompileStats& stats) {
  ++stats.kernels;
  ++(fetched.origin == cache::Origin::kCompiled ? stats.compiled : stats.loaded);
}

}  // namespace shapejit::jit
