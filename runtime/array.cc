#include "shapejit/array.h"

#include <cstring>

#include "ir/limits.h"
#include "runtime/cuda/memory.h"
#include "shapejit/device.h"
#include "support/error.h"

namespace shapejit::ops {

static_assert(Ints::kCapacity == ir::kMaxRank);

void Ints::RefuseMore() {
  ThrowError(ErrorCode::kResourceExhausted, "an array has at most {} dimensions, and so has a list of them", kCapacity);
}

View::View(const void* data, Type type, const Ints& dims, const Ints& strides, int device)
    : data(data), type(type), dims(dims), strides(strides.empty() ? dims : strides), device(device) {
  if (this->strides.size() != rank())
    ThrowError("a view of rank {} has {}", rank(), FormatCount(strides.size(), "stride"));
  if (!strides.empty()) return;
  std::uint64_t stride = 1;  // Dimensions too large for this are rejected when they become a Shape.
  for (int d = rank() - 1; d >= 0; --d) {
    this->strides[d] = static_cast<std::int64_t>(stride);
    stride *= dims[d];
  }
}

View::View(const void* data, const Shape& shape, int device)
    : data(data), type(shape.type()), dims(shape.dims()), strides(dims), device(device) {
  std::int64_t stride = 1;
  for (const std::int64_t d : shape.minor_to_major()) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(dims[d], 1);
  }
}

bool View::HasLayoutOf(const Shape& shape) const {
  std::int64_t stride = 1;
  for (const std::int64_t d : shape.minor_to_major()) {
    if (dims[d] > 1 && strides[d] != stride) return shape.ElementCount() == 0;
    stride *= dims[d];
  }
  return true;
}

Array::Array(Shape shape, int device, void* stream) : shape_(std::move(shape)), device_(device), stream_(stream) {
  if (device == kHost) {
    memory_.reset(AllocateHost(shape_.ByteSize()), FreeHost);
  } else {
    const auto owner = std::make_shared<DeviceBuffer>(DeviceBuffer::OnStream(shape_.ByteSize(), device, stream));
    memory_ = {owner, owner->data()};
  }
}

Literal Array::ToLiteral() const {
  Literal literal(shape_);
  const std::size_t bytes = data() == nullptr ? 0 : shape_.ByteSize();
  if (bytes == 0) return literal;
  if (device_ == kHost) {
    std::memcpy(literal.data(), data(), bytes);
  } else {
    cuda::CopyToHost(cuda::Device::Scope(cuda::Device::Get(device_)), literal.data(), data(), bytes, stream_);
  }
  return literal;
}

}  // namespace shapejit::ops
