#pragma once

#include <vector>

#include "codegen/plan/plan.h"

namespace shapejit {

// How the CPU engine runs the tiles of one kernel. Neither member changes the result's bits.
struct LaunchPolicy {
  int thread_count;  // Below 2, the kernel runs on the calling thread.
  bool reverses_tile_order;
};

struct RunPolicy {
  std::vector<LaunchPolicy> launches;  // One for each launch of the plan.
  bool is_long_running = false;        // Long enough to justify a PreemptibleRun.
};

RunPolicy ChooseRunPolicy(const codegen::Plan& plan, int max_thread_count);

}  // namespace shapejit
