#include "tests/cuda_sim/streams.h"

#include <utility>

#include "tests/cuda_sim/fault.h"

namespace cuda_sim {

void Stream::RunUntil(std::uint64_t count) {
  while (started_count < count && !tasks.empty()) {
    const Task task = std::move(tasks.front());
    tasks.pop_front();
    ++started_count;
    task();
  }
}

bool Stream::IsLegacy() const { return this == &context->streams.front(); }

void Stream::Queue(Task task) {
  if (capture) {
    if (capture->is_invalidated) Fail(kCaptureInvalidated, "the capture has been invalidated");
    return capture->graph->tasks.push_back(std::move(task));
  }
  for (Stream& other : context->streams) {
    if (&other == this || !other.is_blocking || !is_blocking || (!IsLegacy() && !other.IsLegacy())) continue;
    if (other.capture) {
      other.capture->is_invalidated = true;
      Fail(kCaptureImplicit, "the legacy stream would wait for one that is being captured");
    }
    if (!other.tasks.empty()) tasks.emplace_back([&other, count = other.GetQueuedCount()] { other.RunUntil(count); });
  }
  tasks.push_back(std::move(task));
}

void Stream::Finish() {
  if (capture) {
    capture->is_invalidated = true;
    Fail(kCaptureUnsupported, "a wait for a stream that is being captured");
  }
  Queue([] {});
  RunUntil(GetQueuedCount());
}

void FinishStreams(const std::vector<Stream*>& streams) {
  for (bool has_run_task = true; std::exchange(has_run_task, false);) {
    for (Stream* stream : streams) {
      has_run_task |= !stream->tasks.empty();
      stream->RunUntil(stream->started_count + 1);
    }
  }
}

}  // namespace cuda_sim
