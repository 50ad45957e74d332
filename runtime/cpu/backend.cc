#include "runtime/backend.h"

#include "jit/x86/compiler.h"
#include "runtime/cpu/engine.h"
#include "shapejit/system.h"
#include "support/error.h"

namespace shapejit {
namespace {

class CpuBackend final : public Backend {
 public:
  std::unique_ptr<Engine> MakeEngine(const ir::Module& module, const CompileOptions& options,
                                     CompileStats& stats) const override {
    if (!IsAvailable(options.target)) {
      ThrowError(ErrorCode::kUnavailable, "this CPU cannot run {} code; the target 'cpu' selects the best that it can",
                 NameOf(options.target));
    }
    jit::X86Compiler compiler(module, options);
    const std::vector<cache::Result> binaries = compiler.FetchBinaries(stats);
    const codegen::x86::Isa isa = compiler.isa();
    return LoadCpuEngine(std::move(compiler).TakePlan(), binaries, isa, options.threads);
  }

  void Precompile(const ir::Module& module, const CompileOptions& options, CompileStats& stats) const override {
    jit::X86Compiler(module, options).FetchBinaries(stats);
  }

  std::string EmitStage(const ir::Module& module, Stage stage, const CompileOptions& options) const override {
    return jit::X86Compiler(module, options).EmitStage(stage);
  }

  CompilationPlan MakeCompilationPlan(const ir::Module& module, const CompileOptions& options) const override {
    return jit::X86Compiler(module, options).MakeCompilationPlan();
  }

  std::vector<KnobRange> GetKnobRanges(const CompileOptions& options) const override {
    return jit::GetX86KnobRanges(options.target);
  }
};

}  // namespace

const Backend& GetCpuBackend() {
  static constexpr CpuBackend kBackend;
  return kBackend;
}

}  // namespace shapejit
