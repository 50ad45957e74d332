#pragma once

#include <cstddef>
#include <memory>

#include "shapejit/export.h"
#include "shapejit/literal.h"

// GPU memory and streams, for callers that have no CUDA code of their own. `device` is a GPU's ordinal, and a stream is
// a CUstream or cudaStream_t of that GPU. Null is the legacy default stream of the thread's current context, if that is
// one of the GPU's, and otherwise of its primary context.
namespace shapejit {

// Memory on a GPU, 256-byte aligned. Copies share it, and the last one frees it, which waits for the GPU's queued work.
class SHAPEJIT_EXPORT DeviceBuffer {
 public:
  DeviceBuffer() = default;
  // Uninitialised, and usable on any stream at once.
  explicit DeviceBuffer(std::size_t bytes, int device = 0);
  // Holds the literal's elements, in its layout.
  explicit DeviceBuffer(const Literal& literal, int device = 0);

  // Much faster, and never waits: the memory comes from a pool and returns to it in the order of `stream`, which must
  // outlive the buffer. Another stream may use it only between two calls of OrderStreams, one in each direction.
  // If `stream` is being captured, the graph keeps the memory alive.
  static DeviceBuffer OnStream(std::size_t bytes, int device, void* stream);

  // A device pointer: the host cannot read through it. Null if the size is zero.
  void* data() const { return memory_.get(); }
  std::size_t size() const { return size_; }
  int device() const { return device_; }

  // These copy size() bytes in the order of the legacy default stream, and wait until they have arrived.
  void CopyFromHost(const void* source);
  void CopyToHost(void* destination) const;

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
  int device_ = 0;
};

// Waits for the work queued on a stream, and throws if any of it failed.
SHAPEJIT_EXPORT void Synchronize(int device = 0, void* stream = nullptr);

// Makes what is queued on `later` from now on wait for what `earlier` holds now. The host does not wait.
SHAPEJIT_EXPORT void OrderStreams(int device, void* earlier, void* later);

}  // namespace shapejit
