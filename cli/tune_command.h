#pragma once

#include <string>
#include <string_view>

#include "cli/commands.h"
#include "shapejit/tune.h"

namespace shapejit::cli {

struct TuneArguments {
  tune::Options options;
  std::string results_path;
  std::string report_path;
  std::string replay_path;
};

// Adds "NAME" or "NAME=1,2,4" to the options. Returns false if `text` has neither form.
bool AddKnob(std::string_view text, tune::Options& options);

// Throws Error on failure.
void TuneCommand(const Arguments& arguments, const TuneArguments& tuning);

}  // namespace shapejit::cli
