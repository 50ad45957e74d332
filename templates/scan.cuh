#pragma once

#include "segments.cuh"

namespace sj {

// A stage that stores every prefix of a reduction, in one pass over memory.
//
// In each round a thread scans S::kUnroll thread tiles of S::kLength elements in its registers. It then prepends the
// totals of all that comes before them, level by level: the lower ranks of its warp, its warp's earlier thread tiles,
// the earlier warps, and the earlier rounds or segments. Each level hands on its own last result as its total. If
// S::kIsMonotonic, every prefix goes through every level, so that a float sum of non-negative values never falls.
// Otherwise the levels are first combined into one exclusive prefix for each thread tile.
//
//   State S::Initialize(tile, output_tile), S::Combine(a, b)
//       As for Reduce.
//   void S::Accumulate(tile, output_tile, reduction_tile, state, prefixes)
//       Combines one thread tile into `state`, and keeps each result in `prefixes`.
//   void S::StoreResults(tile, output_tile, reduction_tile, before, prefixes)
//       Stores them. If the reducer is reassociable, `before` is combined in first.
struct Scan {
  template <class S, class Tile>
  static SJ_DEVICE void RunPass(const Tile& tile, typename S::Index work_index) {
    using Index = typename S::Index;
    using State = typename S::State;
    using Group = ThreadGroup<S>;
    if constexpr (S::kSegmentCount > 1) work_index = Segments<S>::TakeTicket(reinterpret_cast<u32*>(tile.workspace));
    const Index segment = S::kSegmentCount > 1 ? work_index / S::kPassCount : 0;
    const Index pass = work_index - segment * S::kPassCount;
    if (Group::IsWarpIdle(pass)) return;
    const Index output_tile = Group::GetOutputTile(pass);

    CascadeAccumulator<S, S::kRoundCount, 1> carry(S::Initialize(tile, output_tile));
    SJ_ROLLED
    for (Index round = 0; round < S::kRoundCount; ++round) {
      // A warp takes consecutive thread tiles, so that the warps meet only once in a round.
      const Index first = (segment * S::kRoundCount + round) * (S::kUnroll * S::kGroupSize) +
                          Group::GetWarpRank() * (S::kUnroll * Group::kRanksPerWarp) + Group::GetRankInWarp();
      State prefixes[S::kUnroll][S::kLength];
      State ends[S::kUnroll][2];  // Each thread tile's exclusive and inclusive prefix.
      SJ_UNROLL
      for (int i = 0; i < S::kUnroll; ++i) {
        const State& start = S::kIsReassociable ? carry.initial : carry.levels[0];
        S::Accumulate(tile, output_tile, first + i * Group::kRanksPerWarp, start, prefixes[i]);
        ends[i][0] = carry.initial;
        ends[i][1] = prefixes[i][S::kLength - 1];
        if constexpr (!S::kIsReassociable) carry.levels[0] = ends[i][1];
      }
      if constexpr (S::kIsMonotonic) {
        PrependEarlierTotals<S>(tile, pass, segment, carry, prefixes);
      } else if constexpr (S::kIsReassociable) {
        PrependEarlierTotals<S>(tile, pass, segment, carry, ends);
      }
      SJ_UNROLL
      for (int i = 0; i < S::kUnroll; ++i)
        S::StoreResults(tile, output_tile, first + i * Group::kRanksPerWarp, ends[i][0], prefixes[i]);
      carry.EndRound(round);
    }
  }

 private:
  // The last of each thread tile's `values` is its total. Also adds the round's total to `carry`.
  template <class S, class Tile, class Carry, int kCount>
  static SJ_DEVICE void PrependEarlierTotals(const Tile& tile, u32 pass, u32 segment, Carry& carry,
                                             typename S::State (&values)[S::kUnroll][kCount]) {
    using State = typename S::State;
    const auto prepend_to_tile = [&](int i, const State& earlier) SJ_INLINE_LAMBDA {
      SJ_UNROLL
      for (int k = 0; k < kCount; ++k) values[i][k] = S::Combine(earlier, values[i][k]);
    };
    const auto prepend = [&](const State& earlier) SJ_INLINE_LAMBDA {
      SJ_UNROLL
      for (int i = 0; i < S::kUnroll; ++i) prepend_to_tile(i, earlier);
    };

    State warp_total;
    SJ_UNROLL
    for (int i = 0; i < S::kUnroll; ++i) {
      const State total = ThreadGroup<S>::ScanWarp(
          values[i][kCount - 1], [&](const State& lower) SJ_INLINE_LAMBDA { prepend_to_tile(i, lower); });
      if (i > 0) prepend_to_tile(i, warp_total);
      warp_total = i > 0 ? S::Combine(warp_total, total) : total;
    }
    const State total = ThreadGroup<S>::ScanAcrossWarps(warp_total, prepend);
    if constexpr (S::kSegmentCount > 1) {
      Segments<S>::LookBack(tile.workspace, pass, segment, total, prepend);
    } else if constexpr (S::kRoundCount > 1) {
      SJ_UNROLL
      for (int level = 0; level < Carry::kLevelCount; ++level) prepend(carry.levels[level]);
      carry.levels[0] = S::Combine(carry.levels[0], total);
    }
  }
};

}  // namespace sj
