#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codegen/kernel/affine.h"
#include "codegen/kernel/graph.h"

// The kernel IR, which every back end compiles. A kernel is a grid of independent tiles; a tile runs its stages in
// order; a stage is a loop nest around one scalar expression. Layouts, broadcasts, windows and padding are all in the
// affine accesses. verifier.h checks the rules that are stated here.
namespace shapejit::codegen {

// A function from accumulators and one element's inputs to new accumulators. Each accumulator is a slot.
struct Reducer {
  Graph graph;  // Its arguments are the accumulators, then the inputs.
  std::vector<NodeId> results;
  // The bits of a neutral value for each slot, if the reducer is known to be associative and commutative. Its inputs
  // then have the accumulators' types. Empty: it must be applied strictly in order, starting from the inits.
  std::vector<std::uint64_t> identity;

  // Cheaper results for an argmax, valid in a reduce when the input's index is higher than the accumulator's. Empty for
  // other reducers.
  std::vector<NodeId> results_if_ordered;

  bool IsReassociable() const { return !identity.empty(); }
  // Returns the opcode if the result of `slot` is a single op on that slot's accumulator and input.
  std::optional<Opcode> MatchBinaryOpcode(std::size_t slot) const;
  // Whether that op is `opcode`, on floats.
  bool IsFloatOp(std::size_t slot, Opcode opcode) const {
    return MatchBinaryOpcode(slot) == opcode && IsFloat(graph.GetType(results[slot]));
  }
  // Whether the grouping affects accuracy, so that a long reduction must accumulate in levels.
  bool HasRoundingError() const;
};

struct Reduction {
  Reducer reducer;
  std::vector<NodeId> inputs;
  // One for each slot, combined once, first. They do not depend on the reduction axes. Empty: none.
  std::vector<NodeId> inits;
  // Only in a reduce. Where one fails, the element is skipped and its inputs are not evaluated.
  std::vector<BoundsCheck> bounds;
};

struct Store {
  Access access;
  NodeId value = kNoNode;
};

enum class StageKind : std::uint8_t {
  kMap,     // Stores at every position.
  kReduce,  // Reduces over the reduction axes in row-major order, then stores. The stores do not depend on those axes.
  kScan,    // Has one reduction axis, and stores the inclusive prefix at every position along it.
};

struct Stage {
  StageKind kind = StageKind::kMap;
  // The kernel's tile axes, then the output axes, then the reduction axes. In a finished kernel the output axes are in
  // memory order with the minor one last, and so are the reduction axes if the reducer is reassociable. None of these
  // has extent 1, and those that are contiguous have been merged. A reduce or scan may be left with no reduction axis:
  // it reduces one element.
  Dims extents;
  int tile_axis_count = 0;
  int reduction_axis_count = 0;
  std::vector<BoundsCheck> bounds;  // Where one fails, the position does not exist: nothing is evaluated or stored.

  Graph graph;  // Its kArgument nodes are the reduction's results.
  Reduction reduction;
  std::vector<Store> stores;  // To buffers that this stage does not load, each element at most once.

  int GetAxisCount() const { return static_cast<int>(extents.size()); }
  int GetFirstReductionAxis() const { return GetAxisCount() - reduction_axis_count; }
  // The number of elements that one output reduces.
  std::int64_t GetReductionLength() const { return Product(std::span(extents).last(reduction_axis_count)); }
  bool HasReductionTerm(const Affine& index) const {
    return !index.IsConstant() && index.terms.back().axis >= GetFirstReductionAxis();
  }
  // The reduction's inputs, its inits, and the stored values.
  std::vector<NodeId> GetRoots() const;
  void SetRoots(std::span<const NodeId> roots);
  // Replaces the graph by a copy of its live nodes, in which `rewrite` may replace any node. `rewrite` builds in
  // `graph` and receives the old graph, which holds the accesses of the nodes that it is given.
  void RewriteNodes(const std::function<NodeId(const Graph& old_graph, const Node&)>& rewrite);

  // The time of the arithmetic for `tile_extents` positions, as the number of bytes that could be copied meanwhile.
  double EstimateCost(const Dims& tile_extents) const;
  int GetWidestElementSize() const;
  // Returns the load that reads the most distinct elements, or null if there is no load.
  const Access* FindMainLoad() const;
  // Returns the reduction axis along which neighbours on `output_axis` share elements, as overlapping windows do, or
  // -1.
  int FindOverlappingAxis(int output_axis) const;
  // The access whose memory order the loops follow: a reduction's main load, or else the first store.
  const Access& GetLeadingAccess() const;
};

// Calls `visit` with the access of every load and every store.
template <typename Visit>
void ForEachAccess(const Stage& stage, Visit visit) {
  for (const Access& access : stage.graph.accesses()) visit(access);
  for (const Store& store : stage.stores) visit(store.access);
}

// The widest vector of any target, so that aligned accesses of scratch are valid everywhere.
inline constexpr std::int64_t kScratchAlignment = 64;

struct Buffer {
  Type type = Type::kF32;
  Interval offsets;   // The lowest and highest that exist, in elements.
  bool dense = true;  // Whether every offset between those may be read.
  bool written = false;
  // For scratch, its byte offset in the tile's scratch memory: a multiple of kScratchAlignment. Negative for an
  // argument.
  std::int64_t scratch_offset = -1;

  bool IsScratch() const { return scratch_offset >= 0; }
  std::int64_t ByteSize() const { return (offsets.high - offsets.low + 1) * SizeOf(type); }
};

struct Kernel {
  Dims tiles;                   // The extents of the tile axes. Tiles may run in any order, or all at once.
  std::vector<Buffer> buffers;  // The arguments, then the scratch buffers.
  std::vector<Stage> stages;    // A stage may load what earlier stages of the same tile stored.
  std::int64_t scratch_bytes = 0;

  // In a row kernel a tile is this many whole rows, and scratch has one element for each row. Every stage is a map or a
  // reduction over the elements of a row, or a map of the row's values alone. If there are several rows, the first
  // output axis counts them. The last `column_stage_count` stages instead reduce over that axis, their only reduction
  // axis. 0: not a row kernel.
  std::int64_t rows_per_tile = 0;
  int column_stage_count = 0;

  bool IsRowKernel() const { return rows_per_tile > 0; }
  int GetArgumentCount() const;
  std::int64_t GetTileCount() const { return Product(tiles); }
  // The size of all the arguments.
  std::int64_t ByteSize() const;
};

// Prints the whole kernel and nothing incidental, so that equal text means equal code.
std::string ToString(const Kernel& kernel);

}  // namespace shapejit::codegen
