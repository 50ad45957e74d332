#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "tests/cuda_sim/counters.h"

namespace cuda_sim {

inline constexpr unsigned kWarpSize = 32;

// Regroups the accesses of a warp's lanes, which run one after another, into warp instructions. The Nth access of each
// lane at one call site belongs to the same instruction.
class WarpTrace {
 public:
  enum class Kind : std::uint8_t { kGlobalRead, kGlobalWrite, kShared };

  void RecordAccess(std::uint64_t call_site, Kind kind, unsigned lane, std::uint64_t address, int size);
  // Adds the recorded instructions to `counters`, and forgets them. Call it when the lanes have converged.
  void Flush(Counters& counters);

 private:
  struct CallSite {
    int size = 0;
    std::array<std::vector<std::uint64_t>, kWarpSize> addresses_by_lane;
  };

  std::map<std::pair<std::uint64_t, Kind>, CallSite> call_sites_;
};

}  // namespace cuda_sim
