#pragma once

#include <string>

#include "ir/module.h"

namespace shapejit::ir {

// HLO text that parses back to the same module. Duplicate names, and names that are invalid in HLO, are changed.
std::string PrintModule(const Module& module);

}  // namespace shapejit::ir
