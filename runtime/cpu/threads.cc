#include "runtime/cpu/threads.h"

#include <oneapi/tbb/info.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "support/parallel_for.h"

namespace shapejit {
namespace {

// A forked child has none of the workers, and may have copied one of their locks while it was held.
std::atomic<bool> is_forked_child = false;

int GetCoreCount() {
  static const int kCoreCount = [] {
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
    return tbb::info::default_concurrency();
  }();
  return kCoreCount;
}

}  // namespace

Threads::Threads(int count) : count_(GetCoreCount()) {
  if (count > 0) count_ = count;
}

void Threads::ParallelFor(std::int64_t size, int range_count, RangeFunction function, const void* context) const {
  if (is_forked_child.load(std::memory_order_relaxed)) return function(context, 0, size);
  // The same range goes to the same thread in every run, and so finds its data in that core's cache.
  shapejit::ParallelFor(
      range_count,
      [&](int range_index) {
        function(context, size * range_index / range_count, size * (range_index + 1) / range_count);
      },
      tbb::static_partitioner());
}

}  // namespace shapejit
