#pragma once

#include <vector>

#include "codegen/kernel/kernel.h"

namespace shapejit::codegen::x86 {

// A map's loop, split into consecutive loops over the same strip that pass values through the stack. loop_fission.cc
// explains the algorithm.
struct LoopFission {
  struct SpilledValue {
    NodeId node;
    int slot;
  };
  struct Partition {
    std::vector<SpilledValue> live_in;
    std::vector<NodeId> nodes;
    std::vector<SpilledValue> live_out;
    bool is_last = false;  // The last partition stores the stage's results.
  };
  std::vector<Partition> partitions;  // Empty if fission is not profitable.
  int slot_count = 0;                 // Stack slots for each vector.
};

// Splits the legalized map `stage` into partitions with a latency of about `fission_latency_cycles` each.
LoopFission PlanLoopFission(const Stage& stage, std::int64_t fission_latency_cycles);

}  // namespace shapejit::codegen::x86
