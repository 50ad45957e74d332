#pragma once

#include "memory.cuh"

namespace sj {

// A window that slides down a strip of S::kStripLength rows in one thread's registers, so that each row is loaded once
// for the S::kTapCount outputs that contain it.
//
// The rows are taken in blocks of S::kTapCount. Each window is then a suffix of one block and a prefix of the next (van
// Herk, Gil and Werman): three combines at any size, and no subtraction.
//
//   State S::ReduceRow(tile, output_tile, row)           Reduces the window's taps along all other axes.
//   State S::Initialize(tile, output_tile), S::Combine(a, b)
//   void S::StoreResults(tile, output_tile, row, state)  Past the last row it stores nothing.
struct Slide {
  template <class S, class Tile>
  static SJ_DEVICE void RunPass(const Tile& tile, typename S::Index pass) {
    using State = typename S::State;
    constexpr int kTaps = S::kTapCount;
    const typename S::Index output_tile = pass * S::kThreads + GetThreadIndex();
    if (output_tile >= S::kOutputTileCount) return;

    State rows[kTaps];
    SJ_UNROLL
    for (int i = 0; i < kTaps; ++i) rows[i] = S::Initialize(tile, output_tile);
    // Each iteration stores the windows that start in the block in `rows`, and replaces it by the next block. The first
    // only loads: as a prologue it would double the code.
    SJ_ROLLED
    for (int first = -kTaps; first < S::kStripLength; first += kTaps) {
      SJ_UNROLL
      for (int i = kTaps - 2; i >= 0; --i) rows[i] = S::Combine(rows[i], rows[i + 1]);
      State prefix;
      SJ_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        // Loads are not hoisted past a branch that the compiler must keep. With none, it loads every row and spills.
        if (first + i >= (i % S::kRowsInFlight == 0 ? HideConstant(S::kStripLength) : S::kStripLength)) return;
        const State window = i == 0 ? rows[0] : S::Combine(rows[i], prefix);
        rows[i] = S::ReduceRow(tile, output_tile, first + kTaps + i);
        prefix = i == 0 ? rows[0] : S::Combine(prefix, rows[i]);
        if (first >= 0) S::StoreResults(tile, output_tile, first + i, window);
      }
    }
  }
};

}  // namespace sj
