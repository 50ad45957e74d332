#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shapejit/export.h"
#include "shapejit/literal.h"
#include "shapejit/module.h"
#include "shapejit/shape.h"

namespace shapejit {

// kCpu is the best of kAvx512 and kAvx2 that the host has. kReference is the slow interpreter.
enum class Target : std::uint8_t { kCpu, kAvx512, kAvx2, kCuda, kReference };

SHAPEJIT_EXPORT std::string_view NameOf(Target target);
SHAPEJIT_EXPORT Target TargetNamed(std::string_view name);

struct CompileOptions {
  Target target = Target::kCpu;
  std::string arch;   // For kCuda, such as "sm_90". Empty: that of `device`.
  int threads = 0;    // The most CPU threads that one run uses. 0: all cores.
  bool cache = true;  // False: always generate the code, and keep nothing.
  int device = 0;     // For kCuda, the GPU's ordinal.

  // For each flattened parameter, signed strides in elements that replace its declared layout. The input pointer is
  // then that of the element at index zero. An empty list, or an empty entry, keeps the declared layout.
  std::vector<Dims> parameter_strides;

  // Overrides parts of the default schedule, such as "tile_bytes=4096 unroll=2". It changes speed and rounding only.
  // Empty: the schedule that Tune recorded for this problem, if there is one and `cache` is true.
  std::string schedule;
};

struct CompileStats {
  int kernels = 0;
  int compiled = 0;  // Kernels that were generated.
  int loaded = 0;    // Kernels that came from the cache.
  std::int64_t compile_us = 0;
};

class Engine;

// A compiled module. Cheap to copy; any number of threads may run it at once.
class SHAPEJIT_EXPORT Executable {
 public:
  // Runs on the caller's buffers, which have the layouts of parameter_shapes() and result_shapes(). Outputs must not
  // overlap each other or an input. For kCuda they are device pointers, and the work is queued on `stream`, a CUstream.
  void Run(std::span<const void* const> inputs, std::span<void* const> outputs, void* stream = nullptr) const;

  // The device memory that a kCuda run needs for intermediate results. 0 on a CPU, which manages its own.
  std::size_t workspace_bytes() const;
  // The same as the Run above, but allocates nothing. `workspace` is at least workspace_bytes() of device memory,
  // aligned to 256, with any contents. It is in use until `stream` has done the work, so concurrent runs each need
  // their own.
  void Run(std::span<const void* const> inputs, std::span<void* const> outputs, std::span<std::byte> workspace,
           void* stream) const;

  // Takes inputs in any layout, and waits for the results. For kCuda it copies them to and from the device.
  std::vector<Literal> Run(const std::vector<Literal>& inputs) const;

  const Module& module() const;
  const CompileOptions& options() const;  // With the target that kCpu chose, and any tuned schedule.
  const CompileStats& stats() const;
  const std::vector<Shape>& parameter_shapes() const;
  const std::vector<Shape>& result_shapes() const;
  const Engine& engine() const;

 private:
  struct State;
  explicit Executable(std::shared_ptr<const State> state);
  friend Executable Compile(const Module& module, const CompileOptions& options);

  std::shared_ptr<const State> state_;
};

// Generates or loads all the code before it returns.
SHAPEJIT_EXPORT Executable Compile(const Module& module, const CompileOptions& options = {});

// Puts the module's kernels in the cache without loading them. The target need not be present.
SHAPEJIT_EXPORT CompileStats Precompile(const Module& module, const CompileOptions& options = {});

enum class Stage : std::uint8_t { kHlo, kKernels, kAsm, kCuda, kPtx };

SHAPEJIT_EXPORT Stage StageNamed(std::string_view name);

// The text of the module at one stage of compilation. The target need not be present.
SHAPEJIT_EXPORT std::string Emit(const Module& module, Stage stage, const CompileOptions& options = {});

}  // namespace shapejit
