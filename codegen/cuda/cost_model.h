#pragma once

#include <cstdint>
#include <vector>

#include "codegen/cuda/mapping.h"
#include "codegen/cuda/vector_access.h"

namespace shapejit::codegen::cuda {

// Ranks the mappings of one stage by following its first warp: the instructions that it issues, the cache lines and
// banks that each of them touches, and the sectors that it moves. The unit is about one cycle of a multiprocessor.
class CostModel {
 public:
  CostModel(const Kernel& kernel, const Stage& stage, const Architecture& architecture);

  double EstimateCost(const Mapping& mapping);
  // The registers that the loads of one thread tile fill: of one reduction tile, if the stage takes reduction tiles.
  std::int64_t CountLoadedWords(const Mapping& mapping);

 private:
  struct Traffic {
    const Access* access;
    bool is_store;
    bool per_reduction_tile;
    std::vector<VectorAccess> vectors;  // For the thread tile in vectorized_shape_.
  };
  // The arithmetic that depends on one set of axes. It is done once for each position of a thread tile along them.
  struct Arithmetic {
    std::vector<bool> axes;
    double cost = 0;
  };

  void FindVectors(const Mapping& mapping);
  std::vector<Dims> GetFirstWarpOrigins(const Mapping& mapping) const;
  double EstimateAccessCost(const Traffic& traffic, const std::vector<Dims>& warp) const;
  double EstimatePenalty(const Mapping& mapping, double warps);

  const Kernel& kernel_;
  const Stage& stage_;
  double threads_to_fill_;
  std::vector<Traffic> traffic_;
  std::vector<Arithmetic> arithmetic_;
  Dims vectorized_shape_{0};
  bool is_vectorized_with_shift_ = false;
};

}  // namespace shapejit::codegen::cuda
