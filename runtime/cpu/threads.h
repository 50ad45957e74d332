#pragma once

#include <cstdint>

namespace shapejit {

// A limit on the number of the process's worker threads that one run uses.
class Threads {
 public:
  // A `count` of 0 means all cores.
  explicit Threads(int count);

  int count() const { return count_; }

  // Partitions [0, size) into at most `range_count` ranges, and calls `function` for each in parallel. The calling
  // thread takes part.
  using RangeFunction = void (*)(const void* context, std::int64_t first, std::int64_t end);
  void ParallelFor(std::int64_t size, int range_count, RangeFunction function, const void* context) const;

 private:
  int count_;
};

}  // namespace shapejit
