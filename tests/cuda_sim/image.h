#pragma once

#include <array>
#include <cstdint>

namespace cuda_sim {

// A simulated arch is the digits of a real one, followed by five digits of a hash of the simulator's source. The arch
// is part of every cache key, so the cache never mixes up simulated binaries with real ones or an earlier simulator's.
constexpr int GetSimulatedArch(int real_arch) { return (real_arch * 100'000) + CUDA_SIM_HASH; }

inline constexpr int kArch = GetSimulatedArch(90);  // The default.
inline constexpr int kSm80Arch = GetSimulatedArch(80);

// A simulated cubin is this header, and then a shared object of `size` bytes for the host.
struct ImageHeader {
  std::array<char, 16> magic{"simulated cubin"};
  std::uint64_t size = 0;
  std::int64_t arch = 0;
};

}  // namespace cuda_sim
