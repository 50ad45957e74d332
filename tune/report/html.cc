// The HTML report.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "shapejit/tune.h"
#include "tune/report/svg.h"

namespace shapejit::tune {
namespace {

constexpr int kWideChartPixels = 900;
constexpr int kNarrowChartPixels = 440;
constexpr int kBinCount = 40;
constexpr std::size_t kMaxRows = 10;
constexpr double kMaxPlottedRatio = 8;  // Times above this multiple of the best are clamped in the plots.

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>shapejit tuning report</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --dot: #3b82c4; --best: #e06c00; --default: #888; --floor: #2a9d5c }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 1.8em 0 .3em } p { margin: .3em 0 .8em }
code { overflow-wrap: anywhere } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em 1em .25em 0; border-bottom: 1px solid var(--faint) }
th, td:first-child, .number { white-space: nowrap } td.bar { width: 55% } td.bar div { height: 1em; background: currentColor }
.knobs { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: .5em 1em }
svg { width: 100% } text { font-size: 12px; fill: currentColor } polyline, .frame { fill: none; stroke: var(--faint) }
.dot { fill: var(--dot); opacity: .5 } .bin { fill: var(--dot) }
.best { color: var(--best) } .default { color: var(--default) } .floor { color: var(--floor) }
polyline:not(.grid) { stroke: currentColor; stroke-width: 2 } polyline.default, polyline.floor { stroke-dasharray: 6 4 }
</style></head><body>
)";

constexpr std::string_view kLegend =
    R"(Lines: <b class="best">best</b>, <b class="default">default</b>, <b class="floor">memory floor</b>.)";

std::string AbbreviateInteger(std::int64_t value) {
  if (value == INT64_MAX) return "max";
  for (const auto& [shift, unit] : {std::pair{30, 'G'}, {20, 'M'}, {10, 'K'}}) {
    if (value != 0 && value % (std::int64_t{1} << shift) == 0) return fmt::format("{}{}", value >> shift, unit);
  }
  return std::to_string(value);
}

std::string FormatSchedule(const std::string& schedule) {
  return schedule.empty() ? "the default" : "<code>" + EscapeHtml(schedule) + "</code>";
}

class Report {
 public:
  explicit Report(const Result& result) : result_(result), space_(result.search.space()) {
    for (const Trial& trial : result.search.trials()) {
      if (trial.is_evaluation) (trial.outcome == Outcome::kCorrect ? ranked_ : failed_).push_back(&trial);
    }
    std::ranges::stable_sort(ranked_, {}, &Trial::seconds);
  }

  std::string RenderPage() const {
    return std::string(kHead) + RenderSummary() + RenderFloor() + RenderConvergence() + RenderHistogram() +
           RenderKnobEffects() + RenderFastest() + RenderFailures() + "</body></html>\n";
  }

 private:
  double GetBestSeconds() const { return result_.search.best().seconds; }

  Axis MakeTimeAxis(bool with_floor) const {
    const double floor = with_floor && result_.floor_seconds > 0 ? result_.floor_seconds : GetBestSeconds();
    const double slowest =
        std::min(ranked_.empty() ? GetBestSeconds() : ranked_.back()->seconds, kMaxPlottedRatio * GetBestSeconds());
    Axis axis{"time of one run", std::min(floor, GetBestSeconds()) / 1.08,
              std::max(slowest, result_.default_seconds) * 1.08, true};
    for (const double fraction : {0.04, 0.27, 0.5, 0.73, 0.96}) {
      const double seconds = axis.low * std::pow(axis.high / axis.low, fraction);
      axis.ticks.emplace_back(seconds, FormatDuration(seconds));
    }
    return axis;
  }

