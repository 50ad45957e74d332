// The flags of every command. CLI11 is slow to compile, so no other file includes it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <new>

#include "cli/cache_commands.h"
#include "cli/commands.h"
#include "cli/tune_command.h"
#include "shapejit/error.h"
#include "shapejit/system.h"
#include "support/signal_cleanup.h"

namespace shapejit::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kMaxThreads = 4096;

void AddCompileFlags(CLI::App& command, CompileOptions& options) {
  const std::string group = "Compilation";
  command
      .add_option_function<std::string>(
          "--target", [&](const std::string& name) { options.target = TargetNamed(name); },
          "What to compile for; cpu, the default, is the best that this CPU has")
      ->check(CLI::IsMember({"cpu", "avx512", "avx2", "cuda", "reference"}))
      ->type_name("NAME")
      ->group(group);
  command.add_option("--arch", options.arch, "The GPU architecture, such as sm_90 (default: the device's)")
      ->type_name("SM")
      ->group(group);
  command.add_option("--device", options.device, "The GPU's ordinal (default: 0)")->type_name("N")->group(group);
  command.add_option("--threads", options.threads, "The maximum number of CPU threads (default: all cores)")
      ->check(CLI::Range(1, kMaxThreads).description(""))
      ->type_name("N")
      ->group(group);
  command.add_flag_callback(
             "--no-cache", [&] { options.cache = false; }, "Generate every kernel, and keep none")
      ->group(group);
}

CLI::App& AddModuleCommand(CLI::App& app, const char* name, const char* summary, Arguments& arguments,
                           void (*action)(const Arguments&)) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.add_option("module", arguments.module_path, "A file of HLO text")->required()->type_name("M.hlo");
  AddCompileFlags(command, arguments.options);
  command
      .add_option("--schedule", arguments.options.schedule,
                  "Knobs such as 'tile_bytes=4096 unroll=2' (default: the tuned ones, if any)")
      ->type_name("KNOBS")
      ->group("Compilation");
  command.callback([&arguments, action] { action(arguments); });
  return command;
}

void AddInputFlag(CLI::App& command, Arguments& arguments) {
  command
      .add_option("-i,--input", arguments.input_paths,
                  "One for each parameter, in order (default: seeded random values)")
      ->allow_extra_args(false)
      ->type_name("X.npy");
}

void AddModuleCommands(CLI::App& app, Arguments& arguments) {
  CLI::App& run = AddModuleCommand(app, "run", "Compile a module and run it", arguments, RunCommand);
  AddInputFlag(run, arguments);
  run.add_option("-o,--output", arguments.output_paths, "One for each result, tuples depth first (default: print them)")
      ->allow_extra_args(false)
      ->type_name("Y.npy");
  run.add_flag("--check", arguments.check, "Compare the results with the reference interpreter's");
  run.add_flag("--stats", arguments.stats, "Print kernel counts and the compile time to standard error");
  run.footer("Example:\n  shapejit run pool.hlo --input x.npy --output y.npy --check");

  CLI::App& emit = AddModuleCommand(app, "emit", "Print a module at one stage of compilation", arguments, EmitCommand);
  emit.add_option("--stage", arguments.stage, "The parsed module, its plan, x86 assembly, CUDA source or PTX")
      ->required()
      ->check(CLI::IsMember({"hlo", "kernels", "asm", "cuda", "ptx"}))
      ->type_name("NAME");
  emit.footer("Example:\n  shapejit emit pool.hlo --stage ptx --arch sm_90");

  CLI::App& bench =
      AddModuleCommand(app, "bench", "Time a module against a plain copy of as many bytes", arguments, BenchCommand);
  AddInputFlag(bench, arguments);
  bench.add_flag("--json", arguments.json, "Print one JSON object");
  bench.footer("Example:\n  shapejit bench pool.hlo --threads 1 --no-cache");
}

