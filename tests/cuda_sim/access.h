#pragma once

#include <cstdint>

namespace cuda_sim {

// Which thread accesses memory, and how many barriers it has passed. It decides whether two accesses race.
struct Accessor {
  // Whether this access happens before one by `later`, a thread of the same cluster.
  bool HappensBefore(const Accessor& later) const {
    if (block == later.block && (thread == later.thread || barrier_count < later.barrier_count)) return true;
    return cluster_arrival_count < later.cluster_wait_count;
  }

  std::uint32_t block = 0;
  std::uint32_t thread = 0;
  std::uint32_t barrier_count = 0;
  std::uint32_t cluster_arrival_count = 0;
  std::uint32_t cluster_wait_count = 0;

  bool operator==(const Accessor&) const = default;
};

}  // namespace cuda_sim
