#pragma once

#include "memory.cuh"

namespace sj {

// The S::kGroupSize threads of a block that share the reduction of one output tile. Their ranks are S::kRankStride
// threads apart: 1 when the reduction runs along memory, and more when it runs across, so that neighbouring threads
// always touch neighbouring addresses. A group is part of a warp, a warp, or parts of several. The order in which it
// combines depends on these constants alone.
//
// Warps exchange their aggregates in shared memory, at the byte offset S::kExchangeOffset.
template <class S>
struct ThreadGroup {
  using State = typename S::State;

  static constexpr int kGroupsPerBlock = S::kThreads / S::kGroupSize;
  static constexpr int kSpan = S::kGroupSize * S::kRankStride;
  static constexpr int kRanksPerWarp = S::kRanksPerWarp;
  static constexpr int kWarpCount = S::kGroupSize / kRanksPerWarp;

  static SJ_DEVICE u32 GetThreadRank() { return GetThreadIndex() / S::kRankStride % S::kGroupSize; }
  static SJ_DEVICE u32 GetRankInWarp() { return GetThreadRank() % kRanksPerWarp; }
  static SJ_DEVICE u32 GetWarpRank() { return GetThreadRank() / kRanksPerWarp; }
  static SJ_DEVICE u32 GetGroupIndex(u32 thread = GetThreadIndex()) {
    return thread / kSpan * S::kRankStride + thread % S::kRankStride;
  }
  static SJ_DEVICE typename S::Index GetOutputTile(typename S::Index pass) {
    return pass * kGroupsPerBlock + GetGroupIndex();
  }

  // Whether this whole warp has no output tile, and no barrier to reach.
  static SJ_DEVICE bool IsWarpIdle(typename S::Index pass) {
    if constexpr (kWarpCount > 1 || S::kSegmentCount > 1 || S::kOutputTileCount % kGroupsPerBlock == 0) return false;
    return pass * kGroupsPerBlock + GetGroupIndex(GetThreadIndex() / 32 * 32) >= S::kOutputTileCount;
  }

  // Returns `state` of this group's thread at `rank_in_warp` in this warp.
  static SJ_DEVICE State ReadFromRank(const State& state, int rank_in_warp) {
    const int lane = GetThreadIndex() % 32 + (rank_in_warp - static_cast<int>(GetRankInWarp())) * S::kRankStride;
    return ShuffleState<ShuffleFrom>(state, lane);
  }

  // Returns the combination of all the group's states in rank 0, and a partial one in the other threads.
  static SJ_DEVICE State ReduceGroup(State state) {
    state = ReduceWarp<kRanksPerWarp>(state);
    if constexpr (kWarpCount > 1) {
      if (GetRankInWarp() == 0) StoreShared(GetWarpRank(), state);
      Barrier();
      if (GetThreadRank() == 0) state = ReduceShared<0, kWarpCount>();
      Barrier();
    }
    return state;
  }

  // Returns the combination of the states of S::kClusterSize groups, one in each block of the cluster, with the same
  // bits in every thread. Ranks must be consecutive threads. The exchange area may be reused only after a barrier.
  static SJ_DEVICE State AllReduce(State state) {
    state = ReduceWarp<kRanksPerWarp>(state);
    if constexpr (kWarpCount > 1) {
      if (GetRankInWarp() == 0) StoreShared(GetWarpRank(), state);
      Barrier();
      state = ReduceWarp<kWarpCount>(LoadShared(GetRankInWarp() % kWarpCount));
    }
    // Combine may treat its operands differently, as a maximum of +0 and -0 does.
    if constexpr (kRanksPerWarp > 1) state = ReadFromRank(state, 0);
    if constexpr (S::kClusterSize > 1) {
      if (GetThreadRank() < S::kClusterSize) {
        SJ_UNROLL
        for (int word = 0; word < State::kWords; ++word) {
          const u32 index = GetExchangeIndex(kWarpCount + GetBlockIndex() % S::kClusterSize, word);
          WriteToBlock(SharedMemory() + S::kExchangeOffset + 4 * index, GetThreadRank(), state.words[word]);
        }
      }
      ArriveAtCluster();
      WaitForCluster();
      state = ReduceShared<kWarpCount, S::kClusterSize>();
    }
    return state;
  }

  // The two scans call `prepend` with totals of lower ranks, nearest first, and return the total of all ranks.

  // Sklansky's scan within a warp: the upper half of each block of ranks takes the finished total of the lower half.
  // `prepend` must update `total`, this thread's inclusive prefix.
  template <class Prepend>
  static SJ_DEVICE State ScanWarp(const State& total, Prepend prepend) {
    const int rank = GetRankInWarp();
    SJ_UNROLL
    for (int half = 1; half < kRanksPerWarp; half *= 2) {
      const State lower = ReadFromRank(total, (rank & -(2 * half)) + half - 1);
      if ((rank & half) != 0) prepend(lower);
    }
    return kRanksPerWarp > 1 ? ReadFromRank(total, kRanksPerWarp - 1) : total;
  }

  template <class Prepend>
  static SJ_DEVICE State ScanAcrossWarps(const State& warp_total, Prepend prepend) {
    if constexpr (kWarpCount == 1) return warp_total;
    if (GetRankInWarp() == 0) StoreShared(GetWarpRank(), warp_total);
    Barrier();
    State total = LoadShared(0);
    State lower = total;
    SJ_UNROLL
    for (int warp = 1; warp < kWarpCount; ++warp) {
      if (warp == GetWarpRank()) lower = total;
      total = S::Combine(total, LoadShared(warp));
    }
    Barrier();
    if (GetWarpRank() > 0) prepend(lower);
    return total;
  }

  // The exchange area is an array of entries, with a state for each group. Neighbouring groups use neighbouring banks.
  static SJ_DEVICE u32 GetExchangeIndex(u32 entry, int word) {
    return (entry * State::kWords + word) * kGroupsPerBlock + GetGroupIndex();
  }

  static SJ_DEVICE void StoreShared(u32 entry, const State& state) {
    SJ_UNROLL
    for (int word = 0; word < State::kWords; ++word)
      Scratch<u32>(S::kExchangeOffset).Store(GetExchangeIndex(entry, word), state.words[word]);
  }

  static SJ_DEVICE State LoadShared(u32 entry) {
    State state;
    SJ_UNROLL
    for (int word = 0; word < State::kWords; ++word) {
      state.words[word] = Scratch<u32>(S::kExchangeOffset).template Load<1>(GetExchangeIndex(entry, word))[0];
    }
    return state;
  }

 private:
  template <u32 (*kShuffle)(u32, int)>
  static SJ_DEVICE State ShuffleState(State state, int lane) {
    SJ_UNROLL
    for (int word = 0; word < State::kWords; ++word) state.words[word] = kShuffle(state.words[word], lane);
    return state;
  }

  template <int kRankCount>
  static SJ_DEVICE State ReduceWarp(State state) {
    SJ_UNROLL
    for (int distance = 1; distance < kRankCount; distance *= 2) {
      state = S::Combine(state, ShuffleState<ShuffleXor>(state, distance * S::kRankStride));
    }
    return state;
  }

  template <int kFirst, int kCount>
  static SJ_DEVICE State ReduceShared() {
    if constexpr (kCount == 1) {
      return LoadShared(kFirst);
    } else {
      return S::Combine(ReduceShared<kFirst, kCount / 2>(), ReduceShared<kFirst + kCount / 2, kCount / 2>());
    }
  }
};

}  // namespace sj
