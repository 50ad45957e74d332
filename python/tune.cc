#include "python/tune.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <span>
#include <utility>

#include "python/interpreter.h"
#include "shapejit/tune.h"
#include "support/files.h"

namespace shapejit::python {
namespace {

// Python gets copies of everything, since it may keep them after the search.
nb::tuple DescribeSpace(const tune::Space& space) {
  nb::list knobs;
  for (const tune::Knob& knob : space.knobs) knobs.append(nb::make_tuple(knob.name, knob.values, knob.default_index));
  return nb::make_tuple(knobs, space.recorded);
}

nb::list DescribeTrials(const tune::Search& search, std::size_t first) {
  nb::list trials;
  for (const tune::Trial& trial : std::span(search.trials()).subspan(first))
    trials.append(nb::make_tuple(trial.point, trial.seconds, NameOf(trial.outcome), trial.error, trial.is_evaluation));
  return trials;
}

// `propose` takes the space, at its first call only, and the trials since its last. The caller keeps it alive.
tune::Options MakeOptions(std::string strategy, nb::handle propose, std::uint64_t seed, std::optional<double> seconds,
                          std::optional<int> evaluations, bool stop_near_floor) {
  tune::Options options{std::move(strategy), {}, seed, seconds, evaluations, stop_near_floor};
  if (propose.is_none()) return options;
  options.custom_strategy = [propose, reported_count = std::size_t{0}](const tune::Search& search) mutable {
    const ScopedGilAcquire gil;
    const nb::object space = reported_count == 0 ? nb::object(DescribeSpace(search.space())) : nb::none();
    const nb::list trials = DescribeTrials(search, std::exchange(reported_count, search.trials().size()));
    return nb::cast<std::optional<tune::Point>>(CallPython(propose, space, trials));
  };
  return options;
}

// Lets Ctrl-C end a search.
tune::Options WithProgress(tune::Options options, nb::handle callback) {
  options.progress = [callback](const tune::Progress& progress) {
    const ScopedGilAcquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!callback.is_none())
      CallPython(callback, nb::float_(progress.fraction), nb::int_(progress.search.evaluations()),
                 nb::float_(progress.search.best().seconds));
  };
  return options;
}

tune::Result TuneText(std::string_view hlo_text, std::string_view target, int threads, bool cache, int device,
                      std::vector<Dims> strides, const tune::Options& search, nb::handle progress,
                      std::map<std::string, Dims> knobs, bool cold, bool resume, bool check) {
  tune::Options options = WithProgress(search, progress);
  options.knobs = std::move(knobs);
  options.cold = cold;
  options.resume = resume;
  options.always_reference = check;
  const ScopedGilRelease gil_release;
  return tune::Tune(Module::Parse(hlo_text), {TargetNamed(target), "", threads, cache, device, std::move(strides)},
                    options);
}

tune::Result Replay(const tune::Result& recording, const tune::Options& search) {
  const ScopedGilRelease gil_release;
  return tune::Replay(recording, WithProgress(search, Py_None));
}

nb::dict MakeSummary(const tune::Result& result) {
  nb::dict summary;
  summary["schedule"] = result.schedule;
  summary["default_seconds"] = result.default_seconds;
  summary["best_seconds"] = result.best_seconds;
  summary["floor_seconds"] = result.floor_seconds;
  summary["elapsed_seconds"] = result.elapsed_seconds;
  summary["evaluations"] = result.search.evaluations();
  summary["resumed"] = result.resumed;
  summary["stopped_because"] = NameOf(result.stop);
  summary["device"] = result.device;
  summary["record_path"] = result.record_path;
  summary["notes"] = result.notes;
  return summary;
}

// Raises the subclass of OSError that `open` would, such as FileNotFoundError.
void WriteTextFile(const std::filesystem::path& path, std::string_view text) try {
  const ScopedGilRelease gil_release;
  WriteOutputFile(path, text);
} catch (const FileError& error) {
  errno = error.error_number();
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
  throw nb::python_error();
}

}  // namespace

void DefineTuning(nb::module_& module) {
  using nb::arg;
  const nb::class_<tune::Options> opaque(module, "SearchOptions");
  nb::class_<tune::Result>(module, "TuneResult")
      .def("summary", MakeSummary)
      .def("space", [](const tune::Result& result) { return DescribeSpace(result.search.space()); })
      .def("trials", [](const tune::Result& result) { return DescribeTrials(result.search, 0); })
      .def("t4", tune::ToT4)
      .def("html", tune::ToHtml);
  module.def("search_options", MakeOptions, arg(), arg().none(), arg(), arg().none(), arg().none(), arg(),
             nb::keep_alive<0, 2>());
  module.def("tune", TuneText, arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg().none(), arg(), arg(), arg(),
             arg());
  module.def("replay", Replay);
  module.def("from_t4", tune::FromT4);
  module.def("write_text_file", WriteTextFile);
  module.def("strategy_names", tune::StrategyNames);
}

}  // namespace shapejit::python