void AddTuneCommand(CLI::App& app, Arguments& arguments, TuneArguments& tuning) {
  CLI::App& command = *app.add_subcommand("tune", "Find a module's fastest schedule here, for all later compiles");
  tune::Options& options = tuning.options;
  CLI::Option* module = command.add_option("module", arguments.module_path, "A file of HLO text")->type_name("M.hlo");
  AddInputFlag(command, arguments);
  const auto add_knobs = [&options](const std::vector<std::string>& knobs) {
    for (const std::string& knob : knobs) {
      if (!AddKnob(knob, options)) throw CLI::ValidationError("--knob", "expected NAME or NAME=1,2,4, but got " + knob);
    }
  };
  command.add_option_function<std::vector<std::string>>("--knob", add_knobs, "Search only the knobs named this way")
      ->allow_extra_args(false)
      ->type_name("NAME[=V,...]");
  command.add_flag("--cold", options.cold, "Time with the inputs and results out of the caches");
  command.add_flag_callback(
      "--fresh", [&] { options.resume = false; }, "Discard the measurements of earlier searches, instead of resuming");
  command.add_flag("--check", arguments.check, "Compare the winner with the reference, however large the module");
  AddCompileFlags(command, arguments.options);
  const std::vector<CLI::Option*> hardware_options =
      command.get_options([&](auto* o) { return o != module && o != command.get_help_ptr(); });

  const auto add_to_search_group = [](CLI::Option* option, const char* type) {
    return option->type_name(type)->group("Search");
  };
  add_to_search_group(command.add_option("--budget", options.seconds, "For the whole command (default: 5)"), "SECONDS")
      ->check(CLI::Range(0.001, 1e9).description(""));
  add_to_search_group(
      command.add_option("--evaluations", options.evaluations, "The maximum number of distinct binaries to time"), "N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  add_to_search_group(command.add_option("--strategy", options.strategy, "How to choose candidates (default: guided)"),
                      "NAME")
      ->check(CLI::IsMember(tune::StrategyNames()));
  add_to_search_group(command.add_option("--seed", options.seed, "For the strategy (default: 0)"), "N")
      ->check(CLI::Range(std::int64_t{0}, INT64_MAX).description(""));
  add_to_search_group(
      command.add_flag_callback(
          "--no-early-stop", [&] { options.stop_near_floor = false; }, "Continue even near the memory floor"),
      "");
  add_to_search_group(command.add_option("--results", tuning.results_path, "Write every trial, in the T4 format"),
                      "R.json");
  add_to_search_group(command.add_option("--report", tuning.report_path, "Write a page of plots"), "R.html");
  add_to_search_group(command.add_option("--replay", tuning.replay_path, "Search recorded results, with no hardware"),
                      "R.json");
  command.callback([&arguments, &tuning, hardware_options] {
    for (const CLI::Option* option : hardware_options) {  // Option::excludes would clutter the help.
      if (!tuning.replay_path.empty() && option->count() > 0) throw CLI::ExcludesError("--replay", option->get_name());
    }
    if (arguments.module_path.empty() && tuning.replay_path.empty()) throw CLI::RequiredError("A module or --replay");
    TuneCommand(arguments, tuning);
  });
  command.footer(
      "Examples:\n  shapejit tune pool.hlo --budget 10 --results r.json --report r.html\n"
      "  shapejit tune --replay r.json --strategy random --evaluations 20");
}

void AddFilterFlags(CLI::App& command, CacheFilter& filter) {
  const std::string group = "Filters, each a part of the column's text";
  command.add_option("--op", filter.op, "Such as reduce-window")->group(group);
  command.add_option("--shape", filter.shapes, "Such as f32[8,64")->group(group);
  command.add_option("--layout", filter.layouts, "Such as {1,0}")->group(group);
  command.add_option("--window", filter.window, "Such as 3x3")->group(group);
  command.add_option("--target", filter.target, "Such as avx2 or sm_90")->group(group);
}

void AddPruneFlags(CLI::App& command, PruneLimits& limits) {
  const auto set_size = [&limits](const std::string& text) {
    try {
      limits.max_bytes = ParseByteSize(text);
    } catch (const Error& error) {
      throw CLI::ValidationError("--max-size", error.what());
    }
  };
  const CLI::Validator not_negative = CLI::Range(std::int64_t{0}, INT64_MAX).description("");
  const std::map<std::string, std::int64_t> seconds = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  command.add_option_function<std::string>("--max-size", set_size, "Such as 200M")->type_name("SIZE");
  command.add_option("--max-entries", limits.max_entries, "How many kernels to keep")
      ->check(not_negative)
      ->type_name("N");
  command
      .add_option_function<std::int64_t>(
          "--max-age", [&limits](std::int64_t age) { limits.max_age = std::chrono::seconds(age); },
          "Time since the last use, such as 30d, 12h, 5m or 10s")
      ->transform(CLI::AsNumberWithUnit(seconds, CLI::AsNumberWithUnit::UNIT_REQUIRED).description(""))
      ->check(not_negative)
      ->type_name("AGE");
  command.footer("With no flag, it prunes to the cache's own limits.");
}

