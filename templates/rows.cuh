#pragma once

#include "cascade.cuh"
#include "grid.cuh"
#include "thread_group.cuh"

// Row kernels: softmax, the norms, and any other chain of reductions and maps over the same rows.
//
// One group of threads, which may span a cluster, runs all the stages of a row. Each thread takes the same vectors of
// the row in every stage, so it can keep them: in registers, or in its own part of shared memory. Each value that the
// stages compute for a whole row is a register in every thread of the group.
//
// The functions of a stage are those of reduce.cuh. Their `output_tile` counts rows and their `reduction_tile` the
// vectors of a row, and they also receive those vectors. The struct K describes the kernel:
//
//   struct K::Vectors
//       One Pack for each load that varies along the row.
//   Vectors K::FetchVectors(tile, output_tile, reduction_tile, source)
//       Calls `source.Fetch` for each of them.
namespace sj {

// Takes the place of a scratch buffer that has one element for each row.
template <class T>
struct RowValue {
  template <int kLanes, class Offset>
  SJ_DEVICE Pack<T, 1> Load(Offset, bool = true) const {
    return pack;
  }
  template <class Offset>
  SJ_DEVICE void Store(Offset, T value) const {
    pack = {};
    pack.SetLane(0, value);
  }

  mutable Pack<T, 1> pack;
};

enum class RowStorage { kRegisters, kSharedMemory, kGlobalMemory };

// The vectors that one thread takes of one row. Its vector `index` is the row's vector index * threads + rank.
template <class K, class Tile>
struct Row {
  using Index = typename K::Index;
  using Vectors = typename K::Vectors;
  static constexpr int kThreadCount = K::kGroupSize * K::kClusterSize;

  SJ_DEVICE Row(const Tile& tile, Index output_tile) : tile(tile), output_tile(output_tile) {
    if constexpr (K::kStorage == RowStorage::kRegisters) {
      SJ_UNROLL
      for (int i = 0; i < K::kVectorCount; ++i) registers[i] = Fetch(i, GlobalSource());
    } else if constexpr (K::kStorage == RowStorage::kSharedMemory) {
      SJ_ROLLED
      for (int i = 0; i < K::kVectorCount; ++i) Fetch(i, SharedCopier{i});
      WaitForCopies();
    }
  }

  static SJ_DEVICE u32 GetRank() {
    return GetBlockIndex() % K::kClusterSize * K::kGroupSize + GetThreadIndex() % K::kGroupSize;
  }
  static SJ_DEVICE Index GetReductionTile(Index index) { return index * kThreadCount + GetRank(); }

  // Calls visit(index, reduction_tile, vectors) for each of this thread's vectors in stage S, and end_round(round)
  // after each round. All the loads of a round come before its stores, so that they are in flight together.
  template <class S, class Visit, class EndRound>
  SJ_DEVICE void ForEachVector(Visit visit, EndRound end_round) const {
    SJ_ROLLED
    for (Index round = 0; round < S::kRoundCount; ++round) {
      const Index first = S::kRoundCount > 1 ? round * S::kUnroll : 0;
      Vectors vectors[S::kUnroll];
      if constexpr (S::kUsesVectors) {
        SJ_UNROLL
        for (int i = 0; i < S::kUnroll; ++i) vectors[i] = GetVectors(first + i);
      }
      SJ_UNROLL
      for (int i = 0; i < S::kUnroll; ++i) visit(first + i, GetReductionTile(first + i), vectors[i]);
      end_round(round);
    }
  }

  const Tile& tile;
  Index output_tile;

 private:
  // A source fetches one pack. kByteOffset is the size of the packs before it in Vectors. If `size`, the buffer's, is
  // not 0, the pack may extend past the buffer's end.
  struct GlobalSource {
    template <int kLanes, int kByteOffset, class T, class Offset>
    SJ_DEVICE Pack<T, kLanes> Fetch(const Buffer<T>& buffer, Offset offset, Offset size) const {
      return size == 0 ? buffer.template Load<kLanes>(offset) : buffer.template LoadClipped<kLanes>(offset, size);
    }
  };

  // Each pack is an array over the block's threads, so that a warp's accesses have no bank conflict.
  template <class T, int kLanes, int kByteOffset>
  static SJ_DEVICE Buffer<T> GetSharedSlot(int index) {
    return Scratch<T>((index * K::kVectorBytes + kByteOffset) * K::kThreads +
                      GetThreadIndex() * Pack<T, kLanes>::kBytes);
  }

  struct SharedSource {
    template <int kLanes, int kByteOffset, class T, class Offset>
    SJ_DEVICE Pack<T, kLanes> Fetch(const Buffer<T>&, Offset, Offset) const {
      return GetSharedSlot<T, kLanes, kByteOffset>(index).template Load<kLanes>(0);
    }
    int index;
  };

  struct SharedCopier {
    template <int kLanes, int kByteOffset, class T, class Offset>
    SJ_DEVICE Pack<T, kLanes> Fetch(const Buffer<T>& buffer, Offset offset, Offset size) const {
      const Buffer<T> slot = GetSharedSlot<T, kLanes, kByteOffset>(index);
      if (Pack<T, kLanes>::kBytes == 16 && buffer.IsAligned() && (size == 0 || offset <= size - kLanes)) {
        CopyAsync(const_cast<T*>(slot.data), buffer.data + offset);
      } else {
        slot.StorePack(0, GlobalSource().template Fetch<kLanes, kByteOffset>(buffer, offset, size));
      }
      return {};
    }
    int index;
  };

