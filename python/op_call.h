#pragma once

#include <optional>

#include "python/invocation.h"
#include "shapejit/ops.h"

// Converts Python arguments to those of the one-call ops.
namespace shapejit::python {

// An integer or a sequence of them. None is an empty list.
ops::Ints ParseInts(nb::handle value, const char* name);
std::optional<ops::Ints> ParseOptionalInts(nb::handle value, const char* name);
// "valid", "same", an integer, or for each dimension an integer or a (low, high) pair.
void SetPadding(nb::handle padding, ops::WindowOptions& options);

// A boolean argument. As in NumPy, an integer or a numpy.bool is accepted too.
struct Flag {
  operator bool() const { return value; }  // NOLINT(google-explicit-constructor)

  bool value = false;
};

// Applies to all later calls, in every thread.
void Configure(std::string_view target, std::optional<int> threads);

class OpCall {
 public:
  OpCall(nb::handle x, nb::handle out) : invocation_(ops::AnyCall::kMostInputs, out) { Add(x, "x"); }

  const ops::View& x() const { return invocation_.inputs()[0].view; }
  // In the order of the op's parameters.
  const ops::View& Add(nb::handle array, const char* name) { return invocation_.Add(array, {name}); }
  std::optional<ops::View> AddOptional(nb::handle array, const char* name);

  // The type to reduce in: `dtype`, which is NumPy's or PyTorch's, or else the framework's default if that is not
  // NumPy's.
  std::optional<Type> ResolveType(nb::handle dtype, ops::Reduction reduction);
  // Whether x is a DataFrame or a similar table. Its series run along axis 0.
  bool IsTable() const;

  // Call these two after the last Add.
  ops::Settings settings() const;
  nb::object Run(const ops::AnyCall& call);

 private:
  Invocation invocation_;
  bool has_explicit_type_ = false;
};

}  // namespace shapejit::python

template <>
struct nanobind::detail::type_caster<shapejit::python::Flag> {
  NB_TYPE_CASTER(shapejit::python::Flag, const_name("bool"))

  // NOLINTNEXTLINE(readability-identifier-naming): nanobind's name.
  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    PyObject* object = source.ptr();
    if (!PyLong_Check(object) && !PyArray_IsScalar(object, Bool) && !PyArray_IsScalar(object, Integer)) return false;
    value.value = PyObject_IsTrue(object) == 1;
    return true;
  }
};
