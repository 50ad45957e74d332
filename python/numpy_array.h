#pragma once

#include <optional>
#include <string>

#include "python/numpy_api.h"
#include "shapejit/array.h"

// Conversions between NumPy's arrays and views.
namespace shapejit::python {

nb::handle GetDtype(Type type);
// "float32[4,6]"
std::string DescribeArrayType(Type type, const ops::Ints& dims);
nb::tuple MakeTuple(const ops::Ints& values);

// Returns std::nullopt for an unsupported type. Ignores byte order and alignment.
std::optional<Type> GetNumpyType(const PyArray_Descr* dtype);
// `array` must have that type, and be aligned.
ops::View MakeNumpyView(nb::handle array, Type type);

// A writable array on memory that it does not own.
nb::object BorrowAsNumpy(const ops::View& view);
// The same, but it keeps `owner` alive.
nb::object WrapInNumpy(const ops::View& view, nb::handle owner);
// An uninitialised array in the shape's layout.
nb::object AllocateNumpy(const Shape& shape);

// Whether two views have a byte in common. It reads no element, so they may be on a GPU.
bool SharesMemory(const ops::View& a, const ops::View& b);
// Both are on the host.
void CopyElements(const ops::View& destination_view, const ops::View& source_view);

}  // namespace shapejit::python
