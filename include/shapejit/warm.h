#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shapejit/executable.h"
#include "shapejit/export.h"

namespace shapejit {

struct WarmResult {
  int modules = 0;                  // Those that compiled.
  CompileStats stats;               // Summed over them.
  std::vector<std::string> errors;  // Empty if every kernel is now on disk.
};

// Precompiles files of HLO text, options.threads at a time. An invalid module does not stop the others. `progress` gets
// the number of files that are done, from one thread at a time.
SHAPEJIT_EXPORT WarmResult WarmCache(std::span<const std::filesystem::path> modules, const CompileOptions& options = {},
                                     const std::function<void(std::size_t done)>& progress = {});

}  // namespace shapejit
