#pragma once

#include "segments.cuh"

namespace sj {

// A stage in which a group reduces each output tile, its threads taking the reduction tiles in turn. A reducer that
// must be applied in order has groups of one thread.
//
//   State S::Initialize(tile, output_tile)
//       Returns the identity, or the inits of a reducer that must be applied in order.
//   State S::Accumulate(tile, output_tile, reduction_tile, state)
//       Combines one thread tile of elements into `state`. Past the last reduction tile it changes nothing.
//   State S::Combine(a, b)
//       Only for a reassociable reducer.
//   void S::StoreResults(tile, output_tile, state)
//       Computes and stores the results. Past the last output tile it stores nothing.
struct Reduce {
  template <class S, class Tile>
  static SJ_DEVICE void RunPass(const Tile& tile, typename S::Index work_index) {
    using Index = typename S::Index;
    using Group = ThreadGroup<S>;
    const Index segment = S::kSegmentCount > 1 ? work_index / S::kPassCount : 0;
    const Index pass = work_index - segment * S::kPassCount;
    if (Group::IsWarpIdle(pass)) return;
    const Index output_tile = Group::GetOutputTile(pass);

    CascadeAccumulator<S> accumulator(S::Initialize(tile, output_tile));
    SJ_ROLLED
    for (Index round = 0; round < S::kRoundCount; ++round) {
      const Index first = (segment * S::kRoundCount + round) * (S::kUnroll * S::kGroupSize) + Group::GetThreadRank();
      SJ_UNROLL
      for (int i = 0; i < S::kUnroll; ++i) {
        accumulator.levels[0] = S::Accumulate(tile, output_tile, first + i * S::kGroupSize, accumulator.levels[0]);
      }
      accumulator.EndRound(round);
    }

    typename S::State total = accumulator.GetTotal();
    if constexpr (S::kGroupSize > 1) total = Group::ReduceGroup(total);
    if constexpr (S::kSegmentCount > 1) {
      if (!Segments<S>::ReduceSegments(tile.workspace, pass, segment, accumulator.initial, total)) return;
    }
    if (Group::GetThreadRank() == 0) S::StoreResults(tile, output_tile, total);
  }
};

}  // namespace sj