  std::string RenderSummary() const {
    const Search& search = result_.search;
    std::string html =
        fmt::format("<h1>Tuning: {:.2f} times as fast as the default</h1>\n<table>\n", result_.Speedup());
    const auto row = [&](const char* name, const std::string& value) {
      html += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", name, value);
    };
    row("Problem", "<code>" + EscapeHtml(result_.signature) + "</code>");
    row("Device", EscapeHtml(fmt::format("{}, {}{}, {} caches", result_.device, result_.target,
                                         result_.threads > 0 ? fmt::format(", threads: {}", result_.threads) : "",
                                         result_.cold ? "cold" : "warm")));
    row("Search", EscapeHtml(fmt::format("{}, seed {}, {:.2f} s; stopped because {}", result_.strategy, search.seed(),
                                         result_.elapsed_seconds, NameOf(result_.stop))));
    row("Space", fmt::format("{} schedules; {} tried, of which {} had distinct code and {} failed", space_.Size(),
                             search.trials().size(), search.evaluations(), failed_.size()));
    row("Winner", FormatSchedule(result_.schedule));
    for (const std::string& note : result_.notes) row("Note", EscapeHtml(note));
    return html + "</table>\n";
  }

  std::string RenderFloor() const {
    std::string html =
        "<h2>Distance to the floor</h2>\n<p>The floor moves the same bytes with no arithmetic.</p><table>";
    const double floor = result_.floor_seconds;
    const double longest = std::max({result_.default_seconds, result_.best_seconds, floor});
    for (const auto& [name, seconds] :
         {std::pair{"default", result_.default_seconds}, {"best", result_.best_seconds}, {"floor", floor}}) {
      if (seconds == 0) continue;
      html += fmt::format(R"(<tr><td>{0}</td><td class="number">{1}</td><td class="number">{2}</td>)"
                          R"(<td class="bar {0}"><div style="width:{3:.1f}%"></div></td></tr>)",
                          name, FormatDuration(seconds),
                          floor > 0 ? fmt::format("{:.2f} &times; floor", seconds / floor) : "floor unknown",
                          100 * seconds / longest);
    }
    return html + "</table>\n";
  }

  std::string RenderConvergence() const {
    Chart chart(kWideChartPixels, 300, MakeCountAxis("evaluations", result_.search.evaluations()), MakeTimeAxis(true));
    std::vector<std::pair<double, double>> steps;
    double count = 0;
    for (const Trial& trial : result_.search.trials()) {
      count += trial.is_evaluation ? 1 : 0;
      if (!trial.is_evaluation || trial.outcome != Outcome::kCorrect) continue;
      chart.DrawDot(count, trial.seconds, "dot", FormatDuration(trial.seconds) + " " + space_.Describe(trial.point));
      if (!steps.empty() && trial.seconds >= steps.back().second) continue;
      if (!steps.empty()) steps.push_back({count, steps.back().second});
      steps.emplace_back(count, trial.seconds);
    }
    steps.emplace_back(count, GetBestSeconds());
    chart.DrawHorizontalLine(result_.default_seconds, "default");
    if (result_.floor_seconds > 0) chart.DrawHorizontalLine(result_.floor_seconds, "floor");
    chart.DrawLine(steps, "best");
    return fmt::format("<h2>Convergence</h2>\n<p>Each dot is an evaluation. {}</p>\n{}", kLegend,
                       chart.Finish("The best time after each evaluation"));
  }

  std::string RenderHistogram() const {
    const Axis time = MakeTimeAxis(true);
    std::vector<int> bins(kBinCount);
    for (const Trial* trial : ranked_)
      ++bins[std::min(static_cast<int>(time.Normalize(trial->seconds) * kBinCount), kBinCount - 1)];
    Chart chart(kWideChartPixels, 220, time, MakeCountAxis("evaluations", std::ranges::max(bins) * 1.05));
    const auto edge = [&](double bin) { return time.low * std::pow(time.high / time.low, bin / kBinCount); };
    for (int i = 0; i < kBinCount; ++i) chart.DrawBox(edge(i + 0.05), edge(i + 0.95), 0, bins[i], "bin");
    chart.DrawVerticalLine(result_.default_seconds, "default");
    if (result_.floor_seconds > 0) chart.DrawVerticalLine(result_.floor_seconds, "floor");
    chart.DrawVerticalLine(GetBestSeconds(), "best");
    const auto near =
        std::ranges::count_if(ranked_, [&](const Trial* t) { return t->seconds <= 1.05 * GetBestSeconds(); });
    return fmt::format("<h2>Spread of the space</h2>\n<p>{} of {} evaluations are within 5% of the best. {}</p>\n{}",
                       near, ranked_.size(), kLegend, chart.Finish("A histogram of the times"));
  }

