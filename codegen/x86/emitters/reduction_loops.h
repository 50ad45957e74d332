#pragma once

#include <functional>
#include <map>
#include <vector>

#include "codegen/x86/emitters/accumulators.h"

namespace shapejit::codegen::x86 {

// The loops over a stage's reduction axes. A long float sum is split into levels, each with its own accumulators, so
// that rounding error does not build up along one chain: 4096 iterations become 4 x 32 x 32.
class ReductionLoops {
 public:
  // The accumulators of several vectors.
  using Accumulators = std::vector<Tuple>;
  // The accumulators of the enclosing levels, outermost first. Only a scan needs them.
  using OuterAccumulators = std::vector<Accumulators>;
  // Emits one iteration, and returns the new accumulators.
  using Body = std::function<Accumulators(const OuterAccumulators& outer, const Accumulators& accumulators)>;

  explicit ReductionLoops(StageContext& context) : context_(context) {}

  // Adds a loop over `axis`, inside those added before.
  void AddLoop(int axis, std::int64_t step);
  // Emits the loops with the accumulators in registers, beginning with `start`. Returns their final values.
  Accumulators EmitLoops(const Accumulators& start, const Body& body) const;

  // The same for one vector of accumulators on the stack.
  using VectorBody = std::function<Tuple(const Lanes&, const Accumulators& outer, const Tuple& tuple)>;
  // For wide rows. The accumulators of a long strip of a row are on the stack, and each pass along the strip reduces a
  // few more rows. Also emits the loops over the output axes, and calls `finish` with each vector's final value.
  void EmitLoopsOnStack(const VectorBody& body, const std::function<void(const Lanes&, const Tuple&)>& finish = {});

 private:
  struct Level {
    int axis;
    std::int64_t step;
  };

  Accumulators EmitLevel(std::size_t level, const OuterAccumulators& outer, const Accumulators& accumulators,
                         const Body& body) const;
  // `open_levels` holds the accumulators of each enclosing level, outermost first.
  void EmitLevelOnStack(std::size_t level, std::vector<const StackAccumulators*> open_levels, const VectorBody& body);
  const StackAccumulators& GetStackAccumulators(std::size_t index);
  bool NeedsFreshAccumulators(std::size_t level) const;
  Accumulators EmitCarryingLoop(std::size_t level, const OuterAccumulators& outer, const Accumulators& accumulators,
                                const Body& body) const;
  Accumulators CombineEach(const Accumulators& a, const Accumulators& b) const;

  StageContext& context_;
  std::vector<Level> levels_;
  std::int64_t iteration_count_ = 1;
  std::map<std::size_t, StackAccumulators> stack_accumulators_;
};

// Whether accumulators in registers would cover only a narrow strip of each row, which wastes memory bandwidth.
bool HasWideRows(const StageContext& context);

// Decides whether the lanes can run along the reduction axis. If so, returns the trailing output axes that lie inside
// it in memory, such as an image's channels, of which a vector holds several rows; none if the reduction axis is the
// minor one. Returns nullopt if the lanes should run across the outputs.
std::optional<std::vector<int>> FindColumnAxes(const StageContext& context);

}  // namespace shapejit::codegen::x86
