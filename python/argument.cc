#include "python/argument.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <array>

#include "python/interpreter.h"
#include "python/numpy_array.h"
#include "runtime/cuda/driver.h"

namespace shapejit::python {
namespace {

using DlpackArray = nb::ndarray<nb::ro>;

nb::dlpack::dtype ToDlpackType(Type type) {
  using enum nb::dlpack::dtype_code;
  const auto code = type == Type::kPred   ? Bool
                    : type == Type::kBF16 ? Bfloat
                    : IsFloat(type)       ? Float
                    : IsSigned(type)      ? Int
                                          : UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * SizeOf(type)), 1};
}

[[noreturn]] void ThrowUnknownType(nb::handle array, const ArgumentName& role) {
  throw nb::type_error(fmt::format("{} has the type {}; expected an array of bools, integers or real floats",
                                   role.ToString(), nb::str(nb::getattr(array, "dtype", array.type())).c_str())
                           .c_str());
}

[[noreturn]] void ThrowInvalidArray(const ArgumentName& role, std::string_view problem) {
  throw nb::value_error(fmt::format("{} {}", role.ToString(), problem).c_str());
}

// Returns null for a value that NumPy converts.
nb::object FindFramework(nb::handle value) {
  if (PyArray_CheckExact(value.ptr())) return {};
  static nb::handle lookup;  // No initializer, whose guard would be held while an import releases the GIL.
  if (!lookup.is_valid()) lookup = nb::object(ImportModule("shapejit._frameworks").attr("find_framework")).release();
  nb::object framework = CallPython(lookup, value.type());
  return framework.is_none() ? nb::object() : framework;
}

ops::View ImportNumpy(nb::handle value, Argument& argument, Access access, std::optional<Type> number_type) {
  nb::object& array = argument.owner;
  if (PyArray_Check(value.ptr())) {
    array = nb::borrow(value);
  } else if (access == Access::kWrite) {
    throw nb::type_error(
        fmt::format("{} must be an array, but is {}", argument.role.ToString(), nb::inst_name(value).c_str()).c_str());
  } else {
    const bool takes_number_type = number_type && ((PyLong_CheckExact(value.ptr()) && number_type != Type::kPred) ||
                                                   (PyFloat_CheckExact(value.ptr()) && IsFloat(*number_type)));
    PyArray_Descr* dtype = takes_number_type ? AsDescr(GetDtype(*number_type).inc_ref()) : nullptr;
    array = TakeReference(CallCApi([&] { return PyArray_FromAny(value.ptr(), dtype, 0, 0, 0, nullptr); }));
  }
  const std::optional<Type> type = GetNumpyType(PyArray_DESCR(AsArray(array)));
  if (!type) ThrowUnknownType(array, argument.role);
  if (access == Access::kWrite && !PyArray_ISWRITEABLE(AsArray(array)))
    ThrowInvalidArray(argument.role, "is read-only");
  if (!PyArray_ISBEHAVED_RO(AsArray(array))) {
    if (access == Access::kWrite) ThrowInvalidArray(argument.role, "is misaligned or byte-swapped");
    PyArray_Descr* dtype = AsDescr(GetDtype(*type).inc_ref());
    array = TakeReference(CallCApi([&] { return PyArray_FromArray(AsArray(array), dtype, NPY_ARRAY_ALIGNED); }));
  }
  return MakeNumpyView(array, *type);
}

int GetExportedDevice(const DlpackArray& exported, const ArgumentName& role) {
  switch (exported.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return ops::kHost;
    case nb::device::cuda::value:
      return exported.device_id();
    case nb::device::cuda_managed::value:  // DLPack sets device_id to 0 for it, whichever GPU it belongs to.
      return exported.size() == 0 || exported.data() == nullptr ? exported.device_id()
                                                                : cuda::GetPointerDevice(exported.data());
    default:
      ThrowInvalidArray(role,
                        fmt::format("is on DLPack's device type {}; expected the CPU or CUDA", exported.device_type()));
  }
}

