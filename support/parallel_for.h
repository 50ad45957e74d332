#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>
#include <oneapi/tbb/task_group.h>

namespace shapejit {

// Calls `body(index)` for every index in [0, count) on oneTBB's threads, or rethrows an exception from `body`.
//
// Every parallel loop must go through this. A plain tbb::parallel_for inherits the cancellation of the caller's task
// group, and then skips iterations without reporting an error. An isolated context inherits nothing.
template <typename Index, typename Body, typename Partitioner>
void ParallelFor(Index count, const Body& body, const Partitioner& partitioner) {
  tbb::task_group_context context(tbb::task_group_context::isolated);
  tbb::parallel_for(Index{0}, count, body, partitioner, context);
}

}  // namespace shapejit
