#include "runtime/cuda/capture.h"

#include <tuple>
#include <utility>

#include "runtime/cuda/driver.h"
#include "support/error.h"

namespace shapejit::cuda {

// The exchange fails only if the driver is unusable, which the next call reports.
RelaxedCaptureMode::RelaxedCaptureMode() { GetDriver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

RelaxedCaptureMode::~RelaxedCaptureMode() { GetDriver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

Handle GetCapturingGraph(Handle stream) {
  int status = kCaptureStatusNone;
  Handle graph = nullptr;
  Check(GetDriver().cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
        "use the stream");
  if (status == kCaptureStatusNone) return nullptr;
  if (status == kCaptureStatusActive) return graph;
  ThrowError("an earlier error invalidated the capture of stream {}; end the capture before using the stream", stream);
}

void RetainInGraph(Handle graph, std::shared_ptr<const void> resource) {
  using Reference = std::shared_ptr<const void>;
  auto reference = std::make_unique<Reference>(std::move(resource));
  const HostFunction drop_reference = [](void* pointer) { delete static_cast<Reference*>(pointer); };
  Handle object = nullptr;
  Check(GetDriver().cuUserObjectCreate(&object, reference.get(), drop_reference, 1, kUserObjectNoDestructorSync),
        "create a user object for a graph");
  std::ignore = reference.release();
  const Result result = GetDriver().cuGraphRetainUserObject(graph, object, 1, 0);
  GetDriver().cuUserObjectRelease(object, 1);
  Check(result, "attach a user object to a graph");
}

}  // namespace shapejit::cuda
