#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/cuda/schedule.h"
#include "ir/module.h"
#include "jit/compilation_plan.h"
#include "jit/cuda/kernel.h"
#include "shapejit/executable.h"

namespace shapejit::jit {

// Compiles one module to cubins or to text. It needs no GPU, and does not load the driver.
class CudaCompiler {
 public:
  // Plans the module for `arch`, such as "sm_90", which replaces `options.arch`. `options.parameter_strides` is
  // complete.
  CudaCompiler(const ir::Module& module, const CompileOptions& options, std::string arch);

  const codegen::Plan& plan() const { return plan_; }

  // Returns the kernel of each launch of the plan, from the cache or else compiled, and counts it in `stats`.
  std::vector<CudaKernel> FetchKernels(CompileStats& stats) const;
  // `stage` is kKernels, kCuda or kPtx.
  std::string EmitStage(Stage stage) const;
  CompilationPlan MakeCompilationPlan() &&;

 private:
  std::string arch_;
  bool use_cache_;
  codegen::cuda::Schedule schedule_;
  codegen::Plan plan_;
};

std::vector<KnobRange> GetCudaKnobRanges(std::string_view arch);

}  // namespace shapejit::jit
