#include "shapejit/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "ir/limits.h"
#include "runtime/backend.h"
#include "runtime/device_arguments.h"
#include "runtime/engines.h"
#include "runtime/tuning/record_store.h"
#include "shapejit/system.h"
#include "support/error.h"
#include "support/float_mode.h"
#include "support/log.h"

namespace shapejit {
namespace {

constexpr std::array<std::string_view, 5> kTargetNames = {"cpu", "avx512", "avx2", "cuda", "reference"};
constexpr std::array<std::string_view, 5> kStageNames = {"hlo", "kernels", "asm", "cuda", "ptx"};

std::ptrdiff_t ParseEnumerator(std::string_view name, std::span<const std::string_view> names, std::string_view kind) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) ThrowError("unknown {} '{}'; expected one of {}", kind, name, fmt::join(names, ", "));
  return found - names.begin();
}

Dims ResolveStrides(std::size_t parameter, const Shape& shape, const Dims& requested) {
  Dims strides = shape.Strides();
  if (requested.empty()) return strides;
  if (requested.size() != strides.size()) {
    ThrowError("parameter {} is {}, but has {} strides", parameter, shape.ToString(), requested.size());
  }
  if (shape.ElementCount() == 0) return strides;
  double span_elements = 0;
  for (int d = 0; d < shape.rank(); ++d) {
    if (shape.dims()[d] == 1) continue;  // Its stride is never used, so it must not affect the cache key.
    strides[d] = requested[d];
    span_elements += std::abs(static_cast<double>(requested[d])) * static_cast<double>(shape.dims()[d] - 1);
  }
  if (span_elements > ir::kMaxElements) {
    ThrowError("the strides ({}) of parameter {} span more than {} elements", fmt::join(requested, ", "), parameter,
               ir::kMaxElements);
  }
  return strides;
}

CompileOptions ResolveOptions(CompileOptions options, const std::vector<Shape>& parameters) {
  if (options.threads < 0) ThrowError("threads is {}; expected a count, or 0 for all cores", options.threads);
  if (options.device < 0) ThrowError("device is {}; expected a GPU's ordinal", options.device);
  if (options.target == Target::kCpu) options.target = BestCpuTarget();
  std::vector<Dims>& strides = options.parameter_strides;
  if (strides.empty()) strides.resize(parameters.size());
  if (strides.size() != parameters.size()) {
    ThrowError("the module takes {} inputs, but got strides for {}", parameters.size(), strides.size());
  }
  for (std::size_t i = 0; i < strides.size(); ++i) strides[i] = ResolveStrides(i, parameters[i], strides[i]);
  return options;
}

std::int64_t GetElapsedMicroseconds(std::chrono::steady_clock::time_point start) {
  return (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
}

inline void CheckBufferCounts(const Executable& executable, std::size_t input_count, std::size_t output_count) {
  const std::size_t parameter_count = executable.parameter_shapes().size();
  const std::size_t result_count = executable.result_shapes().size();
  if (input_count != parameter_count || output_count != result_count) [[unlikely]] {
    ThrowError("the module takes {} inputs and {} outputs, but got {} and {}", parameter_count, result_count,
               input_count, output_count);
  }
}

std::unique_ptr<Engine> MakeEngine(const ir::Module& module, const CompileOptions& options, CompileStats& stats) {
  if (options.target == Target::kReference) return MakeReferenceEngine(module, options);
  return GetBackend(options.target).MakeEngine(module, options, stats);
}

}  // namespace

std::string_view NameOf(Target target) { return kTargetNames.at(static_cast<std::size_t>(target)); }
Target TargetNamed(std::string_view name) { return static_cast<Target>(ParseEnumerator(name, kTargetNames, "target")); }
Stage StageNamed(std::string_view name) { return static_cast<Stage>(ParseEnumerator(name, kStageNames, "stage")); }

