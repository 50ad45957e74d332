#pragma once

#include "memory.cuh"

namespace sj {

// One thread's running reduction over kRoundCount rounds of kUnroll terms. If S::kCascades, no accumulator takes much
// more than kTermsPerLevel terms before it is combined into the level above, so rounding errors grow with the logarithm
// of the length, as in pairwise summation.
template <class S, u64 kRoundCount = S::kRoundCount, int kUnroll = S::kUnroll>
struct CascadeAccumulator {
  using State = typename S::State;

  static constexpr u64 kTermsPerLevel = 16;
  static constexpr u64 kFirstPeriod = (kTermsPerLevel + kUnroll - 1) / kUnroll;  // In rounds.
  static SJ_DEVICE constexpr int CountLevels(u64 period) {
    return S::kCascades && 2 * period < kRoundCount ? 1 + CountLevels(period * kTermsPerLevel) : 1;
  }
  static constexpr int kLevelCount = CountLevels(kFirstPeriod);

  SJ_DEVICE explicit CascadeAccumulator(const State& first) : initial(first) {
    SJ_UNROLL
    for (int i = 0; i < kLevelCount; ++i) levels[i] = initial;
  }

  SJ_DEVICE void EndRound(typename S::Index round) {
    if constexpr (kLevelCount > 1) {
      typename S::Index period = kFirstPeriod;
      SJ_UNROLL
      for (int i = 1; i < kLevelCount; ++i, period *= kTermsPerLevel) {
        if ((round + 1) % period != 0) continue;
        levels[i] = S::Combine(levels[i], levels[i - 1]);
        levels[i - 1] = initial;
      }
    }
  }

  SJ_DEVICE State GetTotal() const {
    State total = levels[0];
    if constexpr (kLevelCount > 1) {
      SJ_UNROLL
      for (int i = 1; i < kLevelCount; ++i) total = S::Combine(levels[i], total);
    }
    return total;
  }

  State initial;
  State levels[kLevelCount];
};

}  // namespace sj
