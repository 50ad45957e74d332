#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/tuning/schedules.h"
#include "shapejit/tune.h"
#include "support/files.h"

namespace shapejit::tune {

// An evaluation that is independent of the space and of the machine's load: `trial.point` is empty, and `trial.seconds`
// is the ratio to the baseline's time.
struct Measurement {
  std::string generator;
  Settings schedule;
  Trial trial;
};

// One line of JSON.
std::string EncodeMeasurement(const Measurement& measurement);
// Returns nullopt if `line` is corrupt.
std::optional<Measurement> DecodeMeasurement(std::string_view line);

// A problem's measurements at one thread count, appended as they are made. Several tuners may append at once. A journal
// only lets a later search resume, so an I/O error does not throw: it logs one warning, and stops the writing.
class Journal {
 public:
  // Opens or creates the file in the cache directory. Unless `resume`, it starts empty.
  Journal(const std::string& problem, bool cold, bool resume);

  // What any generator had measured when the file was opened.
  const std::vector<Measurement>& previous() const { return previous_; }
  void Append(const Settings& schedule, const Trial& trial);

 private:
  void OpenFile(const std::string& name, bool resume);
  void StopWriting(const Error& error);

  std::optional<AppendFile> file_;
  std::vector<Measurement> previous_;
};

}  // namespace shapejit::tune
