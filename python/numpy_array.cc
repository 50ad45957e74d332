#include "python/numpy_array.h"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "python/interpreter.h"

namespace shapejit::python {
namespace {

// In the order of Type.
constexpr std::array kDtypeNames = {"bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
                                    "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};

struct ByteRange {
  std::intptr_t begin;
  std::intptr_t end;
};

ByteRange ComputeByteRange(const ops::View& view) {
  const auto origin = reinterpret_cast<std::intptr_t>(view.data);
  ByteRange range{origin, origin + SizeOf(view.type)};
  for (int d = 0; d < view.rank(); ++d) {
    if (view.dims[d] == 0) return {};
    const std::int64_t byte_span = view.strides[d] * (view.dims[d] - 1) * SizeOf(view.type);
    (byte_span < 0 ? range.begin : range.end) += byte_span;
  }
  return range;
}

}  // namespace

nb::handle GetDtype(Type type) {
  static std::array<nb::handle, kDtypeNames.size()> dtypes;  // Never released: they outlive the interpreter's shutdown.
  nb::handle& dtype = dtypes.at(static_cast<std::size_t>(type));
  if (!dtype.is_valid()) {
    if (type == Type::kBF16) ImportModule("ml_dtypes");  // It registers the name with NumPy.
    dtype = ImportModule("numpy").attr("dtype")(kDtypeNames.at(static_cast<std::size_t>(type))).release();
  }
  return dtype;
}

std::string DescribeArrayType(Type type, const ops::Ints& dims) {
  return fmt::format("{}[{}]", kDtypeNames.at(static_cast<std::size_t>(type)), fmt::join(dims, ","));
}

nb::tuple MakeTuple(const ops::Ints& values) {
  const nb::object tuple = TakeReference(PyTuple_New(values.size()));
  for (int i = 0; i < values.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return nb::borrow<nb::tuple>(tuple);
}

std::optional<Type> GetNumpyType(const PyArray_Descr* dtype) {
  using enum Type;
  const int number = dtype->type_num;
  if (number == NPY_FLOAT) return kF32;
  if (number == NPY_DOUBLE) return kF64;
  if (number == NPY_HALF) return kF16;
  if (number == NPY_BOOL) return kPred;
  if (PyTypeNum_ISINTEGER(number)) {
    const auto types =
        PyTypeNum_ISSIGNED(number) ? std::array{kS8, kS16, kS32, kS64} : std::array{kU8, kU16, kU32, kU64};
    return types.at(std::countr_zero(static_cast<unsigned>(PyDataType_ELSIZE(dtype))));
  }
  if (PyTypeNum_ISUSERDEF(number) && number == AsDescr(GetDtype(kBF16))->type_num) return kBF16;
  return std::nullopt;
}

ops::View MakeNumpyView(nb::handle array, Type type) {
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(AsArray(array)));
  ops::View view(PyArray_DATA(AsArray(array)), type, std::span<const npy_intp>(PyArray_DIMS(AsArray(array)), rank));
  const int shift = std::countr_zero(static_cast<unsigned>(SizeOf(type)));
  for (int d = 0; d < view.rank(); ++d) view.strides[d] = PyArray_STRIDE(AsArray(array), d) >> shift;
  return view;
}

nb::object BorrowAsNumpy(const ops::View& view) {
  ops::Ints byte_strides;
  for (const std::int64_t stride : view.strides) byte_strides.push_back(stride * SizeOf(view.type));
  return TakeReference(PyArray_NewFromDescr(&PyArray_Type, AsDescr(GetDtype(view.type).inc_ref()), view.rank(),
                                            view.dims.begin(), byte_strides.begin(), const_cast<void*>(view.data),
                                            NPY_ARRAY_WRITEABLE, nullptr));
}

nb::object WrapInNumpy(const ops::View& view, nb::handle owner) {
  nb::object array = BorrowAsNumpy(view);
  if (PyArray_SetBaseObject(AsArray(array), owner.inc_ref().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::object AllocateNumpy(const Shape& shape) {
  void* memory = ops::AllocateHost(shape.ByteSize());
  PyObject* capsule =
      PyCapsule_New(memory, nullptr, [](PyObject* self) { ops::FreeHost(PyCapsule_GetPointer(self, nullptr)); });
  if (capsule == nullptr) ops::FreeHost(memory);
  return WrapInNumpy({memory, shape}, TakeReference(capsule));
}

bool SharesMemory(const ops::View& a, const ops::View& b) {
  const ByteRange first = ComputeByteRange(a);
  const ByteRange second = ComputeByteRange(b);
  if (a.device != b.device || first.end <= second.begin || second.end <= first.begin) return false;
  // Views may interleave without overlapping.
  return nb::cast<bool>(CallPython(ImportModule("numpy").attr("shares_memory"), BorrowAsNumpy(a), BorrowAsNumpy(b)));
}

void CopyElements(const ops::View& destination_view, const ops::View& source_view) {
  const nb::object destination = BorrowAsNumpy(destination_view);
  const nb::object source = BorrowAsNumpy(source_view);
  if (CallCApi([&] { return PyArray_CopyInto(AsArray(destination), AsArray(source)); }) != 0) throw nb::python_error();
}

}  // namespace shapejit::python
