#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shapejit/executable.h"
#include "shapejit/export.h"

namespace shapejit {

SHAPEJIT_EXPORT std::string_view Version();

// Whether this machine can run code for `target`.
SHAPEJIT_EXPORT bool IsAvailable(Target target);

// The target that kCpu resolves to on this machine. Throws on a CPU without AVX2.
SHAPEJIT_EXPORT Target BestCpuTarget();

// Names and values for display: the instruction set, threads, GPUs, NVRTC and cache in use.
SHAPEJIT_EXPORT std::vector<std::pair<std::string, std::string>> DescribeSystem();

}  // namespace shapejit
