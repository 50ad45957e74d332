#pragma once

#include <algorithm>
#include <vector>

#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// Tracks which steps have been given a kernel, and which have all their inputs, as in list scheduling.
class ReadyList {
 public:
  explicit ReadyList(const Pipeline& pipeline)
      : is_scheduled_(pipeline.steps.size()), pending_writer_counts_(pipeline.arrays.size()), pipeline_(pipeline) {
    for (const Step& step : pipeline.steps) {
      for (const Store& store : step.stage.stores) ++pending_writer_counts_[store.access.buffer];
    }
  }

  bool IsScheduled(int step) const { return is_scheduled_[step]; }

  // Whether the step is unscheduled, and every step that stores its inputs is scheduled. An array that was added later
  // than this list counts as stored.
  bool IsReady(int step) const {
    return !is_scheduled_[step] &&
           std::ranges::all_of(pipeline_.steps[step].stage.graph.accesses(), [&](const Access& load) {
             return load.buffer >= std::ssize(pending_writer_counts_) || pending_writer_counts_[load.buffer] == 0;
           });
  }

  void SetScheduled(int step, bool is_scheduled) {
    is_scheduled_[step] = is_scheduled;
    for (const Store& store : pipeline_.steps[step].stage.stores)
      pending_writer_counts_[store.access.buffer] += is_scheduled ? -1 : 1;
  }

 private:
  std::vector<bool> is_scheduled_;          // By step.
  std::vector<int> pending_writer_counts_;  // By array: the unscheduled steps that store to it.
  const Pipeline& pipeline_;
};

}  // namespace shapejit::codegen
