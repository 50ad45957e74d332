#pragma once

#include <string>
#include <string_view>

#include "cache/cache.h"
#include "codegen/plan/plan.h"
#include "shapejit/executable.h"

namespace shapejit::jit {

// Changes with any file of codegen/ or templates/.
std::string_view GetGeneratorHash();

// Everything that determines a binary, and nothing else. `target` includes any compiler flags.
std::string MakeCacheKey(std::string_view target, std::string_view schedule, const codegen::Kernel& kernel);

struct BinaryRequest {
  const codegen::Launch& launch;
  std::string_view target;
  std::string_view schedule;
  std::string_view producer;  // Of a new binary, for its label.
  bool use_cache = true;
  std::string (*producer_version)() = nullptr;  // Called only on a miss, so that a hit need not load the producer.
};

// Returns the cached binary, or else calls `compile` and stores its result.
cache::Result FetchBinary(const BinaryRequest& request, const cache::CompileFn& compile);

// Adds `fetched` to the kernel counts in `stats`.
void CountKernel(const cache::Result& fetched, CompileStats& stats);

}  // namespace shapejit::jit
