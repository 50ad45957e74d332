#include "jit/cuda/compiler.h"

#include <fmt/core.h>

#include <ranges>
#include <utility>

#include "jit/cuda/nvrtc.h"
#include "support/log.h"

namespace shapejit::jit {

using codegen::cuda::GetArchitecture;
using codegen::cuda::Schedule;

namespace {

// One thread takes about a millisecond for this many dependent steps.
constexpr std::int64_t kMinReportedSerialLength = 1 << 16;

// Returns the length of the longest reduction that one thread must run in order, or 0 if there is none.
std::int64_t FindSerialLength(const codegen::Kernel& kernel) {
  std::int64_t length = 0;
  for (const codegen::Stage& stage : kernel.stages) {
    const bool is_serial = stage.kind != codegen::StageKind::kMap && !stage.reduction.reducer.IsReassociable();
    if (is_serial) length = std::max(length, stage.GetReductionLength());
  }
  return length;
}

std::string DescribeSerialReduction(std::int64_t length) {
  return fmt::format(
      "the reducer is not known to be associative, so one thread combines the {} elements of each result in order",
      length);
}

// Returns the comment lines that precede a kernel's source. The traffic is the size of its arguments, and its workspace
// written and read once.
std::string DescribeKernel(const codegen::Kernel& kernel, const codegen::cuda::Source& source) {
  const codegen::cuda::LaunchShape& shape = source.launch;
  std::string text = fmt::format("// {} blocks of {} threads, {} bytes of shared memory\n", shape.blocks, shape.threads,
                                 shape.shared_bytes);
  if (source.cluster_size > 1) text += fmt::format("// Cluster size: {}\n", source.cluster_size);
  text +=
      fmt::format("// Traffic: {} bytes of arguments, {} of workspace\n", kernel.ByteSize(), 2 * shape.workspace_bytes);
  if (const std::int64_t length = FindSerialLength(kernel); length > 1)
    text += fmt::format("// Serial: {}\n", DescribeSerialReduction(length));
  return text;
}

}  // namespace

CudaCompiler::CudaCompiler(const ir::Module& module, const CompileOptions& options, std::string arch)
    : arch_(std::move(arch)), use_cache_(options.cache) {
  CheckArchName(arch_);
  codegen::PlanOptions plan_options = codegen::cuda::GetDefaultPlanOptions(GetArchitecture(arch_));
  codegen::KnobSettings settings(options.schedule);
  settings.Apply(codegen::GetPlanKnobs(), plan_options);
  settings.Apply<Schedule>(codegen::cuda::kKnobs, schedule_);
  settings.CheckAllUsed();
  plan_ = codegen::MakePlan(module, options.parameter_strides, plan_options);
}

std::vector<CudaKernel> CudaCompiler::FetchKernels(CompileStats& stats) const {
  for (const codegen::Launch& launch : plan_.launches) {
    const std::int64_t length = FindSerialLength(launch.kernel);
    if (length <= 1) continue;
    Log(length >= kMinReportedSerialLength ? LogLevel::kWarning : LogLevel::kDebug, "{} of {}: {}", launch.label.op,
        launch.label.shape, DescribeSerialReduction(length));
  }
  return FetchCudaKernels(plan_, std::vector(plan_.launches.size(), schedule_), arch_, use_cache_, stats);
}

std::string CudaCompiler::EmitStage(Stage stage) const {
  if (stage == Stage::kKernels) return ToString(plan_);
  std::string text;
  for (const auto& [index, launch] : std::views::enumerate(plan_.launches)) {
    const codegen::cuda::Source source = EmitKernel(launch.kernel, schedule_, GetArchitecture(arch_));
    if (index > 0) text += '\n';
    text += fmt::format("// Kernel {}: {} {}\n{}", index, launch.label.op, launch.label.shape,
                        DescribeKernel(launch.kernel, source));
    if (stage == Stage::kCuda) {
      text += fmt::format("// Target occupancy: {} threads\n{}", source.min_blocks * source.launch.threads,
                          BoundRegisters(source, source.min_blocks));
      continue;
    }
    const NvrtcOutput output = CompileWithoutSpills(source, arch_).output;
    const std::int64_t register_count = std::max<std::int64_t>(ParseResourceUsage(output.log).register_count, 1);
    const std::int64_t block_count =
        GetArchitecture(arch_).CountResidentBlocks(source.launch.threads, source.launch.shared_bytes, register_count);
    text += fmt::format("// Occupancy: {} threads, with {} registers each\n/*\n{}*/\n{}",
                        block_count * source.launch.threads, register_count, output.log, output.ptx);
  }
  return text;
}

CompilationPlan CudaCompiler::MakeCompilationPlan() && {
  return {std::move(plan_), ToString(schedule_),
          [schedule = schedule_, &architecture = GetArchitecture(arch_)](const codegen::Kernel& kernel) {
            const codegen::cuda::Source source = EmitKernel(kernel, schedule, architecture);
            return DescribeKernel(kernel, source) + BoundRegisters(source, source.min_blocks);
          }};
}

std::vector<KnobRange> GetCudaKnobRanges(std::string_view arch) {
  return GetKnobRanges<Schedule>(codegen::cuda::GetDefaultPlanOptions(GetArchitecture(arch)), codegen::cuda::kKnobs);
}

}  // namespace shapejit::jit
