#pragma once

#include "prelude.cuh"

// How blocks take their work. If the grid has fewer blocks than there are work items, they loop.
namespace sj {

template <u64 kGridSize, u64 kItemCount, class Visit>
SJ_DEVICE void ForEachWorkItem(u32 first, Visit visit) {
  if constexpr (kGridSize >= kItemCount) {
    visit(first);
  } else {
    SJ_ROLLED
    for (u64 index = first; index < kItemCount; index += kGridSize) visit(index);
  }
}

// A kernel of one stage: the blocks share its passes and segments.
template <u64 kGridSize, u64 kItemCount, class S, class Tile>
SJ_DEVICE void SpreadStage(const Tile& tile) {
  ForEachWorkItem<kGridSize, kItemCount>(GetBlockIndex(),
                                         [&](u64 index) SJ_INLINE_LAMBDA { S::template RunPass<S>(tile, index); });
}

template <class S, class... Later, class Tile>
SJ_DEVICE void RunStages(const Tile& tile) {
  SJ_ROLLED
  for (typename S::Index pass = 0; pass < S::kPassCount; ++pass) S::template RunPass<S>(tile, pass);
  if constexpr (sizeof...(Later) > 0) {
    Barrier();
    RunStages<Later...>(tile);
  }
}

// A kernel of tiles: a block runs all the stages of one, and they pass values on in shared memory.
template <u64 kGridSize, u64 kTileCount, class... Stages, class Tile>
SJ_DEVICE void RunTiles(Tile tile) {
  ForEachWorkItem<kGridSize, kTileCount>(GetBlockIndex(), [&](u64 index) SJ_INLINE_LAMBDA {
    tile.index = index;
    RunStages<Stages...>(tile);
    if constexpr (kGridSize < kTileCount) Barrier();
  });
}

}  // namespace sj
