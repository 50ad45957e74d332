#include "jit/x86/compiler.h"

#include <fmt/core.h>

#include <ranges>

#include "codegen/x86/generate.h"
#include "jit/key.h"
#include "jit/x86/disassemble.h"
#include "support/interrupt.h"

namespace shapejit::jit {
namespace {

namespace x86 = codegen::x86;

x86::Isa GetIsa(Target target) { return target == Target::kAvx512 ? x86::Isa::kAvx512 : x86::Isa::kAvx2; }

}  // namespace

X86Compiler::X86Compiler(const ir::Module& module, const CompileOptions& options)
    : isa_(GetIsa(options.target)), use_cache_(options.cache) {
  codegen::PlanOptions plan_options = x86::GetDefaultPlanOptions(isa_);
  codegen::KnobSettings settings(options.schedule);
  settings.Apply(codegen::GetPlanKnobs(), plan_options);
  settings.Apply<x86::Schedule>(x86::kKnobs, schedule_);
  settings.CheckAllUsed();
  plan_ = codegen::MakePlan(module, options.parameter_strides, plan_options);
}

std::vector<cache::Result> X86Compiler::FetchBinaries(CompileStats& stats) const {
  const std::string schedule = use_cache_ ? codegen::ToString<x86::Schedule>(x86::kKnobs, schedule_) : "";
  std::vector<cache::Result> binaries;
  for (const codegen::Launch& launch : plan_.launches) {
    PollInterrupt();
    binaries.push_back(FetchBinary({launch, NameOf(isa_), schedule, "AsmJit", use_cache_},
                                   [&] { return cache::Compiled{x86::Generate(launch.kernel, isa_, schedule_), {}}; }));
    CountKernel(binaries.back(), stats);
  }
  return binaries;
}

std::string X86Compiler::EmitStage(Stage stage) const {
  if (stage == Stage::kKernels) return ToString(plan_);
  std::string text;
  for (const auto& [index, launch] : std::views::enumerate(plan_.launches)) {
    text += fmt::format("; Kernel {}: {} {}\n{}\n", index, launch.label.op, launch.label.shape,
                        Disassemble(x86::Generate(launch.kernel, isa_, schedule_)));
  }
  return text;
}

CompilationPlan X86Compiler::MakeCompilationPlan() && {
  return {std::move(plan_), codegen::ToString<x86::Schedule>(x86::kKnobs, schedule_),
          [isa = isa_, schedule = schedule_](const codegen::Kernel& kernel) {
            const std::vector<std::byte> code = x86::Generate(kernel, isa, schedule);
            return std::string(reinterpret_cast<const char*>(code.data()), code.size());
          }};
}

std::vector<KnobRange> GetX86KnobRanges(Target target) {
  return GetKnobRanges<x86::Schedule>(x86::GetDefaultPlanOptions(GetIsa(target)), x86::kKnobs);
}

}  // namespace shapejit::jit
