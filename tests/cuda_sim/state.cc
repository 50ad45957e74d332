#include "tests/cuda_sim/state.h"

#include <fmt/format.h>  // Defines vformat_to: Clang spells its name differently from a libfmt that GCC built.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

namespace cuda_sim {
namespace {

// All trivially destructible, because the program's static objects call the driver during exit.
constinit thread_local ThreadState thread_state;
constinit thread_local std::array<char, 256> last_message{};
constinit thread_local bool is_callback_thread = false;

}  // namespace

DriverState& GetState() {
  static DriverState* const kState = [] {
    const auto unlock = [] { GetState().mutex.unlock(); };
    pthread_atfork([] { GetState().mutex.lock(); }, unlock, unlock);
    return new DriverState;
  }();
  return *kState;
}

ThreadState& GetThreadState() { return thread_state; }

Result Call(const std::function<void()>& body, bool needs_init) {
  if (is_callback_thread) return kNotPermitted;
  const std::lock_guard lock(GetState().mutex);
  try {
    if (needs_init && GetState().process != getpid())
      Fail(kNotInitialized, "this process has not initialised the driver");
    body();
    CompleteWaits();
    return 0;
  } catch (const Fault& fault) {
    *fmt::format_to_n(last_message.data(), last_message.size() - 1, "{}", fault.what()).out = 0;
    return fault.code;
  }
}

const char* GetLastMessage() { return last_message.data(); }

void RunCallback(HostFunction function, void* argument) {
  std::thread([=] {
    is_callback_thread = true;
    function(argument);
  }).join();
}

SimulatedDevice& GetDevice(int device) {
  if (device < 0 || device >= std::ssize(GetState().devices)) Fail(kInvalidDevice, "there is no device {}", device);
  return GetState().devices[device];
}

Context& CreateContext(int device, Context* parent) {
  GetDevice(device);
  Context& context = GetState().contexts.emplace_back();
  context.device = device;
  context.id = GetState().contexts.size();
  context.parent = parent;
  for (int i = 0; i < 2; ++i) context.streams.emplace_back().context = &context;
  return context;
}

Context& CheckContext(Handle handle) {
  if (handle == nullptr) Fail(kInvalidContext, "no context is current on this thread");
  Context& context = *static_cast<Context*>(handle);
  if (context.GetRoot().is_destroyed) Fail(kContextIsDestroyed, "context {} has been destroyed or reset", context.id);
  return context;
}

Context& GetCurrentContext() {
  return CheckContext(thread_state.context_depth > 0 ? thread_state.context_stack[thread_state.context_depth - 1]
                                                     : nullptr);
}

Stream& FindStream(Handle handle) {
  if (const auto number = reinterpret_cast<std::uintptr_t>(handle); number <= kStreamPerThread)
    return GetCurrentContext().streams[number / kStreamPerThread];
  Stream& stream = *static_cast<Stream*>(handle);
  CheckContext(stream.context);
  return stream;
}

std::vector<Stream*> ListStreams(const Context& context) {
  std::vector<Stream*> streams;
  for (Context& other : GetState().contexts) {
    if (&other != &context && other.parent != &context) continue;
    for (Stream& stream : other.streams) streams.push_back(&stream);
  }
  return streams;
}

void CheckUnsafeCall(const char* name) {
  if (thread_state.capture_mode == kCaptureModeRelaxed) return;
  for (Context& context : GetState().contexts) {
    for (const Stream& stream : context.streams) {
      Capture* capture = stream.capture.get();
      if (capture == nullptr || capture->mode == kCaptureModeRelaxed) continue;
      const bool is_global = capture->mode == kCaptureModeGlobal && thread_state.capture_mode == kCaptureModeGlobal;
      if (!is_global && capture->thread_id != std::this_thread::get_id()) continue;
      capture->is_invalidated = true;
      Fail(kCaptureUnsupported, "{} is not permitted while a stream is being captured", name);
    }
  }
}

void WaitImplicitly(const Context& context) {
  if (gettid() == getpid()) return FinishStreams(ListStreams(context));
  static constinit std::uint64_t wait_count = 0;
  auto& waits = GetState().pending_waits;
  const auto previous = waits.find(std::exchange(thread_state.last_wait_id, ++wait_count));
  PendingWait& wait = waits[wait_count];
  if (previous != waits.end()) wait.queued_counts = previous->second.queued_counts;
  for (Stream* stream : ListStreams(context)) wait.queued_counts.emplace_back(stream, stream->GetQueuedCount());
}

void CompleteWaits() {
  auto& waits = GetState().pending_waits;
  const auto has_run = [](const auto& entry) { return entry.first->started_count >= entry.second; };
  for (auto next = waits.begin(); next != waits.end();) {
    const auto wait = next++;
    if (!std::ranges::all_of(wait->second.queued_counts, has_run)) continue;
    const auto completed = waits.extract(wait);
    for (const Task& action : completed.mapped().later_actions) action();
  }
}

void RunAfterWait(Task action) {
  const auto wait = GetState().pending_waits.find(thread_state.last_wait_id);
  if (wait == GetState().pending_waits.end()) return action();
  wait->second.later_actions.push_back(std::move(action));
}

}  // namespace cuda_sim
