#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/module.h"
#include "jit/compilation_plan.h"
#include "runtime/engine.h"
#include "shapejit/executable.h"

namespace shapejit {

// Connects one target's compiler in jit/ to its device. Every CompileOptions here is resolved: the target is not kCpu,
// and parameter_strides has complete strides for each flattened parameter.
class Backend {
 public:
  // Compiles the module and loads it. This and Precompile count the kernels in `stats`.
  virtual std::unique_ptr<Engine> MakeEngine(const ir::Module& module, const CompileOptions& options,
                                             CompileStats& stats) const = 0;

  // These work on a machine that lacks the target. For kCuda, Precompile then needs `options.arch`.
  virtual void Precompile(const ir::Module& module, const CompileOptions& options, CompileStats& stats) const = 0;
  virtual std::string EmitStage(const ir::Module& module, Stage stage, const CompileOptions& options) const = 0;
  virtual CompilationPlan MakeCompilationPlan(const ir::Module& module, const CompileOptions& options) const = 0;
  virtual std::vector<KnobRange> GetKnobRanges(const CompileOptions& options) const = 0;

 protected:
  ~Backend() = default;  // Trivial, so that other threads may compile during exit.
};

const Backend& GetCpuBackend();
const Backend& GetCudaBackend();

// `target` is not kReference, which generates no code.
inline const Backend& GetBackend(Target target) { return target == Target::kCuda ? GetCudaBackend() : GetCpuBackend(); }

}  // namespace shapejit