Type GetExportedType(const DlpackArray& exported, nb::handle value, const ArgumentName& role) {
  for (int number = static_cast<int>(Type::kF64); number >= 0; --number) {
    if (ToDlpackType(static_cast<Type>(number)) == exported.dtype()) return static_cast<Type>(number);
  }
  ThrowUnknownType(value, role);
}

// Whether the producer exported a copy of its array. nanobind does not expose this flag.
bool IsExportedCopy(nb::handle capsule) {
  struct VersionedTensorHeader {  // The first members of DLPack's DLManagedTensorVersioned.
    std::uint32_t major_version;
    std::uint32_t minor_version;
    void* manager_context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  constexpr std::uint64_t kIsCopiedFlag = 1 << 1;
  constexpr const char* kCapsuleName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return false;
  const auto* header = static_cast<const VersionedTensorHeader*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  return header->major_version == 1 && (header->flags & kIsCopiedFlag) != 0;
}

ops::View ImportDlpack(nb::handle value, Argument& argument, Access access) {
  const nb::object capsule = CallPython(argument.framework.attr("export"), value, nb::bool_(access == Access::kWrite));
  auto exported = std::make_unique<DlpackArray>();
  if (nb::ndarray<> writable; access == Access::kWrite) {
    if (IsExportedCopy(capsule))
      ThrowInvalidArray(argument.role, "was exported as a copy, so writing would not change it");
    if (!nb::try_cast(capsule, writable, /*convert=*/false)) ThrowInvalidArray(argument.role, "is read-only");
    *exported = DlpackArray(writable);
  } else if (!nb::try_cast(capsule, *exported, /*convert=*/false)) {
    ThrowInvalidArray(argument.role, "returned no readable DLPack capsule");
  }
  ops::View view(exported->data(), GetExportedType(*exported, value, argument.role),
                 std::span(exported->shape_ptr(), exported->ndim()),
                 std::span(exported->stride_ptr(), exported->ndim()), GetExportedDevice(*exported, argument.role));
  // CuPy divides a byte stride by the element size as an unsigned number, so a negative stride arrives as a huge
  // positive one. Multiplying modulo 2^64 restores the byte stride, and leaves a valid stride unchanged.
  const int element_bytes = SizeOf(view.type);
  for (int d = 0; d < view.rank(); ++d)
    view.strides[d] =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(view.strides[d]) * element_bytes) / element_bytes;
  if (view.data == nullptr && exported->size() > 0) ThrowInvalidArray(argument.role, "has no memory");
  if (reinterpret_cast<std::uintptr_t>(view.data) % SizeOf(view.type) != 0)
    ThrowInvalidArray(argument.role, "is misaligned");
  argument.owner = nb::capsule(exported.release(), [](void* held) noexcept { delete static_cast<DlpackArray*>(held); });
  return view;
}

}  // namespace

std::string ArgumentName::ToString() const {
  return number < 0 ? std::string(name) : fmt::format("{} {}", name, number);
}

Argument::Argument(nb::handle value, ArgumentName role, Access access, std::optional<Type> number_type)
    : role(role),
      source(value),
      framework(FindFramework(value)),
      view(framework.is_valid() ? ImportDlpack(value, *this, access) : ImportNumpy(value, *this, access, number_type)) {
}

nb::object ExportToFramework(nb::handle framework, const ops::View& view, nb::handle owner, nb::handle inputs,
                             bool may_narrow) {
  const auto adopt = [&](nb::handle array) {
    return CallPython(framework.attr("adopt"), array, inputs, nb::bool_(may_narrow));
  };
  const bool on_host = view.device == ops::kHost;
  if (on_host && nb::cast<bool>(framework.attr("adopts_numpy"))) return adopt(WrapInNumpy(view, owner));
  std::array<std::size_t, ops::Ints::kCapacity> dims{};
  std::ranges::copy(view.dims, dims.begin());
  nb::ndarray<nb::array_api> array(const_cast<void*>(view.data), view.rank(), dims.data(), owner, view.strides.begin(),
                                   ToDlpackType(view.type), on_host ? nb::device::cpu::value : nb::device::cuda::value,
                                   on_host ? 0 : view.device);
  return adopt(array.cast());
}

}  // namespace shapejit::python
