#pragma once

#include <memory>
#include <span>

#include "cache/cache.h"
#include "codegen/plan/plan.h"
#include "codegen/x86/schedule.h"
#include "runtime/engine.h"

namespace shapejit {

// `binaries` has the machine code of each of the plan's launches.
std::unique_ptr<Engine> LoadCpuEngine(codegen::Plan plan, std::span<const cache::Result> binaries,
                                      codegen::x86::Isa isa, int threads);

}  // namespace shapejit
