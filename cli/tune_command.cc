#include "cli/tune_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "cli/array_files.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "shapejit/error.h"
#include "support/files.h"

namespace shapejit::cli {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(50);

tune::Result LoadRecording(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  in.peek();  // Opening a directory succeeds; reading it fails.
  if (in.fail()) throw Error(ErrorCode::kIo, fmt::format("{}: {}", path, std::strerror(errno)));
  std::ostringstream text;
  text << in.rdbuf();
  return tune::FromT4(text.view(), path);
}

tune::Result SearchOrReplay(const Arguments& arguments, const TuneArguments& tuning) {
  const ProgressBar bar("Tuning");
  tune::Options options = tuning.options;
  options.progress = [&, last_draw_time =
                             std::chrono::steady_clock::time_point()](const tune::Progress& progress) mutable {
    if (std::chrono::steady_clock::now() < last_draw_time + kRedrawInterval) return;
    last_draw_time = std::chrono::steady_clock::now();
    const tune::Search& search = progress.search;
    bar.Show(progress.fraction, fmt::format("{} evaluations, best {:.2f}x", search.evaluations(),
                                            search.trials().front().seconds / search.best().seconds));
  };
  if (!tuning.replay_path.empty()) return tune::Replay(LoadRecording(tuning.replay_path), options);
  const Module module = Module::Load(arguments.module_path);
  if (!arguments.input_paths.empty()) options.inputs = LoadInputs(arguments.input_paths, module.ParameterShapes());
  options.always_reference = arguments.check;
  return tune::Tune(module, arguments.options, options);
}

void PrintSummary(const tune::Result& result) {
  const auto row = [&](const char* name, double seconds, const std::string& schedule) {
    return Row{name, tune::FormatDuration(seconds), fmt::format("{:.2f}x", result.default_seconds / seconds),
               result.floor_seconds > 0 ? fmt::format("{:.2f}", seconds / result.floor_seconds) : "", schedule};
  };
  PrintTable({{"KERNEL", "TIME", "SPEED-UP", "OVER FLOOR", "SCHEDULE"},
              row("default", result.default_seconds, ""),
              row("best", result.best_seconds, result.schedule.empty() ? "the default" : result.schedule)});
  const tune::Search& search = result.search;
  const auto failed = std::ranges::count_if(search.trials(), [](const tune::Trial& trial) {
    return trial.is_evaluation && trial.outcome != tune::Outcome::kCorrect;
  });
  fmt::print("\nEvaluations: {} ({} resumed, {} failed) in {:.2f} s. Schedules: {}. Stopped because {}.\n",
             search.evaluations(), result.resumed, failed, result.elapsed_seconds, search.space().Size(),
             NameOf(result.stop));
  for (const std::string& note : result.notes) fmt::print("Note: {}.\n", note);
  if (!result.record_path.empty()) fmt::print("Recorded in {}\n", result.record_path);
}

}  // namespace

bool AddKnob(std::string_view text, tune::Options& options) {
  const std::string_view name = text.substr(0, text.find('='));
  std::vector<std::int64_t>& values = options.knobs[std::string(name)];
  for (const char* cursor = text.begin() + name.size(); cursor != text.end();) {
    const auto [end, error] = std::from_chars(cursor + 1, text.end(), values.emplace_back());
    if (error != std::errc() || (end != text.end() && *end != ',')) return false;
    cursor = end;
  }
  return !name.empty();
}

void TuneCommand(const Arguments& arguments, const TuneArguments& tuning) {
  std::vector<std::string> destinations = {tuning.results_path, tuning.report_path};
  std::erase(destinations, "");
  std::vector<std::string> sources = arguments.input_paths;
  sources.insert(sources.end(), {arguments.module_path, tuning.replay_path});
  CheckDestinations(destinations, sources);
  const tune::Result result = SearchOrReplay(arguments, tuning);
  PrintSummary(result);
  // The files may go to standard output too, and then follow the summary. Main reports a failure of that stream.
  std::fflush(stdout);
  if (!tuning.results_path.empty()) WriteOutputFile(tuning.results_path, ToT4(result));
  if (!tuning.report_path.empty()) WriteOutputFile(tuning.report_path, ToHtml(result));
  if (tuning.replay_path.empty() && arguments.options.cache && result.record_path.empty())
    throw Error(ErrorCode::kIo, "the tuning record was not stored, so later compiles will not use this result");
}

}  // namespace shapejit::cli
