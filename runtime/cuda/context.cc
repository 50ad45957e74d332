#include "runtime/cuda/context.h"

#include <map>
#include <memory>

#include "runtime/cuda/capture.h"
#include "support/error.h"

namespace shapejit::cuda {
namespace {

// Freed memory up to this size stays in the pool, so that repeated runs do not map it again.
constexpr std::uint64_t kPoolReleaseThresholdBytes = std::uint64_t{1} << 30;

void PushContext(Handle context) { Check(GetDriver().cuCtxPushCurrent_v2(context), "make its context current"); }

void PopContext() {
  Handle popped = nullptr;
  GetDriver().cuCtxPopCurrent_v2(&popped);
}

PrimaryContext CreateResources(Handle context, std::uint64_t id, int ordinal) {
  const PushedContext pushed(context);
  const RelaxedCaptureMode relaxed;
  PrimaryContext primary{.handle = context, .id = id};
  const PoolProperties properties{.device = ordinal};
  Check(GetDriver().cuMemPoolCreate(&primary.pool, &properties), "create a memory pool");
  std::uint64_t threshold = kPoolReleaseThresholdBytes;
  Check(GetDriver().cuMemPoolSetAttribute(primary.pool, kPoolReleaseThreshold, &threshold),
        "configure its memory pool");
  Check(GetDriver().cuStreamCreate(&primary.stream, kStreamNonBlocking), "create a stream");
  Check(GetDriver().cuMemAlloc_v2(&primary.fence_block, 1), "allocate 1 byte");
  return primary;
}

}  // namespace

const Device& Device::Get(int ordinal) {
  static constinit std::mutex mutex;
  // Never destroyed, because buffers and executables in other static objects point into it.
  static auto& devices = *new std::map<int, std::unique_ptr<Device>>;
  const std::lock_guard lock(mutex);
  auto found = devices.find(ordinal);
  if (found == devices.end()) found = devices.emplace(ordinal, std::unique_ptr<Device>(new Device(ordinal))).first;
  return *found->second;
}

Device::Device(int ordinal) : ordinal_(ordinal), handle_(GetDeviceHandle(ordinal)) {
  if (GetDeviceAttribute(ordinal, kDeviceHasPools) == 0) {
    ThrowError(ErrorCode::kUnavailable,
               "GPU {}, {}, has no stream-ordered memory pools; use another, or the target 'cpu'", ordinal,
               GetDeviceName(ordinal));
  }
}

// The handle from before a reset cannot be used, so each call retains the context anew. The call that first sees a
// context keeps its reference, and the others release theirs.
const PrimaryContext& Device::ActivatePrimaryContext() const {
  Handle context = nullptr;
  Check(GetDriver().cuDevicePrimaryCtxRetain(&context, handle_),
        "be used (a forked child cannot use its parent's GPU)");
  std::uint64_t id = 0;
  Check(GetDriver().cuCtxGetId(context, &id), "identify its context");
  const auto is_known = [&] { return primary_ != nullptr && primary_.load()->id == id; };
  if (!is_known()) {
    const std::lock_guard lock(creation_mutex_);
    if (!is_known()) return *(primary_ = &primary_contexts_.emplace_back(CreateResources(context, id, ordinal_)));
  }
  GetDriver().cuDevicePrimaryCtxRelease_v2(handle_);
  return *primary_;
}

bool Device::IsAlive(const PrimaryContext& primary) const {
  unsigned flags = 0;
  int is_active = 0;
  // Tested first, so that freeing an old resource does not create a context.
  if (GetDriver().cuDevicePrimaryCtxGetState(handle_, &flags, &is_active) != 0 || is_active == 0) return false;
  return &ActivatePrimaryContext() == &primary;
}

Device::Scope::Scope(const Device& device) : device_(device), primary_(device.primary_) {
  const Api& driver = GetDriver();
  // This fails if no context is current, or if the current one has been destroyed or reset.
  const bool has_context = driver.cuCtxGetId(nullptr, &context_id_) == 0;
  if (has_context && primary_ != nullptr && primary_->id == context_id_) [[likely]] {
    return;
  }
  primary_ = &device.ActivatePrimaryContext();
  int current_device = -1;
  if (has_context && driver.cuCtxGetDevice(&current_device) == 0 && current_device == device.handle_) return;
  PushContext(primary_->handle);
  has_pushed_ = true;
  context_id_ = primary_->id;
}

Device::Scope::~Scope() {
  if (has_pushed_) PopContext();
}

PushedContext::PushedContext(Handle context) { PushContext(context); }

PushedContext::~PushedContext() { PopContext(); }

}  // namespace shapejit::cuda
