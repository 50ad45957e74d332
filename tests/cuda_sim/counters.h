#pragma once

#include <dlfcn.h>

#include <cstdint>

// Counts of what the kernels of this process did on the simulated GPUs.
namespace cuda_sim {

struct Counters {
  std::uint64_t launch_count = 0;
  // The distinct 32-byte sectors of global memory that a warp instruction accesses, summed over the instructions.
  std::uint64_t read_sector_count = 0;
  std::uint64_t written_sector_count = 0;
  // The shared-memory wavefronts beyond those that a conflict-free instruction of the same width needs.
  std::uint64_t bank_conflict_count = 0;

  bool operator==(const Counters&) const = default;
};

// Exported by the simulated driver. Kernels add to `counters` as they execute; null, the default, turns counting off.
extern "C" [[gnu::visibility("default")]] void cudaSimSetCounters(Counters* counters);

// Returns the counts of the kernels that execute during `run`. Streams are lazy, so synchronize before this call and at
// the end of `run`. The simulated driver must be the one on the loader's path.
template <typename Run>
Counters CountKernels(Run run) {
  struct Scope {
    ~Scope() { set_counters(nullptr); }
    decltype(&cudaSimSetCounters) set_counters;
  };
  void* symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cudaSimSetCounters");
  Counters counters;
  const Scope scope{reinterpret_cast<decltype(&cudaSimSetCounters)>(symbol)};
  scope.set_counters(&counters);
  run();
  return counters;
}

}  // namespace cuda_sim
