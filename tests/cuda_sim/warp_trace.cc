#include "tests/cuda_sim/warp_trace.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>

namespace cuda_sim {
namespace {

constexpr std::uint64_t kSectorSize = 32;
constexpr unsigned kBankCount = 32;
constexpr int kBankWidth = 4;

// The address of each lane in one instruction; none for an inactive lane.
using LaneAddresses = std::span<const std::optional<std::uint64_t>>;

std::set<std::uint64_t> GetDistinctUnits(LaneAddresses addresses, std::uint64_t unit_size) {
  std::set<std::uint64_t> units;
  for (const std::optional<std::uint64_t>& address : addresses) {
    if (address) units.insert(*address / unit_size);
  }
  return units;
}

// A wavefront moves 128 bytes, so accesses of 8 bytes are served by half warp, and of 16 by quarter warp. Within such a
// phase, lanes with one address share a wavefront, and distinct addresses in one bank take one each.
std::uint64_t CountBankConflicts(LaneAddresses addresses, int size) {
  const int unit_size = std::max(size, kBankWidth);
  const unsigned lanes_per_phase = kBankCount * kBankWidth / unit_size;
  std::uint64_t conflict_count = 0;
  for (unsigned first_lane = 0; first_lane < kWarpSize; first_lane += lanes_per_phase) {
    std::array<unsigned, kBankCount> wavefront_counts{};
    for (const std::uint64_t unit : GetDistinctUnits(addresses.subspan(first_lane, lanes_per_phase), unit_size)) {
      ++wavefront_counts[unit * unit_size / kBankWidth % kBankCount];
    }
    conflict_count += std::max(std::ranges::max(wavefront_counts), 1U) - 1;
  }
  return conflict_count;
}

}  // namespace

void WarpTrace::RecordAccess(std::uint64_t call_site, Kind kind, unsigned lane, std::uint64_t address, int size) {
  CallSite& site = call_sites_[{call_site, kind}];
  site.size = size;
  site.addresses_by_lane[lane].push_back(address);
}

void WarpTrace::Flush(Counters& counters) {
  for (const auto& [key, site] : call_sites_) {
    const Kind kind = key.second;
    for (std::size_t instruction = 0;; ++instruction) {
      std::array<std::optional<std::uint64_t>, kWarpSize> addresses;
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const std::vector<std::uint64_t>& lane_addresses = site.addresses_by_lane[lane];
        if (instruction < lane_addresses.size()) addresses[lane] = lane_addresses[instruction];
      }
      const std::size_t sector_count = GetDistinctUnits(addresses, kSectorSize).size();
      if (sector_count == 0) break;
      if (kind == Kind::kGlobalRead) counters.read_sector_count += sector_count;
      if (kind == Kind::kGlobalWrite) counters.written_sector_count += sector_count;
      if (kind == Kind::kShared) counters.bank_conflict_count += CountBankConflicts(addresses, site.size);
    }
  }
  call_sites_.clear();
}

}  // namespace cuda_sim
