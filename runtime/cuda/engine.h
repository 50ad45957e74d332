#pragma once

#include <memory>
#include <vector>

#include "codegen/plan/plan.h"
#include "jit/cuda/kernel.h"
#include "runtime/engine.h"

namespace shapejit {

// Loads the kernels and constants of `plan` onto the GPU `device`. `kernels` has one for each of its launches.
std::unique_ptr<Engine> LoadCudaEngine(const codegen::Plan& plan, const std::vector<jit::CudaKernel>& kernels,
                                       int device);

}  // namespace shapejit
