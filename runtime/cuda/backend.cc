#include "runtime/backend.h"

#include "jit/cuda/compiler.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/engine.h"
#include "runtime/engines.h"
#include "support/error.h"

namespace shapejit {
namespace {

// The architecture of emitted text on a machine with no GPU, unless the options name one.
constexpr const char* kDefaultArch = "sm_90";

// The result of compiling for an architecture that this machine does not have.
class UnavailableEngine final : public Engine {
 public:
  explicit UnavailableEngine(std::string reason) : reason_(std::move(reason)) {}
  void Run(const void* const* /*inputs*/, void* const* /*outputs*/, void* /*stream*/) const override {
    throw Error(ErrorCode::kUnavailable, reason_);
  }

 private:
  std::string reason_;
};

std::string ResolveArch(const CompileOptions& options) {
  if (!options.arch.empty()) return options.arch;
  try {
    return cuda::GetDeviceArch(options.device);
  } catch (const Error& error) {
    ThrowError(error.code(), "{}. To compile for a GPU that is not present, give an arch such as sm_90", error.what());
  }
}

std::string ResolveArchOrDefault(const CompileOptions& options) {
  return options.arch.empty() && ListCudaDevices().empty() ? kDefaultArch : ResolveArch(options);
}

class CudaBackend final : public Backend {
 public:
  std::unique_ptr<Engine> MakeEngine(const ir::Module& module, const CompileOptions& options,
                                     CompileStats& stats) const override {
    const jit::CudaCompiler compiler(module, options, ResolveArch(options));
    const std::vector<jit::CudaKernel> kernels = compiler.FetchKernels(stats);
    try {
      return LoadCudaEngine(compiler.plan(), kernels, options.device);
    } catch (const Error& error) {
      if (options.arch.empty() || error.code() != ErrorCode::kUnavailable) throw;
      return std::make_unique<UnavailableEngine>(error.what());
    }
  }

  void Precompile(const ir::Module& module, const CompileOptions& options, CompileStats& stats) const override {
    jit::CudaCompiler(module, options, ResolveArch(options)).FetchKernels(stats);
  }

  std::string EmitStage(const ir::Module& module, Stage stage, const CompileOptions& options) const override {
    if (stage == Stage::kAsm) ThrowError("the stage asm is x86 code; for the target 'cuda', ask for cuda or ptx");
    return jit::CudaCompiler(module, options, ResolveArchOrDefault(options)).EmitStage(stage);
  }

  CompilationPlan MakeCompilationPlan(const ir::Module& module, const CompileOptions& options) const override {
    return jit::CudaCompiler(module, options, ResolveArchOrDefault(options)).MakeCompilationPlan();
  }

  std::vector<KnobRange> GetKnobRanges(const CompileOptions& options) const override {
    return jit::GetCudaKnobRanges(ResolveArchOrDefault(options));
  }
};

}  // namespace

const Backend& GetCudaBackend() {
  static constexpr CudaBackend kBackend;
  return kBackend;
}

std::vector<std::string> ListCudaDevices() {
  std::vector<std::string> names;
  try {
    for (int ordinal = 0; ordinal < cuda::GetDeviceCount(); ++ordinal) names.push_back(cuda::GetDeviceName(ordinal));
  } catch (const Error&) {
    names.clear();
  }
  return names;
}

}  // namespace shapejit
