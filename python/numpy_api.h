#pragma once

// NumPy arrays go through NumPy's own C interface: DLPack and the buffer protocol each cost more than a small kernel,
// and neither carries ml_dtypes.bfloat16.

#include <nanobind/nanobind.h>

#define PY_ARRAY_UNIQUE_SYMBOL shapejit_numpy_api
#ifndef SHAPEJIT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace shapejit::python {

namespace nb = nanobind;

inline PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
inline PyArray_Descr* AsDescr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

// Takes ownership of the result of a C call that returns null on error.
inline nb::object TakeReference(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace shapejit::python
