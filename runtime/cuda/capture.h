#pragma once

#include <memory>

#include "runtime/cuda/api.h"

// Coexistence with the capture of CUDA graphs, on this thread and on others.
namespace shapejit::cuda {

// While any thread captures in the global mode, which is PyTorch's default, an allocation, a free or a wait on any
// thread fails and invalidates the capture. This lifts that restriction for the calling thread.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode();
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode();

 private:
  int other_mode_ = kCaptureModeRelaxed;
};

// Returns the graph into which `stream` is being captured, or null. Throws if an error has invalidated the capture.
Handle GetCapturingGraph(Handle stream);

// Keeps `resource` alive until `graph`, its clones and its instantiations are destroyed and their launches are done.
// The driver drops the reference on a thread that must not call it, so the deleter must use DeferRelease.
void RetainInGraph(Handle graph, std::shared_ptr<const void> resource);

}  // namespace shapejit::cuda
