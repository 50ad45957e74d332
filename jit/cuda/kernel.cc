#include "jit/cuda/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "jit/cuda/nvrtc.h"
#include "jit/key.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/parallel_for.h"

namespace shapejit::jit {
namespace {

using codegen::cuda::LaunchShape;
using codegen::cuda::Schedule;

cache::Compiled Compile(const codegen::Launch& launch, const Schedule& schedule, std::string_view arch) {
  const codegen::cuda::Source source = EmitKernel(launch.kernel, schedule, codegen::cuda::GetArchitecture(arch));
  auto [text, output] = CompileWithoutSpills(source, arch);
  LogDebug("NVRTC compiled {} for {} blocks of {} threads\n{}", launch.label.op, source.launch.blocks,
           source.launch.threads, output.log);
  cache::Bytes binary(sizeof(LaunchShape) + output.cubin.size());
  std::memcpy(binary.data(), &source.launch, sizeof(LaunchShape));
  std::memcpy(binary.data() + sizeof(LaunchShape), output.cubin.data(), output.cubin.size());
  return {std::move(binary), std::move(text)};
}

}  // namespace

std::string BoundRegisters(const codegen::cuda::Source& source, std::int64_t min_blocks) {
  return fmt::format("#define {} {}\n{}", codegen::cuda::kMinBlocksMacro, min_blocks, source.text);
}

CompiledSource CompileWithoutSpills(const codegen::cuda::Source& source, std::string_view arch) {
  for (std::int64_t min_blocks = source.min_blocks;; min_blocks = min_blocks * 3 / 4) {
    CompiledSource compiled{BoundRegisters(source, min_blocks)};
    compiled.output = CompileWithNvrtc(compiled.text, arch);
    if (min_blocks == 1 || ParseResourceUsage(compiled.output.log).spill_bytes == 0) return compiled;
  }
}

ResourceUsage ParseResourceUsage(std::string_view log) {
  // For each entry point, ptxas prints its name, then "N bytes spill stores" and "Used N registers".
  log.remove_prefix(std::min(log.find(codegen::cuda::kAlignedEntry), log.size()));
  const auto parse_number_before = [&](std::string_view unit) {
    const std::size_t end = log.find(unit);
    std::int64_t number = 0;
    if (end != std::string_view::npos)
      std::from_chars(log.data() + log.rfind(' ', end - 1) + 1, log.data() + end, number);
    return number;
  };
  return {.register_count = parse_number_before(" registers"),
          .spill_bytes = parse_number_before(" bytes spill stores")};
}

LaunchShape CudaKernel::launch() const {
  LaunchShape shape;
  std::memcpy(static_cast<void*>(&shape), binary_->data(), sizeof(shape));
  return shape;
}

std::vector<CudaKernel> FetchCudaKernels(const codegen::Plan& plan, std::span<const Schedule> schedules,
                                         std::string_view arch, bool use_cache, CompileStats& stats) {
  CheckArchName(arch);
  const std::string target = fmt::format("{} {}", arch, GetNvrtcFlags());
  std::vector<cache::Result> fetched(plan.launches.size());
  const auto fetch = [&](std::size_t i) {
    PollInterrupt();
    const Schedule schedule = schedules.empty() ? Schedule() : ClampSchedule(schedules[i]);
    fetched[i] = FetchBinary({.launch = plan.launches[i],
                              .target = target,
                              .schedule = ToString(schedule),
                              .producer = "NVRTC",
                              .use_cache = use_cache,
                              .producer_version = GetNvrtcVersion},
                             [&] { return Compile(plan.launches[i], schedule, arch); });
  };
  ParallelFor(fetched.size(), fetch, tbb::simple_partitioner());

  std::vector<CudaKernel> kernels;
  for (const cache::Result& result : fetched) {
    CountKernel(result, stats);
    kernels.emplace_back(result.binary);
  }
  return kernels;
}

}  // namespace shapejit::jit
