#include "runtime/cuda/capture.h"
#include "runtime/cuda/memory.h"
#include "shapejit/device.h"

namespace shapejit {

using cuda::Api;
using cuda::Check;
using cuda::Device;
using cuda::GetDriver;
using cuda::RelaxedCaptureMode;

DeviceBuffer::DeviceBuffer(std::size_t bytes, int device) : size_(bytes), device_(device) {
  const Device& gpu = Device::Get(device);
  if (bytes > 0) memory_ = cuda::AllocateMemory(Device::Scope(gpu), bytes, cuda::FreeMode::kBlocking);
}

DeviceBuffer::DeviceBuffer(const Literal& literal, int device) : DeviceBuffer(literal.shape().ByteSize(), device) {
  CopyFromHost(literal.data());
}

DeviceBuffer DeviceBuffer::OnStream(std::size_t bytes, int device, void* stream) {
  const Device& gpu = Device::Get(device);
  DeviceBuffer buffer;
  buffer.size_ = bytes;
  buffer.device_ = device;
  if (bytes > 0) buffer.memory_ = cuda::AllocateOnStream(Device::Scope(gpu), bytes, stream);
  return buffer;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the contents.
void DeviceBuffer::CopyFromHost(const void* source) {
  if (size_ > 0) cuda::CopyToDevice(Device::Scope(Device::Get(device_)), data(), source, size_, nullptr);
}

void DeviceBuffer::CopyToHost(void* destination) const {
  if (size_ > 0) cuda::CopyToHost(Device::Scope(Device::Get(device_)), destination, data(), size_, nullptr);
}

void Synchronize(int device, void* stream) {
  const Device::Scope scope(Device::Get(device));
  const RelaxedCaptureMode relaxed;
  Check(GetDriver().cuStreamSynchronize(stream), "finish its work");
}

void OrderStreams(int device, void* earlier, void* later) {
  if (earlier == later) return;
  const Device::Scope scope(Device::Get(device));
  cuda::Handle event = nullptr;
  Check(GetDriver().cuEventCreate(&event, cuda::kEventDisableTiming), "create an event");
  const std::unique_ptr<void, decltype(Api::cuEventDestroy_v2)> owner(event, GetDriver().cuEventDestroy_v2);
  Check(GetDriver().cuEventRecord(event, earlier), "record an event");
  Check(GetDriver().cuStreamWaitEvent(later, event, 0), "order two streams");
}

}  // namespace shapejit