  template <class Source>
  SJ_DEVICE Vectors Fetch(Index index, Source source) const {
    return K::FetchVectors(tile, output_tile, GetReductionTile(index), source);
  }

  SJ_DEVICE Vectors GetVectors(Index index) const {
    if constexpr (K::kStorage == RowStorage::kRegisters) return registers[index];
    if constexpr (K::kStorage == RowStorage::kSharedMemory) return Fetch(index, SharedSource{static_cast<int>(index)});
    return Fetch(index, GlobalSource());
  }

  Vectors registers[K::kStorage == RowStorage::kRegisters ? K::kVectorCount : 1];
};

// The skeletons of a row kernel's stages. An object of S lives as long as the tile.

// A map that stores every element of the row, or only one value for the whole row.
//
//   void S::StoreResults(tile, output_tile, reduction_tile, vectors)
struct RowMap {
  template <class S, class Row>
  SJ_DEVICE void Run(const Row& row) {
    using Index = typename Row::Index;
    row.template ForEachVector<S>(
        [&](Index, Index reduction_tile, const typename Row::Vectors& vectors)
            SJ_INLINE_LAMBDA { S::StoreResults(row.tile, row.output_tile, reduction_tile, vectors); },
        [](Index) SJ_INLINE_LAMBDA {});
  }
  template <class S, class Row, class Tile>
  SJ_DEVICE void FinishTile(const Tile&, typename Row::Index) {}
};

// A reduction of the row. Every thread computes its results, and rank 0 stores those that outlive the kernel.
struct RowReduce : RowMap {
  template <class S, class Row>
  SJ_DEVICE void Run(const Row& row) {
    using Index = typename Row::Index;
    CascadeAccumulator<S> accumulator(S::Initialize(row.tile, row.output_tile));
    row.template ForEachVector<S>(
        [&](Index, Index reduction_tile, const typename Row::Vectors& vectors) SJ_INLINE_LAMBDA {
          accumulator.levels[0] =
              S::Accumulate(row.tile, row.output_tile, reduction_tile, accumulator.levels[0], vectors);
        },
        [&](Index round) SJ_INLINE_LAMBDA { accumulator.EndRound(round); });
    S::StoreResults(row.tile, row.output_tile, Row::GetRank(), ThreadGroup<S>::AllReduce(accumulator.GetTotal()));
  }
};

// A reduction down the columns of the tile's rows, as for the gradient of a scale. Each thread keeps the accumulators
// of its own columns in registers.
template <int kWords, int kVectorCount>
struct RowColumns {
  template <class S, class Row>
  SJ_DEVICE void Run(const Row& row) {
    using Index = typename Row::Index;
    const bool is_first_row = row.output_tile % S::kRowsPerTile == 0;
    row.template ForEachVector<S>(
        [&](Index i, Index reduction_tile, const typename Row::Vectors& vectors) SJ_INLINE_LAMBDA {
          if (is_first_row) states[i] = S::Initialize(row.tile, row.output_tile);
          states[i] = S::Accumulate(row.tile, row.output_tile, reduction_tile, states[i], vectors);
        },
        [](Index) SJ_INLINE_LAMBDA {});
  }

  template <class S, class Row, class Tile>
  SJ_DEVICE void FinishTile(const Tile& tile, typename Row::Index first_row) {
    SJ_UNROLL
    for (int i = 0; i < kVectorCount; ++i) S::StoreResults(tile, first_row, Row::GetReductionTile(i), states[i]);
  }

  Registers<kWords> states[kVectorCount] = {};
};

template <class K, u64 kClusterCount, class Tile, class... Stages>
SJ_DEVICE void RunRows(const Tile& tile, Stages... stages) {
  using Index = typename K::Index;
  constexpr bool kReusesExchange = K::kRowsPerTile > 1 || kClusterCount < K::kPassCount;
  const auto run_pass = [&](Index pass) SJ_INLINE_LAMBDA {
    const Index first_row = (pass * (K::kThreads / K::kGroupSize) + GetThreadIndex() / K::kGroupSize) * K::kRowsPerTile;
    SJ_ROLLED
    for (int i = 0; i < K::kRowsPerTile; ++i) {
      // A block's shared memory may be written only once it runs, and has read the previous row's aggregates.
      if constexpr (K::kClusterSize > 1) ArriveAtCluster();
      const Row<K, Tile> row(tile, first_row + i);
      if constexpr (K::kClusterSize > 1) {
        WaitForCluster();
      } else if constexpr (kReusesExchange && K::kGroupSize > 32) {
        Barrier();
      }
      (stages.template Run<Stages>(row), ...);
    }
    (stages.template FinishTile<Stages, Row<K, Tile>>(tile, first_row), ...);
  };
  ForEachWorkItem<kClusterCount, K::kPassCount>(GetBlockIndex() / K::kClusterSize, run_pass);
}

}  // namespace sj
