// The entry points for streams, events, captures, graphs and user objects.

#include "tests/cuda_sim/state.h"

namespace cuda_sim {
namespace {

struct Event {
  Stream* stream = nullptr;
  std::uint64_t queued_count = 0;
};

// The caller's one reference. Graphs copy it.
using UserObject = std::shared_ptr<void>;

Graph& AsGraph(Handle graph) { return *static_cast<Graph*>(graph); }

void CheckSingleReference(unsigned count) {
  if (count != 1) Fail(kInvalidValue, "a reference count of {} is not simulated", count);
}

}  // namespace

extern "C" {

Result cuStreamCreate(Handle* handle, unsigned flags) {
  return Call([&] {
    Context& context = GetCurrentContext();
    Stream& stream = context.streams.emplace_back();
    stream.context = &context;
    stream.is_blocking = flags != kStreamNonBlocking;
    *handle = &stream;
  });
}

Result cuStreamSynchronize(Handle stream) {
  return Call([&] {
    CheckUnsafeCall("cuStreamSynchronize");
    FindStream(stream).Finish();
  });
}

Result cuLaunchHostFunc(Handle stream, HostFunction function, void* argument) {
  return Call([&] { FindStream(stream).Queue([=] { RunCallback(function, argument); }); });
}

Result cuEventCreate(Handle* event, unsigned /*flags*/) {
  return Call([&] {
    GetCurrentContext();
    *event = new Event;
  });
}

Result cuEventDestroy_v2(Handle event) {
  return Call([&] { delete static_cast<Event*>(event); });
}

Result cuEventRecord(Handle event, Handle handle) {
  return Call([&] {
    Stream& stream = FindStream(handle);
    stream.Queue([] {});
    *static_cast<Event*>(event) = {&stream, stream.GetQueuedCount()};
  });
}

Result cuStreamWaitEvent(Handle stream, Handle handle, unsigned /*flags*/) {
  return Call([&] {
    const Event event = *static_cast<Event*>(handle);
    if (event.stream != nullptr) FindStream(stream).Queue([event] { event.stream->RunUntil(event.queued_count); });
  });
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return Call([&] { std::swap(*mode, GetThreadState().capture_mode); });
}

Result cuStreamBeginCapture_v2(Handle handle, int mode) {
  return Call([&] {
    Stream& stream = FindStream(handle);
    if (stream.IsLegacy() || stream.capture) Fail(kCaptureUnsupported, "this stream cannot begin a capture");
    stream.capture = std::make_unique<Capture>();
    stream.capture->mode = mode;
  });
}

Result cuStreamEndCapture(Handle stream, Handle* graph) {
  return Call([&] {
    *graph = nullptr;
    const std::unique_ptr<Capture> capture = std::move(FindStream(stream).capture);
    if (!capture) Fail(kInvalidValue, "the stream is not being captured");
    if (capture->is_invalidated) Fail(kCaptureInvalidated, "the capture has been invalidated");
    *graph = capture->graph.release();
  });
}

Result cuStreamGetCaptureInfo_v3(Handle handle, int* status, std::uint64_t* id, Handle* graph,
                                 const Handle** dependencies, const std::uint64_t** edge_data,
                                 std::size_t* dependency_count) {
  return Call([&] {
    if (id != nullptr || dependencies != nullptr || edge_data != nullptr || dependency_count != nullptr)
      Fail(kInvalidValue, "only the status and the graph of a capture are simulated");
    const Stream& stream = FindStream(handle);
    for (const Stream& other : stream.context->streams) {
      if (stream.IsLegacy() && other.is_blocking && other.capture)
        Fail(kCaptureImplicit, "the legacy stream would wait for one that is being captured");
    }
    *status = kCaptureStatusNone;
    if (stream.capture) *status = stream.capture->is_invalidated ? kCaptureStatusInvalidated : kCaptureStatusActive;
    if (*status == kCaptureStatusActive && graph != nullptr) *graph = stream.capture->graph.get();
  });
}

Result cuUserObjectCreate(Handle* object, void* pointer, HostFunction destroy, unsigned count, unsigned flags) {
  return Call([&] {
    CheckSingleReference(count);
    if (flags != kUserObjectNoDestructorSync) Fail(kInvalidValue, "the flags must be NO_DESTRUCTOR_SYNC");
    *object = new UserObject(pointer, [destroy](void* argument) { RunCallback(destroy, argument); });
  });
}

Result cuUserObjectRelease(Handle object, unsigned count) {
  return Call([&] {
    CheckSingleReference(count);
    delete static_cast<UserObject*>(object);
  });
}

Result cuGraphRetainUserObject(Handle graph, Handle object, unsigned count, unsigned flags) {
  return Call([&] {
    CheckSingleReference(count);
    if (flags != 0) Fail(kInvalidValue, "moving a reference is not simulated");
    AsGraph(graph).user_objects.push_back(*static_cast<UserObject*>(object));
  });
}

Result cuGraphClone(Handle* clone, Handle graph) {
  return Call([&] {
    if (AsGraph(graph).has_allocation_nodes) Fail(kNotSupported, "a graph with allocation nodes cannot be cloned");
    *clone = new Graph(AsGraph(graph));
  });
}

Result cuGraphDestroy(Handle graph) {
  return Call([&] { delete &AsGraph(graph); });
}

Result cuGraphInstantiateWithFlags(Handle* instance, Handle graph, std::uint64_t /*flags*/) {
  return Call([&] { *instance = new Graph(AsGraph(graph)); });
}

Result cuGraphExecDestroy(Handle instance) { return cuGraphDestroy(instance); }

Result cuGraphLaunch(Handle instance, Handle handle) {
  return Call([&] {
    Stream& stream = FindStream(handle);
    for (const Task& task : AsGraph(instance).tasks) stream.Queue(task);
    stream.Queue([user_objects = AsGraph(instance).user_objects] {});  // A launch holds them until it is done.
  });
}

}  // extern "C"
}  // namespace cuda_sim
