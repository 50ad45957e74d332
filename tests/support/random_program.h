#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shapejit/executable.h"

// Seeded random programs with their inputs. Floats are mostly small integers, whose sums are the same in any
// order, so most programs have a unique correct result and are compared with no tolerance.
namespace shapejit::test {

struct RandomProgram {
  Module module;
  std::vector<Literal> inputs;
  std::vector<Dims> parameter_strides;
  bool exact = true;  // False if a result may have rounding errors.
  std::uint64_t schedule_seed = 0;
  bool uses_default_schedule = false;  // True: RandomOptions sets no knob.
};

// One reduce, reduce-window or select-and-scatter, with a random shape, layout, type and reducer.
RandomProgram RandomFold(std::uint64_t seed, std::int64_t max_elements);
// Up to a few dozen ops of every kind, on strided inputs.
RandomProgram RandomMix(std::uint64_t seed, std::int64_t max_elements);

// Random threads and a random schedule, with thresholds so low that small tensors are tiled, split and streamed.
CompileOptions RandomOptions(const RandomProgram& program, Target target);

// Runs the program between guard pages on each target. Describes the first error or difference from the reference.
std::optional<std::string> FindFault(const RandomProgram& program, const std::vector<Target>& targets);

// Returns the compile options and the HLO text.
std::string Describe(const RandomProgram& program, Target target);

}  // namespace shapejit::test
