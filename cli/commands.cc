#include "cli/commands.h"

#include <fmt/core.h>

#include "cli/array_files.h"
#include "shapejit/benchmark.h"
#include "shapejit/check.h"
#include "shapejit/error.h"
#include "shapejit/system.h"
#include "shapejit/tune.h"

namespace shapejit::cli {
namespace {

std::vector<Literal> LoadOrGenerateInputs(const Module& module, const Arguments& arguments) {
  if (arguments.input_paths.empty()) return RandomInputs(module);
  return LoadInputs(arguments.input_paths, module.ParameterShapes());
}

}  // namespace

void RunCommand(const Arguments& arguments) {
  const Module module = Module::Load(arguments.module_path);
  const std::size_t result_count = module.ResultShapes().size();
  if (!arguments.output_paths.empty() && arguments.output_paths.size() != result_count) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("got {} --output, but the module returns {}: {}", arguments.output_paths.size(),
                            result_count, Shape::Tuple(module.ResultShapes()).ToString()));
  }
  CheckDestinations(arguments.output_paths, {arguments.module_path});  // A result may replace an input.
  const std::vector<Literal> inputs = LoadOrGenerateInputs(module, arguments);
  const Executable executable = Compile(module, arguments.options);
  if (arguments.stats) {
    const CompileStats& stats = executable.stats();
    fmt::print(stderr, "kernels={} compiled={} loaded={} compile_us={}\n", stats.kernels, stats.compiled, stats.loaded,
               stats.compile_us);
  }
  const std::vector<Literal> results = executable.Run(inputs);
  if (arguments.check) {
    if (const auto mismatch = FindMismatch(module, inputs, results)) {
      throw Error(ErrorCode::kInternal, fmt::format("{}: check failed: {}", arguments.module_path, *mismatch));
    }
    fmt::print(stderr, "check passed: the results match the reference\n");
  }
  if (arguments.output_paths.empty()) {
    for (const Literal& result : results) fmt::print("{}\n", result.ToString());
  } else {
    SaveResults(arguments.output_paths, results);
  }
}

void EmitCommand(const Arguments& arguments) {
  const std::string text = Emit(Module::Load(arguments.module_path), StageNamed(arguments.stage), arguments.options);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

void BenchCommand(const Arguments& arguments) {
  const Module module = Module::Load(arguments.module_path);
  const std::vector<Literal> inputs = LoadOrGenerateInputs(module, arguments);
  const Executable executable = Compile(module, arguments.options);
  const Timing timing = Benchmark(executable, inputs);
  const CompileStats& stats = executable.stats();
  const std::string_view target = NameOf(executable.options().target);
  const double gigabytes = static_cast<double>(timing.bytes) * 1e-9;
  const double fraction_of_copy = timing.copy_seconds / timing.run_seconds;
  if (arguments.json) {
    fmt::print(R"({{"target": "{}", "kernels": {}, "compiled": {}, "loaded": {}, "compile_us": {}, "run_us": {:.6g}, )"
               R"("bytes": {}, "gb_per_s": {:.4g}, "copy_gb_per_s": {:.4g}, "share_of_copy": {:.4g}}})"
               "\n",
               target, stats.kernels, stats.compiled, stats.loaded, stats.compile_us, timing.run_seconds * 1e6,
               timing.bytes, gigabytes / timing.run_seconds, gigabytes / timing.copy_seconds, fraction_of_copy);
    return;
  }
  fmt::print("target   {}\n", target);
  if (!executable.options().schedule.empty()) fmt::print("schedule {}\n", executable.options().schedule);
  fmt::print("compile  {} (kernels: {} generated, {} from the cache)\n",
             tune::FormatDuration(static_cast<double>(stats.compile_us) * 1e-6), stats.compiled, stats.loaded);
  fmt::print("run      {}\n", tune::FormatDuration(timing.run_seconds));
  fmt::print("speed    {:.2f} GB/s, {:.0f}% of a plain copy's {:.2f} GB/s\n", gigabytes / timing.run_seconds,
             fraction_of_copy * 100, gigabytes / timing.copy_seconds);
}

void InfoCommand() {
  for (const auto& [name, value] : DescribeSystem()) fmt::print("{:<9}{}\n", name, value);
}

}  // namespace shapejit::cli
