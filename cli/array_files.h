#pragma once

#include <string>
#include <vector>

#include "shapejit/literal.h"

namespace shapejit::cli {

// Reads one .npy file for each parameter.
std::vector<Literal> LoadInputs(const std::vector<std::string>& paths, const std::vector<Shape>& parameters);

// Throws unless `destinations` are distinct, writable, and not among `protected_paths`. Commands call it first, so that
// a wrong path wastes no work and overwrites no file.
void CheckDestinations(const std::vector<std::string>& destinations, const std::vector<std::string>& protected_paths);

// Writes one .npy file for each result. No path changes until all of them have been written in full.
void SaveResults(const std::vector<std::string>& paths, const std::vector<Literal>& results);

}  // namespace shapejit::cli
