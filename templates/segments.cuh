#pragma once

#include "cascade.cuh"
#include "thread_group.cuh"

namespace sj {

// A reduction or scan with too few outputs to fill the GPU is split into S::kSegmentCount segments, one for each block.
// The blocks communicate through `workspace`, in global memory. Every order of combining is fixed by the segments'
// indices, never by which block runs first, so the bits are the same in every run.
template <class S>
struct Segments {
  using Group = ThreadGroup<S>;
  using State = typename S::State;

  // Increments `counter` once for the whole block, and returns its old value in every thread.
  static SJ_DEVICE u32 TakeTicket(u32* counter) {
    const Buffer<u32> ticket = Scratch<u32>(S::kTicketOffset);
    if (GetThreadIndex() == 0) ticket.Store(0, IncrementCounter(counter));
    Barrier();
    return ticket.Load<1>(0)[0];
  }

  // Stores rank 0's `total` of this segment. The block that finishes a pass last then replaces `total` by that of all
  // the segments, and alone returns true. No block waits for another.
  //
  // The workspace has a zeroed counter for each pass, and from S::kZeroedBytes on the totals.
  static SJ_DEVICE bool ReduceSegments(u8* workspace, u32 pass, u32 segment, const State& identity, State& total) {
    u32* const totals = reinterpret_cast<u32*>(workspace + S::kZeroedBytes);
    if (Group::GetThreadRank() == 0) {
      SJ_UNROLL
      for (int word = 0; word < State::kWords; ++word) {
        Write<4>(totals + Group::GetExchangeIndex(pass * S::kSegmentCount + segment, word), &total.words[word]);
      }
    }
    Barrier();
    if (TakeTicket(reinterpret_cast<u32*>(workspace) + pass) != S::kSegmentCount - 1) return false;

    constexpr int kUnroll = 4;  // Loads in flight.
    constexpr u32 kRoundCount = (S::kSegmentCount + kUnroll * S::kGroupSize - 1) / (kUnroll * S::kGroupSize);
    CascadeAccumulator<S, kRoundCount, kUnroll> accumulator(identity);
    SJ_ROLLED
    for (u32 round = 0; round < kRoundCount; ++round) {
      State states[kUnroll];
      SJ_UNROLL
      for (int i = 0; i < kUnroll; ++i) {
        const u32 other = (round * kUnroll + i) * S::kGroupSize + Group::GetThreadRank();
        states[i] = identity;
        if (other >= S::kSegmentCount) continue;
        SJ_UNROLL
        for (int word = 0; word < State::kWords; ++word) {
          states[i].words[word] = ReadCoherent(totals + Group::GetExchangeIndex(pass * S::kSegmentCount + other, word));
        }
      }
      SJ_UNROLL
      for (int i = 0; i < kUnroll; ++i) accumulator.levels[0] = S::Combine(accumulator.levels[0], states[i]);
      accumulator.EndRound(round);
    }
    total = Group::ReduceGroup(accumulator.GetTotal());
    return true;
  }

  // Publishes this segment's `total`, and calls `prepend` with the totals of all earlier segments, nearest first.
  //
  // The segments are the leaves of a tree whose fan-out is the ranks in a warp. At each level, a segment takes the sum
  // of the earlier siblings of its ancestor, and the last segment under a node publishes that node's total. With a
  // fan-out of 4, segment 6 takes leaves 4 and 5, then node 0, which segment 3 published. Segments are handed out in
  // order by TakeTicket, so a block waits only for blocks that have started.
  //
  // The workspace is all zeroed: 8 bytes for the tickets, then S::kTreeNodeCount mailboxes for each pass and word.
  template <class Prepend>
  static SJ_DEVICE void LookBack(u8* workspace, u32 pass, u32 segment, State total, Prepend prepend) {
    constexpr u32 kFanOut = Group::kRanksPerWarp;
    if (Group::GetWarpRank() == 0) {
      u64* const mailboxes = reinterpret_cast<u64*>(workspace) + 1;
      const u32 rank = Group::GetRankInWarp();
      u32 first_node = pass * S::kTreeNodeCount;
      u32 node_count = S::kSegmentCount;
      u32 node = segment;
      bool is_last_under_node = true;
      SJ_UNROLL
      for (int level = 0; level < S::kTreeLevelCount; ++level) {
        const u32 sibling_count = node % kFanOut;
        State sibling = total;
        SJ_UNROLL
        for (int word = 0; word < State::kWords; ++word) {
          if (is_last_under_node && rank == 0)
            PublishWord(mailboxes + Group::GetExchangeIndex(first_node + node, word), total.words[word]);
        }
        SJ_UNROLL
        for (int word = 0; word < State::kWords; ++word) {
          if (rank >= sibling_count) continue;
          sibling.words[word] =
              WaitForWord(mailboxes + Group::GetExchangeIndex(first_node + node - sibling_count + rank, word));
        }
        // In order, so that the next sibling starts from exactly this segment's last result.
        State earlier = Group::ReadFromRank(sibling, 0);
        SJ_UNROLL
        for (int i = 1; i + 1 < kFanOut; ++i) {
          const State next = Group::ReadFromRank(sibling, i);
          if (i < sibling_count) earlier = S::Combine(earlier, next);
        }
        if (rank == 0) Group::StoreShared(Group::kWarpCount + level, earlier);
        if (sibling_count > 0) total = S::Combine(earlier, total);
        is_last_under_node = is_last_under_node && sibling_count == kFanOut - 1;
        first_node += node_count;
        node_count = (node_count + kFanOut - 1) / kFanOut;
        node /= kFanOut;
      }
    }
    Barrier();
    SJ_UNROLL
    for (int level = 0; level < S::kTreeLevelCount; ++level, segment /= kFanOut) {
      if (segment % kFanOut != 0) prepend(Group::LoadShared(Group::kWarpCount + level));
    }
  }
};

}  // namespace sj
