#pragma once

#include <nanobind/nanobind.h>

namespace shapejit::python {

// What shapejit/tuning.py is built on.
void DefineTuning(nanobind::module_& module);

}  // namespace shapejit::python
