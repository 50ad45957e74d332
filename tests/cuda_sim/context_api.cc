// The entry points for contexts.

#include "tests/cuda_sim/state.h"

namespace cuda_sim {
namespace {

// Finishes the queued work first. Unlike a real driver, this also destroys the memory of the context's pools.
void DestroyContext(Context& context) {
  FinishStreams(ListStreams(context));
  context.is_destroyed = true;
  CompleteWaits();
  GetState().memory.DestroyContextAllocations(context.id);
}

void DeactivatePrimaryContext(SimulatedDevice& device) {
  if (device.primary != nullptr) DestroyContext(*std::exchange(device.primary, nullptr));
}

Context& RetainPrimaryContext(int ordinal) {
  SimulatedDevice& device = GetDevice(ordinal);
  if (device.primary == nullptr) device.primary = &CreateContext(ordinal);
  ++device.retain_count;
  return *device.primary;
}

void PushCurrentContext(Context& context) {
  ThreadState& thread = GetThreadState();
  if (thread.context_depth == thread.context_stack.size())
    Fail(kInvalidContext, "contexts are pushed and never popped");
  thread.context_stack[thread.context_depth++] = &context;
}

Context* PeekCurrentContext() {
  const ThreadState& thread = GetThreadState();
  return thread.context_depth > 0 ? thread.context_stack[thread.context_depth - 1] : nullptr;
}

}  // namespace

extern "C" {

Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return Call([&] { *context = &RetainPrimaryContext(device); });
}

Result cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return Call([&] {
    SimulatedDevice& device = GetDevice(ordinal);
    if (device.retain_count == 0) Fail(kInvalidContext, "the primary context is not retained");
    if (--device.retain_count == 0) DeactivatePrimaryContext(device);
  });
}

Result cuDevicePrimaryCtxReset_v2(int device) {
  return Call([&] { DeactivatePrimaryContext(GetDevice(device)); });
}

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  return Call([&] {
    *flags = 0;
    *is_active = GetDevice(device).primary != nullptr ? 1 : 0;
  });
}

Result cuCtxCreate_v4(Handle* context, ContextParameters* /*parameters*/, unsigned /*flags*/, int device) {
  return Call([&] {
    *context = &CreateContext(device);
    PushCurrentContext(CheckContext(*context));
  });
}

Result cuCtxDestroy_v2(Handle context) {
  return Call([&] {
    DestroyContext(CheckContext(context));
    if (PeekCurrentContext() == context) --GetThreadState().context_depth;
  });
}

// The partition of multiprocessors is not simulated, so `resources` may be null.
Result cuGreenCtxCreate(Handle* green_context, Handle /*resources*/, int device, unsigned /*flags*/) {
  return Call([&] { *green_context = &CreateContext(device, &RetainPrimaryContext(device)); });
}

Result cuCtxFromGreenCtx(Handle* context, Handle green_context) {
  return Call([&] { *context = &CheckContext(green_context); });
}

Result cuCtxPushCurrent_v2(Handle context) {
  return Call([&] { PushCurrentContext(CheckContext(context)); });
}

Result cuCtxPopCurrent_v2(Handle* context) {
  return Call([&] {
    *context = PeekCurrentContext();
    if (*context == nullptr) Fail(kInvalidContext, "no context is current on this thread");
    --GetThreadState().context_depth;
  });
}

Result cuCtxGetCurrent(Handle* context) {
  return Call([&] { *context = PeekCurrentContext(); });
}

Result cuCtxGetId(Handle context, std::uint64_t* id) {
  return Call([&] { *id = (context != nullptr ? CheckContext(context) : GetCurrentContext()).id; });
}

Result cuCtxGetDevice(int* device) {
  return Call([&] { *device = GetCurrentContext().device; });
}

// It conflicts with a capture in every mode.
Result cuCtxSynchronize() {
  return Call([] {
    const std::vector<Stream*> streams = ListStreams(GetCurrentContext());
    for (Stream* stream : streams) {
      if (stream->capture) stream->Finish();
    }
    FinishStreams(streams);
  });
}

}  // extern "C"
}  // namespace cuda_sim
