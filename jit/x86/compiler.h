#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cache/cache.h"
#include "codegen/x86/schedule.h"
#include "ir/module.h"
#include "jit/compilation_plan.h"
#include "shapejit/executable.h"

namespace shapejit::jit {

// Compiles one module to x86 machine code or to text. The host need not support the instruction set.
class X86Compiler {
 public:
  // Plans the module. `options.target` is kAvx2 or kAvx512, and `options.parameter_strides` is complete.
  X86Compiler(const ir::Module& module, const CompileOptions& options);

  codegen::x86::Isa isa() const { return isa_; }
  codegen::Plan TakePlan() && { return std::move(plan_); }

  // Returns the machine code of each launch of the plan, from the cache or else generated, and counts it in `stats`.
  std::vector<cache::Result> FetchBinaries(CompileStats& stats) const;
  // `stage` is kKernels or kAsm.
  std::string EmitStage(Stage stage) const;
  CompilationPlan MakeCompilationPlan() &&;

 private:
  codegen::x86::Isa isa_;
  bool use_cache_;
  codegen::x86::Schedule schedule_;
  codegen::Plan plan_;
};

std::vector<KnobRange> GetX86KnobRanges(Target target);

}  // namespace shapejit::jit
