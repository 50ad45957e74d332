#pragma once

#include <string>

#include "shapejit/executable.h"

namespace shapejit {

// Returns the device that `options` select, as "AMD EPYC 9B45 (family 26, model 2)" or "NVIDIA H100 PCIe". It is an
// input of the problem id. Throws kUnavailable if the GPU is absent.
std::string GetDeviceModel(const CompileOptions& options);

}  // namespace shapejit
