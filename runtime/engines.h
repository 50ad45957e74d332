#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/module.h"
#include "runtime/engine.h"
#include "shapejit/executable.h"

namespace shapejit {

// `options` is resolved, as in backend.h. `module` must outlive the engine.
std::unique_ptr<Engine> MakeReferenceEngine(const ir::Module& module, const CompileOptions& options);

// The name of each GPU, by ordinal. Empty without a driver.
std::vector<std::string> ListCudaDevices();

}  // namespace shapejit
