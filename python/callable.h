#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "python/invocation.h"
#include "shapejit/executable.h"

namespace shapejit::python {

// An Executable that is called on Python's arrays. The GIL guards its members.
class Callable {
 public:
  Callable(Executable executable, CompileOptions requested_options);

  // `out` is None, an array, or a sequence with an array for each result.
  nb::object Call(std::span<PyObject* const> arguments, nb::handle out);

  const Executable& executable() const { return declared_; }
  const CompileOptions& requested_options() const { return requested_options_; }

 private:
  nb::object Run(Invocation& invocation, const Executable& executable);
  Executable GetVariant(const Invocation& invocation, bool row_major);

  CompileOptions requested_options_;
  Executable declared_;
  bool has_row_major_results_;
  // By the inputs' strides, and by whether the results are made row-major.
  std::map<std::pair<std::vector<Dims>, bool>, Executable> variants_;
  bool is_short_running_ = false;  // A call has taken less time than justifies releasing the GIL.
};

}  // namespace shapejit::python