  std::string RenderKnobEffect(std::size_t k) const {
    const Knob& knob = space_.knobs[k];
    const auto count = static_cast<double>(knob.values.size());
    Axis values{knob.name, -0.5, count - 0.5};
    std::vector<std::vector<double>> times(knob.values.size());
    for (const Trial& trial : result_.search.trials()) {
      if (trial.outcome == Outcome::kCorrect) times[trial.point[k]].push_back(trial.seconds);
    }
    for (int i = 0; i < count; ++i)
      values.ticks.emplace_back(i, AbbreviateInteger(knob.values[i]) + (i == knob.default_index ? "*" : ""));
    Chart chart(kNarrowChartPixels, 200, values, MakeTimeAxis(false));
    for (int i = 0; i < count; ++i) {
      std::vector<double>& sorted = times[i];
      if (sorted.empty()) continue;
      std::ranges::sort(sorted);
      const auto quartile = [&](std::size_t q) { return sorted[(sorted.size() - 1) * q / 4]; };
      chart.DrawBox(i - 0.25, i + 0.25, quartile(1), quartile(3), "dot");
      chart.DrawDot(i, quartile(2), "bin", fmt::format("median of {}: {}", sorted.size(), FormatDuration(quartile(2))));
      chart.DrawLine({{i - 0.35, sorted[0]}, {i + 0.35, sorted[0]}}, "best");
    }
    return chart.Finish("The times at each value of " + knob.name);
  }

  std::string RenderKnobEffects() const {
    std::string html = R"(<h2>Effect of each knob</h2>
<p>For each value, the middle half of the times, their median, and the <b class="best">best</b>. A star marks the
default. A strategy that seeks good schedules biases the boxes; <code>random</code> does not.</p><div class="knobs">)";
    for (std::size_t k = 0; k < space_.knobs.size(); ++k) html += RenderKnobEffect(k);
    return html + "</div>\n";
  }

  std::string RenderFastest() const {
    std::string html = "<h2>Fastest in the search</h2>\n<table>\n";
    for (std::size_t i = 0; i < std::min(ranked_.size(), kMaxRows); ++i) {
      html += fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", FormatDuration(ranked_[i]->seconds),
                          FormatSchedule(space_.Describe(ranked_[i]->point)));
    }
    return html + "</table>\n";
  }

  std::string RenderFailures() const {
    if (failed_.empty()) return "";
    std::string html = "<h2>Failures</h2>\n<table>\n";
    for (const Trial* trial : failed_) {
      html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n", NameOf(trial->outcome),
                          FormatSchedule(space_.Describe(trial->point)), EscapeHtml(trial->error));
    }
    return html + "</table>\n";
  }

  const Result& result_;
  const Space& space_;
  std::vector<const Trial*> ranked_;
  std::vector<const Trial*> failed_;
};

}  // namespace

std::string FormatDuration(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.0f} ns", seconds * 1e9);
  if (seconds < 1e-3) return fmt::format("{:.{}f} us", seconds * 1e6, seconds < 1e-5 ? 2 : 1);
  return fmt::format("{:.2f} ms", seconds * 1e3);
}

std::string ToHtml(const Result& result) { return Report(result).RenderPage(); }

}  // namespace shapejit::tune
