#pragma once

#include <cstdint>
#include <vector>

#include "shapejit/executable.h"
#include "shapejit/export.h"

namespace shapejit {

struct Timing {
  std::int64_t bytes = 0;   // Of the inputs and results together.
  double run_seconds = 0;   // The median of repeated runs on the same buffers.
  double copy_seconds = 0;  // The same for a plain copy that reads and writes `bytes` in total.
};

// Takes about half a second, or at least a few runs.
SHAPEJIT_EXPORT Timing Benchmark(const Executable& executable, const std::vector<Literal>& inputs);

}  // namespace shapejit