struct Executable::State {
  Module module;
  std::vector<Shape> parameter_shapes;
  std::vector<Shape> result_shapes;
  CompileOptions options;
  CompileStats stats;
  std::unique_ptr<Engine> engine;
};

Executable::Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const Module& Executable::module() const { return state_->module; }
const CompileOptions& Executable::options() const { return state_->options; }
const CompileStats& Executable::stats() const { return state_->stats; }
const std::vector<Shape>& Executable::parameter_shapes() const { return state_->parameter_shapes; }
const std::vector<Shape>& Executable::result_shapes() const { return state_->result_shapes; }
const Engine& Executable::engine() const { return *state_->engine; }

std::size_t Executable::workspace_bytes() const { return engine().workspace_bytes(); }

void Executable::Run(std::span<const void* const> inputs, std::span<void* const> outputs, void* stream) const {
  CheckBufferCounts(*this, inputs.size(), outputs.size());
  engine().Run(inputs.data(), outputs.data(), stream);
}

void Executable::Run(std::span<const void* const> inputs, std::span<void* const> outputs,
                     std::span<std::byte> workspace, void* stream) const {
  CheckBufferCounts(*this, inputs.size(), outputs.size());
  if (workspace.size() < workspace_bytes())
    ThrowError("the workspace has {} bytes; expected at least workspace_bytes(), {}", workspace.size(),
               workspace_bytes());
  engine().RunInWorkspace(inputs.data(), outputs.data(), workspace.data(), stream);
}

std::vector<Literal> Executable::Run(const std::vector<Literal>& inputs) const {
  DeviceArguments arguments(*this, inputs);
  arguments.Run();
  return arguments.DownloadResults();
}

Executable Compile(const Module& module, const CompileOptions& options) {
  const StandardFloatMode mode;
  const auto start = std::chrono::steady_clock::now();
  auto state = std::make_shared<Executable::State>(Executable::State{
      .module = module, .parameter_shapes = module.ParameterShapes(), .result_shapes = module.ResultShapes()});
  state->options = WithTunedSchedule(module.ir(), ResolveOptions(options, state->parameter_shapes));
  state->engine = MakeEngine(module.ir(), state->options, state->stats);
  state->stats.compile_us = GetElapsedMicroseconds(start);
  LogDebug("compiled {} for {}: {} kernels in {} us", module.ir().name, NameOf(state->options.target),
           state->stats.kernels, state->stats.compile_us);
  return Executable(std::move(state));
}

CompileStats Precompile(const Module& module, const CompileOptions& options) {
  const StandardFloatMode mode;
  const auto start = std::chrono::steady_clock::now();
  CompileStats stats;
  if (options.target == Target::kReference) return stats;
  const Backend& backend = GetBackend(options.target);
  const CompileOptions untuned = ResolveOptions(options, module.ParameterShapes());
  const CompileOptions tuned = WithTunedSchedule(module.ir(), untuned);
  // The cache may be shipped to another model of device, where the record does not apply.
  if (tuned.schedule != untuned.schedule) backend.Precompile(module.ir(), untuned, stats);
  backend.Precompile(module.ir(), tuned, stats);
  stats.compile_us = GetElapsedMicroseconds(start);
  return stats;
}

std::string Emit(const Module& module, Stage stage, const CompileOptions& options) {
  const StandardFloatMode mode;
  if (stage == Stage::kHlo) return module.ToString();
  CompileOptions stage_options = options;
  if (stage == Stage::kCuda || stage == Stage::kPtx) stage_options.target = Target::kCuda;
  if (stage_options.target == Target::kReference)
    ThrowError("the target 'reference' generates no kernels; its only stage is hlo");
  stage_options = WithTunedSchedule(module.ir(), ResolveOptions(stage_options, module.ParameterShapes()));
  return GetBackend(stage_options.target).EmitStage(module.ir(), stage, stage_options);
}

}  // namespace shapejit
