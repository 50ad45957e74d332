#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/executable.h"
#include "shapejit/export.h"

// Finds a module's fastest schedule by measurement. docs/tuning.md is the manual.
namespace shapejit::tune {

struct Knob {
  std::string name;
  std::vector<std::int64_t> values;  // Ascending.
  int default_index = 0;

  bool operator==(const Knob&) const = default;
};

// For each knob of a space, an index into its values.
using Point = std::vector<int>;

struct SHAPEJIT_EXPORT Space {
  std::vector<Knob> knobs;
  std::vector<Point> recorded;  // In a replay, the only points that there are, sorted. Otherwise empty.

  std::uint64_t Size() const;  // It saturates.
  Point At(std::uint64_t index) const;
  bool Contains(const Point& point) const;
  Point Default() const;
  // The knobs that are not at their defaults, as in "threads=1 unroll=2".
  std::string Describe(const Point& point) const;
};

enum class Outcome : std::uint8_t { kCorrect, kWrong, kCompileFailed, kRunFailed, kTimedOut, kNotInSpace };

// As the T4 format spells it: "correct", "correctness", "compile", "runtime", "timeout" or "constraints".
SHAPEJIT_EXPORT std::string_view NameOf(Outcome outcome);

struct Trial {
  Point point;
  Outcome outcome = Outcome::kCorrect;
  std::string error;
  // Of one run: the median ratio to the default in alternating batches, times the default's time. Infinite on failure.
  double seconds = std::numeric_limits<double>::infinity();
  std::vector<double> samples;  // The seconds of one run in each batch, as measured.

  std::uint64_t code = 0;      // A hash of the binaries and their launches. 0: unknown.
  bool is_evaluation = true;   // False if it took its result from an earlier trial with the same code, or has none.
  double compile_seconds = 0;  // These three are what the evaluation cost.
  double check_seconds = 0;
  double timing_seconds = 0;
};

// A strategy's input: the space, and the trials so far. The first is always the default's.
class SHAPEJIT_EXPORT Search {
 public:
  Search() = default;
  Search(Space space, std::uint64_t seed);

  const Space& space() const { return space_; }
  std::uint64_t seed() const { return seed_; }
  const std::vector<Trial>& trials() const { return trials_; }
  int evaluations() const { return evaluations_; }
  const Trial& best() const { return trials_.at(best_); }
  // Null if the point has not been tried.
  const Trial* Find(const Point& point) const;
  bool IsExhausted() const { return covered_ >= space_.Size(); }

  // For the tuner. The point must be new.
  void Add(Trial trial);

 private:
  Space space_;
  std::uint64_t seed_ = 0;
  std::vector<Trial> trials_;
  std::map<Point, std::size_t> by_point_;
  std::size_t best_ = 0;
  std::uint64_t covered_ = 0;
  int evaluations_ = 0;
};

// Returns the next point to try, or std::nullopt to end the search. Each search works on a copy, which may keep state.
using Strategy = std::function<std::optional<Point>(const Search&)>;

// "exhaustive", "random", "local" and "guided".
SHAPEJIT_EXPORT std::vector<std::string> StrategyNames();
SHAPEJIT_EXPORT Strategy StrategyNamed(std::string_view name);

struct Progress {
  double fraction;  // Of the budget or of the space, whichever is further along.
  const Search& search;
};

struct Options {
  static constexpr double kDefaultSeconds = 5;

  std::string strategy = "guided";
  Strategy custom_strategy;  // If set, `strategy` only names it in the results.
  std::uint64_t seed = 0;

  // The first budget to run out ends the search. With neither, Tune takes kDefaultSeconds and Replay has no limit.
  std::optional<double> seconds;
  std::optional<int> evaluations;
  bool stop_near_floor = true;

  // Called after each proposal. What it throws ends the search, which can then be resumed.
  std::function<void(const Progress&)> progress;

  // Replay ignores the rest.

  // If any are named, only these knobs are searched. An empty list of values keeps the standard ones.
  std::map<std::string, std::vector<std::int64_t>> knobs;
  std::vector<Literal> inputs;    // Empty: seeded random values.
  bool cold = false;              // Time with the inputs and results out of the caches.
  bool resume = true;             // False discards the measurements of earlier searches.
  bool always_reference = false;  // Check the default and the winner against the reference, however long it takes.
};

enum class Stop : std::uint8_t { kBudget, kNearFloor, kExhausted, kStrategyEnded, kStalled };

SHAPEJIT_EXPORT std::string_view NameOf(Stop stop);

struct Result {
  std::string signature;  // "(f32[8,64]) -> f32[8]"
  std::string target;
  std::string device;
  int threads = 0;  // The most that a run may use. 0 on a GPU.
  bool cold = false;

  std::string strategy;
  Search search;
  int resumed = 0;  // The evaluations that came from earlier searches.
  Stop stop = Stop::kBudget;
  double elapsed_seconds = 0;  // In a replay, what the evaluations cost when they were recorded.

  // The winner, as Space::Describe writes it. Empty if nothing beat the default by more than the noise.
  std::string schedule;
  // From the final measurement, which is separate from the search's.
  double default_seconds = 0;
  double best_seconds = 0;
  double floor_seconds = 0;  // Of moving the inputs and results with no arithmetic. 0: unknown.

  std::string record_path;  // Empty if nothing was stored.
  std::vector<std::string> notes;
  std::string timestamp;  // When the measurements began, in ISO 8601. Empty if a recording does not say.

  double Speedup() const { return default_seconds / best_seconds; }
};

// Searches on this machine, and records the winner for later compiles. If `compile.cache` is false it reads and stores
// nothing. `compile.schedule` must be empty. If the record cannot be stored, it warns and leaves `record_path` empty.
SHAPEJIT_EXPORT Result Tune(const Module& module, const CompileOptions& compile = {}, const Options& options = {});

// Searches the trials of `recording`, with no hardware.
SHAPEJIT_EXPORT Result Replay(const Result& recording, const Options& options = {});

// Returns functions that each move as many bytes as `executable` reads and writes, with no arithmetic, on buffers of
// their own. The time of the fastest is the memory floor. On a GPU they only queue the work, on the null stream.
std::vector<std::function<void()>> MakeFloorRuns(const Executable& executable);

// The T4 results format, version 1.0.0. Reading takes any tuner's file whose parameters are integers.
SHAPEJIT_EXPORT std::string ToT4(const Result& result);
SHAPEJIT_EXPORT Result FromT4(std::string_view json, std::string_view file_name = "<results>");

// A self-contained page.
SHAPEJIT_EXPORT std::string ToHtml(const Result& result);

// "850 ns", "12.3 us", "4.56 ms"
SHAPEJIT_EXPORT std::string FormatDuration(double seconds);

}  // namespace shapejit::tune
