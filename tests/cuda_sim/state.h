#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/cuda_sim/extra_api.h"
#include "tests/cuda_sim/fault.h"
#include "tests/cuda_sim/memory.h"
#include "tests/cuda_sim/streams.h"

// The state and the rules that the simulated driver's entry points share.
namespace cuda_sim {

using namespace shapejit::cuda;  // NOLINT(google-build-using-namespace): the list of functions is in its terms.

// Declared from the product's list, so that a definition that differs does not compile.
extern "C" {
#define SIM_DECLARE(name, ...) [[gnu::visibility("default")]] Result name(__VA_ARGS__);
SHAPEJIT_CUDA_FUNCTIONS(SIM_DECLARE)
SHAPEJIT_CUDA_TEST_FUNCTIONS(SIM_DECLARE)
#undef SIM_DECLARE
}

struct SimulatedDevice {
  Context* primary = nullptr;  // Null while it is inactive. Unlike a real one, it gets a new handle after a reset.
  int retain_count = 0;
};

// A wait by a thread other than the main one. See WaitImplicitly.
struct PendingWait {
  std::vector<std::pair<Stream*, std::uint64_t>> queued_counts;
  std::vector<Task> later_actions;
};

struct DriverState {
  std::mutex mutex;
  pid_t process = 0;
  std::vector<SimulatedDevice> devices;
  std::deque<Context> contexts;  // In the order of their ids, which start at 1.
  std::map<std::uint64_t, PendingWait> pending_waits;
  Memory memory;
};

DriverState& GetState();

// Runs the body of an entry point under the driver's lock, and converts its Fault to a result.
Result Call(const std::function<void()>& body, bool needs_init = true);
const char* GetLastMessage();

// Runs a host function or a user object's destructor on another thread, on which driver calls fail, and waits for it.
void RunCallback(HostFunction function, void* argument);

SimulatedDevice& GetDevice(int device);
Context& CreateContext(int device, Context* parent = nullptr);
// These throw for a destroyed context.
Context& CheckContext(Handle context);
Context& GetCurrentContext();
// Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD name streams of the current context.
Stream& FindStream(Handle stream);
// Includes the streams of its green contexts.
std::vector<Stream*> ListStreams(const Context& context);

// Each thread's own.
struct ThreadState {
  std::array<Context*, 16> context_stack{};
  std::size_t context_depth = 0;
  int capture_mode = kCaptureModeGlobal;
  std::uint64_t last_wait_id = 0;
};
ThreadState& GetThreadState();

// Applies the rule of cuThreadExchangeStreamCaptureMode to the "potentially unsafe" call `name`: if a capture prohibits
// it on this thread, invalidates that capture and throws.
void CheckUnsafeCall(const char* name);

// The implicit synchronization of cuMemFree. The main thread runs the queued work. A background thread must not, or
// tests would see work complete at random times. It returns at once, and RunAfterWait postpones its later actions.
void WaitImplicitly(const Context& context);
void RunAfterWait(Task action);
// Runs the postponed actions of each wait whose work has run.
void CompleteWaits();

}  // namespace cuda_sim
