#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>

#include "shapejit/export.h"
#include "shapejit/literal.h"
#include "shapejit/module.h"
#include "shapejit/shape.h"

// Arrays as the one-call ops take and return them.
namespace shapejit::ops {

// At most one integer for each dimension. Unlike Dims it never allocates, which would cost as much as a small kernel.
class SHAPEJIT_EXPORT Ints {
 public:
  static constexpr int kCapacity = 32;

  // NOLINTBEGIN(google-explicit-constructor, cppcoreguidelines-pro-type-member-init, modernize-use-equals-default)
  Ints() {}
  Ints(std::int64_t value) { push_back(value); }
  Ints(std::initializer_list<std::int64_t> values) { Assign(values); }
  Ints(std::span<const std::int64_t> values) { Assign(values); }
  Ints(const Dims& values) { Assign(values); }
  Ints(const Ints& other) { Assign(other); }
  // NOLINTEND(google-explicit-constructor, cppcoreguidelines-pro-type-member-init, modernize-use-equals-default)
  Ints& operator=(const Ints& other) {
    if (this != &other) Assign(other);
    return *this;
  }
  ~Ints() = default;

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  std::int64_t operator[](std::int64_t i) const { return values_[i]; }
  std::int64_t& operator[](std::int64_t i) { return values_[i]; }
  Dims ToDims() const { return {begin(), end()}; }
  bool operator==(const Ints& other) const { return std::ranges::equal(*this, other); }

  void push_back(std::int64_t value) {
    if (size_ == kCapacity) RefuseMore();
    values_[size_++] = value;
  }

 private:
  template <typename Range>
  void Assign(const Range& values) {
    size_ = 0;
    for (const std::int64_t value : values) push_back(value);
  }
  [[noreturn]] static void RefuseMore();

  int size_ = 0;
  std::array<std::int64_t, kCapacity> values_;
};

// Instead of a GPU's ordinal.
inline constexpr int kHost = -1;

// A non-owning view of elements, with any strides.
struct SHAPEJIT_EXPORT View {
  // Strides count elements, and may be negative or zero. Without them the array is row-major.
  View(const void* data, Type type, const Ints& dims, const Ints& strides = {}, int device = kHost);
  template <NativeElement T>
  View(const T* data, const Ints& dims, const Ints& strides = {}, int device = kHost)
      : View(data, TypeOf<T>(), dims, strides, device) {}
  View(const void* data, const Shape& shape, int device = kHost);
  View(const Literal& literal) : View(literal.data(), literal.shape()) {}  // NOLINT(google-explicit-constructor)

  int rank() const { return dims.size(); }
  // Whether each element is where the shape's layout would put it. The dimensions must be the shape's.
  bool HasLayoutOf(const Shape& shape) const;

  const void* data;  // The element at index zero.
  Type type;
  Ints dims;
  Ints strides;
  int device;
};

// A dense array that owns its memory, on the host or on a GPU. Copies share the elements.
class SHAPEJIT_EXPORT Array {
 public:
  Array() = default;
  // Uninitialised. On a GPU the memory is allocated and freed in the order of `stream`, which must outlive it.
  explicit Array(Shape shape, int device = kHost, void* stream = nullptr);

  const Shape& shape() const { return shape_; }
  int device() const { return device_; }
  void* data() const { return memory_.get(); }
  operator View() const { return {data(), shape_, device_}; }  // NOLINT(google-explicit-constructor)

  // Waits for the stream, and copies the elements to the host.
  Literal ToLiteral() const;

 private:
  Shape shape_;
  int device_ = kHost;
  void* stream_ = nullptr;
  std::shared_ptr<void> memory_;
};

// Host memory for results: 64-byte aligned, and on huge pages if it is large.
SHAPEJIT_EXPORT void* AllocateHost(std::size_t bytes);
SHAPEJIT_EXPORT void FreeHost(void* memory) noexcept;
// For a large, untouched block from another allocator. Its page faults would otherwise cost more than the kernel.
SHAPEJIT_EXPORT void PreferHugePages(void* memory, std::size_t bytes);

// The same program, writing every result in row-major order.
SHAPEJIT_EXPORT Module WithRowMajorResults(const Module& module);

}  // namespace shapejit::ops
