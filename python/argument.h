#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "python/numpy_api.h"
#include "shapejit/array.h"

namespace shapejit::python {

// An argument's name in error messages: "weight", or "parameter 2".
struct ArgumentName {
  std::string ToString() const;

  std::string_view name;
  int number = -1;
};

enum class Access : std::uint8_t { kRead, kWrite };

// An array of any framework, referenced for the duration of a call.
struct Argument {
  // A Python number has no width, so it takes `number_type` if it can. Nothing else changes its type, and only a NumPy
  // array that is misaligned or byte-swapped is copied.
  Argument(nb::handle value, ArgumentName role, Access access, std::optional<Type> number_type = {});

  ArgumentName role;
  nb::handle source;     // The caller's object.
  nb::object framework;  // From shapejit/_frameworks.py. Null for NumPy.
  nb::object owner;
  ops::View view;
  bool is_uploaded = false;  // `view` is a copy on a GPU, which the framework does not own.
};

// Returns the framework's array on the memory of `view`, which `owner` frees. `inputs` and `may_narrow` are passed to
// Framework.adopt.
nb::object ExportToFramework(nb::handle framework, const ops::View& view, nb::handle owner, nb::handle inputs,
                             bool may_narrow);

}  // namespace shapejit::python
