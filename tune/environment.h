#pragma once

#include <chrono>
#include <functional>

#include "shapejit/tune.h"

namespace shapejit::tune {

// The compiler and the clock that the tuner uses. Tests override them to inject faults and to simulate times.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Executable Build(const Module& module, const CompileOptions& options) { return Compile(module, options); }

  virtual double Now() { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

  // The seconds that `work` takes. It runs `executable` `repeats` times, or moves the floor's bytes if that is null.
  virtual double Time(const std::function<void()>& work, const Executable* /*executable*/, int /*repeats*/) {
    const double start = Now();
    work();
    return Now() - start;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Result Tune(const Module& module, const CompileOptions& compile, const Options& options, Environment& environment);

}  // namespace shapejit::tune
