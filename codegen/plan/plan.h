#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/kernel/options.h"
#include "ir/module.h"
#include "shapejit/literal.h"

namespace shapejit::codegen {

// Where a kernel's argument lives while a plan runs.
struct Location {
  enum class Space : std::uint8_t { kParameter, kResult, kConstant, kArena };
  Space space = Space::kArena;
  // The index of the flattened parameter, result or constant. In the arena, a byte offset: a multiple of 256.
  std::int64_t index = 0;
};

// A description for logs and listings. It is no part of the kernel's identity, and has no name from the module.
struct Label {
  std::string op;
  std::string shape;
  std::string layout;
  std::string window;
};

struct Launch {
  Kernel kernel;
  std::vector<Location> arguments;
  Label label;
};

// A module as kernels that run one after another.
struct Plan {
  std::vector<Launch> launches;
  std::vector<Literal> constants;
  std::int64_t arena_bytes = 0;  // For the intermediates between kernels, in one run.
};

// Lowers `module` and runs the planner's passes. `parameter_strides` has the element strides of every flattened
// parameter.
Plan MakePlan(const ir::Module& module, const std::vector<Dims>& parameter_strides, PlanOptions options);

std::string ToString(const Plan& plan);

}  // namespace shapejit::codegen
