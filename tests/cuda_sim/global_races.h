#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "tests/cuda_sim/access.h"

namespace cuda_sim {

// Finds reads of global memory that another block of the same launch wrote, with nothing to order the two.
//
// A cluster barrier orders them, and so does a counter: the write happens before an increment in the writer's block,
// and a later increment of the same counter happens before the read.
class GlobalRaceDetector {
 public:
  explicit GlobalRaceDetector(unsigned cluster_size) : cluster_size_(cluster_size) {}

  // An access is aligned to its `size`, so it lies in one page.
  void RecordWrite(std::uint64_t address, int size, const Accessor& writer);
  void CheckRead(std::uint64_t address, int size, const Accessor& reader) const;
  void RecordIncrement(std::uint64_t counter, const Accessor& accessor);

 private:
  static constexpr std::uint64_t kPageSize = 4096;

  // An index into `events_`, which is in the order of execution. 0 means none.
  using EventIndex = std::uint32_t;

  bool IsOrdered(EventIndex write, const Accessor& reader) const;

  unsigned cluster_size_;
  std::vector<Accessor> events_{1};
  bool is_last_event_write_ = false;
  // The last write of each byte, by page number.
  std::unordered_map<std::uint64_t, std::array<EventIndex, kPageSize>> writes_;
  // By block, then by the counter's address.
  std::unordered_map<std::uint32_t, std::map<std::uint64_t, std::vector<EventIndex>>> increments_;
};

}  // namespace cuda_sim
