#include "shapejit/system.h"

#include <oneapi/tbb/info.h>

#include "jit/cuda/nvrtc.h"
#include "runtime/engines.h"
#include "shapejit/cache.h"
#include "shapejit/error.h"

namespace shapejit {

std::string_view Version() { return SHAPEJIT_VERSION; }

bool IsAvailable(Target target) {
  switch (target) {
    case Target::kAvx512:
      return __builtin_cpu_supports("x86-64-v4") != 0;
    case Target::kCpu:
    case Target::kAvx2:
      return __builtin_cpu_supports("x86-64-v3") != 0;
    case Target::kCuda:
      return !ListCudaDevices().empty();
    default:
      return true;
  }
}

Target BestCpuTarget() {
  if (IsAvailable(Target::kAvx512)) return Target::kAvx512;
  if (IsAvailable(Target::kAvx2)) return Target::kAvx2;
  throw Error(ErrorCode::kUnavailable,
              "this CPU lacks AVX2, FMA or F16C, which the x86 back end needs; the target 'reference' runs anywhere");
}

std::vector<std::pair<std::string, std::string>> DescribeSystem() {
  std::vector<std::pair<std::string, std::string>> properties;
  properties.emplace_back("version", Version());
  properties.emplace_back("isa", IsAvailable(Target::kCpu) ? NameOf(BestCpuTarget()) : "none: AVX2 is needed");
  properties.emplace_back("threads", std::to_string(tbb::info::default_concurrency()));
  const std::vector<std::string> gpus = ListCudaDevices();
  for (std::size_t i = 0; i < gpus.size(); ++i) properties.emplace_back("gpu " + std::to_string(i), gpus[i]);
  if (gpus.empty()) properties.emplace_back("gpu", "none");
  const std::string nvrtc = jit::GetNvrtcVersion();
  properties.emplace_back("nvrtc", nvrtc.empty() ? "not found" : nvrtc);
  const CacheOptions cache = CurrentCacheOptions();
  properties.emplace_back("cache", cache.directory.empty() ? "in memory only" : cache.directory.string());
  for (const auto& directory : cache.read_only_directories)
    properties.emplace_back("cache", directory.string() + " (read-only)");
  return properties;
}

}  // namespace shapejit
