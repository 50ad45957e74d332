#pragma once

#include <vector>

#include "tests/cuda_sim/hooks.h"
#include "tests/cuda_sim/memory.h"

namespace cuda_sim {

struct Grid {
  const Entry* entry;
  std::vector<void*> arguments;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  int device;
  bool supports_clusters;
};

// Throws a Fault if the kernel's cluster size is invalid for the grid or the GPU.
void CheckClusterSize(const Grid& grid);

// Runs each thread as a fiber. Clusters start in a shuffled order, only a few are resident at once, and their warps are
// interleaved at random. Throws a Fault for an invalid access, a race, divergence and a deadlock. Not thread-safe.
void RunGrid(const Grid& grid, Memory& memory);

}  // namespace cuda_sim
