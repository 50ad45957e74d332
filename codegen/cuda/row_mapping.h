#pragma once

#include <vector>

#include "codegen/cuda/mapping.h"

namespace shapejit::codegen::cuda {

// Where a thread keeps its vectors of a row between stages. With kGlobalMemory each stage loads them again, mostly from
// L2.
enum class RowStorage : std::uint8_t { kRegisters, kSharedMemory, kGlobalMemory };

// How a row kernel runs; see templates/rows.cuh.
struct RowMapping {
  // At most 16 bytes of a load that varies along the row. The stages that have the same load share it.
  struct Pack {
    std::size_t stage = 0;        // The first that has the load.
    std::uint64_t access = 0;     // Its index in that stage's Graph::accesses.
    std::int64_t first_lane = 0;  // Within the thread tile.
    std::int64_t lane_count = 0;
    std::int64_t byte_offset = 0;  // The size of the packs before it.
  };

  std::vector<Mapping> stages;
  std::size_t main_stage = 0;  // The first of those that cover the whole row.
  std::vector<Pack> packs;
  std::int64_t vector_bytes = 0;  // The size of all the packs.
  RowStorage storage = RowStorage::kRegisters;
  std::int64_t shared_bytes = 0;

  // How many vectors of a row each thread stores: as many as the last round of any stage reads.
  std::int64_t GetVectorCount() const {
    std::int64_t count = 1;
    for (const Mapping& stage : stages) {
      if (!stage.row_packs.empty()) count = std::max(count, stage.GetRoundCount() * stage.unroll);
    }
    return count;
  }
};

// Chooses the smallest group whose registers hold a row, up to a cluster. A longer row goes to shared memory, and one
// that exceeds that too is streamed by the largest cluster, so that few rows compete for L2.
//
// On sm_90, a softmax of f32 rows has 32 threads for 1024 elements, a cluster of 8 blocks of 512 for 131,072, and the
// shared memory of such a cluster for 200,000.
RowMapping ChooseRowMapping(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture);

}  // namespace shapejit::codegen::cuda
