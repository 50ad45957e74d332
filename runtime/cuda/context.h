#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "runtime/cuda/driver.h"

namespace shapejit::cuda {

// A GPU's primary context, and shapejit's resources in it. A device reset destroys them, and the next use creates
// another PrimaryContext. None is ever deleted, so its address identifies it.
struct PrimaryContext {
  Handle handle = nullptr;
  std::uint64_t id = 0;  // From cuCtxGetId, which never repeats a value.
  Handle pool = nullptr;
  Handle stream = nullptr;  // Private and non-blocking, so its work neither joins a capture nor waits for the caller's.
  mutable Pointer fence_block = nullptr;  // For WaitForQueuedWork.
};

// One GPU. It lives as long as the process.
class Device {
 public:
  // Throws kUnavailable if there is no such GPU.
  static const Device& Get(int ordinal);

  int ordinal() const { return ordinal_; }
  int handle() const { return handle_; }

  // Whether the device has not been reset since `primary` was created.
  bool IsAlive(const PrimaryContext& primary) const;

  // Ensures that a context of the device is current. If the caller has one, such as a green context, it stays current,
  // because it determines the meaning of the null stream. Otherwise the primary context is pushed, and popped at the
  // end. With the primary context already current, this costs one driver call.
  class Scope {
   public:
    explicit Scope(const Device& device);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    const Device& device() const { return device_; }
    const PrimaryContext& primary() const { return *primary_; }
    std::uint64_t context_id() const { return context_id_; }  // Of the current context.

   private:
    const Device& device_;
    const PrimaryContext* primary_;
    std::uint64_t context_id_ = 0;
    bool has_pushed_ = false;
  };

 private:
  explicit Device(int ordinal);
  const PrimaryContext& ActivatePrimaryContext() const;

  int ordinal_;
  int handle_;
  mutable std::mutex creation_mutex_;
  mutable std::deque<PrimaryContext> primary_contexts_;  // One more after each reset. Guarded by creation_mutex_.
  mutable std::atomic<const PrimaryContext*> primary_ = nullptr;  // The last of them.
};

// Makes `context` current, whichever the caller's is, and restores the caller's at the end.
class PushedContext {
 public:
  explicit PushedContext(Handle context);
  PushedContext(const PushedContext&) = delete;
  PushedContext& operator=(const PushedContext&) = delete;
  ~PushedContext();
};

}  // namespace shapejit::cuda
