#pragma once

#include <span>
#include <vector>

#include "codegen/x86/emitters/access.h"
#include "codegen/x86/emitters/loop_fission.h"
#include "codegen/x86/emitters/stage_info.h"
#include "codegen/x86/emitters/tuple.h"

namespace shapejit::codegen::x86 {

// Emits a stage's expressions for one vector position at a time.
class ExpressionEvaluator {
 public:
  // A load from one of `prefetched_buffers` also prefetches the same position of the next tile.
  ExpressionEvaluator(const StageInfo& info, VectorBuilder& builder, const LoopNest& nest, MemoryAccessor& accessor,
                      std::vector<bool> prefetched_buffers);

  Tuple EvaluateInits(const VectorPosition& position) {
    return EvaluateNodes(stage_.reduction.inits, init_nodes_, position, {});
  }
  Tuple EvaluateInputs(const VectorPosition& position) {
    return EvaluateNodes(stage_.reduction.inputs, input_nodes_, position, {});
  }
  // Evaluates and stores the stage's results. `reduced` holds the values of the graph's kArgument nodes.
  void StoreResults(const VectorPosition& position, const Tuple& reduced);
  // Evaluates one partition of a fissioned loop. `spill_area` holds the spilled values of `position`.
  void EvaluatePartition(const LoopFission::Partition& partition, const VectorPosition& position,
                         const Address& spill_area);
  // Returns `if_active` in the lanes of position.mask and `if_inactive` in the others. Lanes that are not in
  // `demanded_lanes` may get either.
  Tuple SelectActiveLanes(const VectorPosition& position, LaneBits demanded_lanes, const Tuple& if_active,
                          const Tuple& if_inactive);

 private:
  Tuple EvaluateNodes(std::span<const NodeId> roots, std::span<const NodeId> nodes, const VectorPosition& position,
                      const Tuple& reduced);
  Vec EmitIndex(Type type, const Affine& index, const Lanes& lanes);
  Vec EmitCondition(const LaneMask& mask, const Lanes& lanes, LaneBits demanded_lanes);
  bool IsUniform(NodeId root, const VectorPosition& position) const;

  const Stage& stage_;
  VectorBuilder& builder_;
  const LoopNest& nest_;
  MemoryAccessor& accessor_;
  int widest_element_size_;
  std::vector<bool> prefetched_buffers_;
  std::vector<NodeId> stored_values_;
  // The nodes that each group of roots depends on, in evaluation order.
  std::vector<NodeId> input_nodes_;
  std::vector<NodeId> init_nodes_;
  std::vector<NodeId> store_nodes_;
  std::vector<Vec> values_;  // By node, at the position last evaluated.
};

}  // namespace shapejit::codegen::x86
