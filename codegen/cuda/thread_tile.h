#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/cuda/body.h"
#include "codegen/cuda/mapping.h"

namespace shapejit::codegen::cuda {

using Values = std::vector<std::string>;

// Evaluates a stage at the positions of one thread tile, into a Body. A position is relative to the tile's origin,
// which the code derives from `tile.index`, `output_tile` and `reduction_tile`.
class ThreadTile {
 public:
  ThreadTile(const Kernel& kernel, const Stage& stage, const Mapping& mapping);

  Body& body() { return body_; }

  // One position for each output, in row-major order, at the start of the reduction.
  std::vector<Dims> GetOutputs() const;
  // The positions that reduce into one of those, in row-major order.
  std::vector<Dims> GetReducedPositions(const Dims& output) const;

  Values GetIdentity() const;
  // Those of the reduction, or the identity if it has none.
  Values EvaluateInits(const Dims& output);
  Values Apply(const Values& accumulators, const Values& inputs);

  // Reduces the element at one position in, unless it is skipped.
  Values AccumulateElement(const Values& accumulators, const Dims& position);
  // Reduces the whole thread tile in. With no accumulators, which only a reducer that is reassociable allows, returns
  // the thread tile's own reduction.
  Values AccumulateTile(const std::optional<Values>& accumulators, const Dims& output);

  // Returns the offset of `access` at `position`, over the body's variables.
  Affine GetOffsetAt(const Access& access, const Dims& position) const;

  // `results` are the reduction's.
  void Store(const Dims& position, const Values& results);

 private:
  // A part of a reduction that counts only where the conditions hold.
  struct PartialResult {
    Values values;
    Conditions conditions;
  };

  Affine AddDigit(int axis, Counter counter);
  void AddShiftedVariables(const Shift& shift);
  Affine GetIndexAt(const Affine& index, const Dims& position) const;
  // Where the position exists, counting the reduction's borders or not. Nothing if it never does.
  std::optional<Conditions> FindExistenceConditions(const Dims& position, bool with_reduction_axes);
  Values Evaluate(const Graph& graph, std::span<const NodeId> roots, const Values& arguments, const Dims& position,
                  const Conditions& exists);
  std::string EvaluateNode(const Graph& graph, const Node& node, const Values& operands, const Dims& position,
                           Conditions exists);
  std::optional<PartialResult> EvaluateElement(const Dims& position);
  std::optional<PartialResult> CombinePartials(std::optional<PartialResult> a, std::optional<PartialResult> b);
  std::optional<PartialResult> ReduceOverlappingTaps(const Dims& output);
  std::optional<PartialResult> ReduceTree(Dims& position, int axis, std::int64_t first, std::int64_t count);
  Values SelectValues(const Conditions& conditions, const Values& if_true, const Values& if_false);

  const Kernel& kernel_;
  const Stage& stage_;
  const Mapping& mapping_;
  Body body_;
  // These are over the body's variables.
  Affine output_tile_;
  Affine reduction_tile_;
  Index origin_;           // Along each axis.
  Affine shifted_offset_;  // Shift::offset at the origin: a multiple of the vector.
};

}  // namespace shapejit::codegen::cuda