void AddCacheCommands(CLI::App& app, CacheArguments& arguments) {
  CLI::App& cache = *app.add_subcommand("cache", "Inspect, trim, warm and move the cache of compiled kernels");
  const auto add = [&](const char* name, const char* summary, void (*action)(const CacheArguments&)) -> CLI::App& {
    CLI::App& command = *cache.add_subcommand(name, summary);
    command.add_flag("--json", arguments.json, "Print JSON");
    command.callback([&arguments, action] { action(arguments); });
    return command;
  };
  AddFilterFlags(add("list", "List the kernels, most recently used first", CacheListCommand), arguments.filter);
  add("show", "Print a kernel's key, schedule, and assembly or source", CacheShowCommand)
      .add_option("id", arguments.id, "An id from list, or the start of one")
      ->required();
  add("stats", "Show the directories, their sizes and the limits", CacheStatsCommand);
  add("verify", "Check every entry, and exit with 1 if any is corrupt", CacheVerifyCommand)
      .add_flag("--remove", arguments.remove, "Delete the corrupt entries");
  AddPruneFlags(add("prune", "Remove the least recently used kernels", CachePruneCommand), arguments.limits);
  add("clear", "Remove every kernel, and keep the tuning records", CacheClearCommand);

  CLI::App& warm = add("warm", "Compile modules ahead of time, for any target", CacheWarmCommand);
  warm.add_option("modules", arguments.module_paths, "Files of HLO text")->required()->type_name("M.hlo");
  AddCompileFlags(warm, arguments.options);
  warm.remove_option(warm.get_option("--no-cache"));
  warm.footer("Example:\n  shapejit cache warm models/*.hlo --target cuda --arch sm_90");

  CLI::App& export_command = add("export", "Write the kernels and tuning records to a bundle", CacheExportCommand);
  export_command.add_option("file", arguments.bundle_path, "Such as kernels.tar.gz")->required();
  AddFilterFlags(export_command, arguments.filter);
  add("import", "Check a bundle, and add what it holds", CacheImportCommand)
      .add_option("file", arguments.bundle_path, "A bundle that you trust: it holds machine code")
      ->required();

  cache.require_subcommand(1);
  cache.footer(
      "Environment:\n"
      "  SHAPEJIT_CACHE_DIR             The cache directory (default: ~/.cache/shapejit)\n"
      "  SHAPEJIT_CACHE_READ_ONLY_DIRS  More directories to load from, separated by colons\n"
      "  SHAPEJIT_CACHE_MAX_SIZE        The maximum size on disk (default: 1G)\n"
      "  SHAPEJIT_CACHE_MAX_ENTRIES     The maximum number of kernels on disk (default: 100000)\n"
      "  SHAPEJIT_CACHE_MAX_MEMORY      The maximum size in memory (default: 64M)\n"
      "  SHAPEJIT_CACHE_FORBID_COMPILE  1 makes a kernel that is not in the cache an error");
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles tensor programs in HLO text into kernels made for their exact shapes.", "shapejit");
  app.set_version_flag("--version", "shapejit " + std::string(Version()));
  app.require_subcommand(0, 1);

  Arguments arguments;
  AddModuleCommands(app, arguments);
  TuneArguments tune_arguments;
  AddTuneCommand(app, arguments, tune_arguments);
  CacheArguments cache_arguments;
  AddCacheCommands(app, cache_arguments);
  app.add_subcommand("info", "Show the instruction set, threads, GPUs, NVRTC and cache in use")->callback(InfoCommand);

  // Set last, or every command would inherit it.
  app.footer(
      "Environment:\n"
      "  SHAPEJIT_CACHE_DIR          Where compiled kernels are kept (default: ~/.cache/shapejit)\n"
      "  SHAPEJIT_LOG                debug shows what is compiled, and why\n\n"
      "Exit status: 0 success, 1 bad input or a failed run or check, 2 wrong usage.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kExitUsage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    std::perror("cannot write to standard output");
    return kExitFailure;
  }
  return 0;
}

}  // namespace
}  // namespace shapejit::cli

int main(int argc, char** argv) {
  try {
    shapejit::InstallSignalCleanup();
    return shapejit::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return shapejit::cli::kExitFailure;
}
