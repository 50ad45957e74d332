#pragma once

#include "memory.cuh"

namespace sj {

// A stage in which each thread finishes its output tiles alone: elementwise ops, copies, and strips of small windows.
//
//   auto S::ComputeOutputs(tile, output_tile)   Loads and computes one thread tile of positions. Returns a function
//   that stores them.
struct Map {
  template <class S, class Tile>
  static SJ_DEVICE void RunPass(const Tile& tile, typename S::Index pass) {
    const typename S::Index first = pass * (S::kThreads * S::kUnroll) + GetThreadIndex();
    if (first < S::kOutputTileCount) ProcessOutputTiles<S, S::kUnroll>(tile, first);
  }

 private:
  // All the loads come before any store, so that they are in flight together.
  template <class S, int kRemaining, class Tile>
  static SJ_DEVICE void ProcessOutputTiles(const Tile& tile, typename S::Index output_tile) {
    const auto store = S::ComputeOutputs(tile, output_tile);
    if constexpr (kRemaining > 1) ProcessOutputTiles<S, kRemaining - 1>(tile, output_tile + S::kThreads);
    store();
  }
};

}  // namespace sj
