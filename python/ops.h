#pragma once

#include "python/numpy_api.h"

namespace shapejit::python {

// Fills in shapejit.ops. shapejit/ops.pyi has the types.
void DefineOps(nb::module_ module);

}  // namespace shapejit::python
