// Split reductions: parallelism for a reduction with few outputs.
//
// The reduction axis is split into chunks, and the chunk index becomes an output axis. One stage stores a partial
// result for each chunk, and a second combines those. The sum of f32[1048576] becomes 16 sums of 65536 elements, and a
// sum of 16. A scan takes a third stage; see SplitScan.
#include "codegen/plan/split_reduction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/rewrite.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/reducer.h"

namespace shapejit::codegen {
namespace {

// A partial result costs a store and a load, so each should stand for at least this many elements.
constexpr std::int64_t kMinChunkLength = 32;
// Chunks per tile of Machine::target_tile_count. More would only lengthen the serial combine.
constexpr std::int64_t kMaxChunksPerTargetTile = 16;
// A split scan reads its input twice, so it must be able to use this many threads.
constexpr std::int64_t kMinScanChunkCount = 4;
// A scan with a few tiles is still split if each of them would be larger than this many chunks.
constexpr std::int64_t kMaxChunksPerScanTile = 32;
// Reductions down long rows are split from this length on, into chunks of at least kMinRowsPerChunk rows. Their partial
// results are whole rows, so the chunks are longer than others.
constexpr std::int64_t kMinRowsToSplit = 256;
constexpr std::int64_t kMinRowsPerChunk = 64;
// In elements: a multiple of every vector width and unroll factor.
constexpr std::int64_t kMaxChunkAlignment = 256;

class ReductionSplitter {
 public:
  ReductionSplitter(Pipeline& pipeline, const PlanOptions& options)
      : pipeline_(pipeline), options_(options), machine_(options.machine) {}

  void Add(Step step) {
    source_ = step.source;
    const std::int64_t chunk_count = ChooseChunkCount(step.stage);
    if (chunk_count < 2) {
      pipeline_.steps.push_back(std::move(step));
    } else if (step.stage.kind == StageKind::kReduce) {
      SplitReduce(step.stage, chunk_count);
    } else {
      SplitScan(step.stage, chunk_count);
    }
  }

 private:
  // Whether an unsplit tile would read a narrow strip of long rows, where a prefetcher would do better on whole rows.
  bool HasLongRows(const Stage& stage) const {
    const Access& leading = stage.GetLeadingAccess();
    const std::int64_t element_size = SizeOf(pipeline_.arrays[leading.buffer].type);
    return machine_.prefetch_run_count > 0 && std::ranges::any_of(leading.offset.terms, [&](const Affine::Term& term) {
             return term.axis < stage.GetFirstReductionAxis() && std::abs(term.scale) == 1 &&
                    stage.extents[term.axis] * element_size > machine_.min_contiguous_bytes;
           });
  }

  // Returns how many tiles the output axes alone allow.
  std::int64_t CountOutputTiles(const Stage& stage, std::int64_t element_size) const {
    const std::int64_t run_bytes = machine_.GetMinRunBytes(stage.kind == StageKind::kScan);
    std::int64_t tile_count = 1;
    for (int axis = 0; axis < stage.GetFirstReductionAxis(); ++axis) {
      const std::int64_t stride_bytes = std::abs(stage.GetLeadingAccess().offset.GetScale(axis)) * element_size;
      tile_count *= CeilDiv(stage.extents[axis], stride_bytes == 0 ? 1 : CeilDiv(run_bytes, stride_bytes));
    }
    return tile_count;
  }

  // Returns less than 2 if `stage` should not be split.
  std::int64_t ChooseChunkCount(const Stage& stage) const {
    if (stage.reduction_axis_count == 0 || !stage.reduction.reducer.IsReassociable()) return 1;
    const std::int64_t element_size = SizeOf(pipeline_.arrays[stage.GetLeadingAccess().buffer].type);
    const std::int64_t length = stage.GetReductionLength();
    const std::int64_t tile_count = CountOutputTiles(stage, element_size);
    const std::int64_t input_chunks = Product(stage.extents) / CeilDiv(options_.chunk_bytes, element_size);
    const std::int64_t input_chunks_per_tile = input_chunks / tile_count;

    const std::int64_t possible = std::min(input_chunks, length / kMinChunkLength);
    const std::int64_t useful = std::min(possible, machine_.target_tile_count * kMaxChunksPerTargetTile);
    const bool has_few_tiles = tile_count < machine_.target_tile_count;

    if (stage.kind == StageKind::kScan) {
      const bool lacks_parallelism = tile_count < machine_.target_scan_tile_count ||
                                     (has_few_tiles && input_chunks_per_tile > kMaxChunksPerScanTile);
      return lacks_parallelism && possible >= kMinScanChunkCount ? useful : 1;
    }
    if (HasLongRows(stage) && length >= kMinRowsToSplit) return std::min(possible, length / kMinRowsPerChunk);
    return has_few_tiles ? useful : 1;
  }

  // Rounds up to a multiple of a power of two, which keeps the loads aligned and adds at most half.
  static std::int64_t ChooseChunkLength(std::int64_t extent, std::int64_t chunk_count) {
    const std::int64_t length = CeilDiv(extent, chunk_count);
    const auto alignment = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(length / 2));
    return RoundUp(length, std::clamp<std::int64_t>(alignment, 1, kMaxChunkAlignment));
  }

  // Makes `stage` store its accumulators in new arrays, with no inits and no epilogue. Returns the access of each slot.
  std::vector<Access> StorePartials(Stage& stage) {
    const int output_axis_count = stage.GetFirstReductionAxis();
    const std::vector<int> major_first = SortAxesByStride(stage, 0, output_axis_count);
    const Dims dims(stage.extents.begin(), stage.extents.begin() + output_axis_count);
    std::vector<Access> partials;
    stage.kind = StageKind::kReduce;
    stage.reduction.inits.clear();
    stage.stores.clear();
    for (const NodeId input : stage.reduction.inputs) {
      const Type type = stage.graph.GetType(input);
      const int array = pipeline_.AddArray(type, dims, Dims(major_first.rbegin(), major_first.rend()));
      stage.stores.push_back({pipeline_.MakeAccess(array, MakeIdentityIndex(output_axis_count)),
                              stage.graph.Argument(type, static_cast<int>(partials.size()))});
      partials.push_back(stage.stores.back().access);
    }
    return partials;
  }

  void AddStep(const Stage& stage) { pipeline_.steps.push_back({Simplify(stage), source_}); }

  static Stage SortReductionAxes(const Stage& stage) {
    AxisSubstitution axes{MakeIdentityIndex(stage.extents.size()), stage.extents, stage.reduction_axis_count};
    int next = stage.GetFirstReductionAxis();
    for (const int axis : SortAxesByStride(stage, next, stage.GetAxisCount())) {
      axes.old_axes[axis] = Affine::Axis(next);
      axes.extents[next++] = stage.extents[axis];
    }
    return Remap(stage, axes);
  }

  void SplitReduce(const Stage& original, std::int64_t chunk_count) {
    // The outermost reduction axes become output axes of the partial results.
    Stage partial = SortReductionAxes(original);
    while (chunk_count > 1 && partial.reduction_axis_count > 0) {
      const int axis = partial.GetFirstReductionAxis();
      const std::int64_t length = ChooseChunkLength(partial.extents[axis], chunk_count);
      if (length >= partial.extents[axis]) break;
      chunk_count /= partial.extents[axis];
      if (length > 1) partial = SplitAxis(partial, axis, length);
      --partial.reduction_axis_count;
    }
    Stage combine = partial;
    const std::vector<Access> partials = StorePartials(partial);
    AddStep(partial);

    combine.extents.resize(partial.GetFirstReductionAxis());
    combine.reduction_axis_count = partial.GetFirstReductionAxis() - original.GetFirstReductionAxis();
    combine.reduction.bounds.clear();
    for (std::size_t slot = 0; slot < partials.size(); ++slot) {
      NodeId& input = combine.reduction.inputs[slot];
      input = combine.graph.Load(combine.graph.GetType(input), partials[slot]);
    }
    AddStep(combine);
    // To share tiles with its combine, a reduction down columns would have to read narrow strips again.
    pipeline_.steps.back().starts_kernel = HasLongRows(original);
  }

  // Loads the entry of `array` for the chunk at `index`, or returns `otherwise` where there is no such chunk.
  NodeId LoadChunk(Graph& graph, int array, const Index& index, int chunk_axis, NodeId otherwise) const {
    Access access = pipeline_.MakeAccess(array, index);
    access.guards.push_back({index[chunk_axis], pipeline_.arrays[array].dims[chunk_axis]});
    return graph.Select(graph.InBounds(access.guards[0]), graph.Load(graph.GetType(otherwise), access), otherwise);
  }

  // Three stages: the total of each chunk, the scan of those totals, and each chunk's own scan from the carry into it.
  //
  // The first and last stages round a chunk's sum differently, so its last result could exceed the next chunk's first.
  // A chunk with no negative element is therefore clamped to the value that the next one starts from. The first stage
  // finds such chunks by the unsigned maximum of their bits.
  void SplitScan(const Stage& original, std::int64_t chunk_count) {
    const int axis = original.GetFirstReductionAxis();
    const Reducer& reducer = original.reduction.reducer;
    Stage apply = SplitAxis(original, axis, ChooseChunkLength(original.extents[axis], chunk_count));
    apply.reduction_axis_count = 1;
    const auto depends_on_scan_axis = [&](const BoundsCheck& bound) {
      return bound.index.terms.empty() || bound.index.terms.back().axis >= axis;
    };

    Stage totals = apply;
    std::ranges::copy_if(totals.bounds, std::back_inserter(totals.reduction.bounds), depends_on_scan_axis);
    std::erase_if(totals.bounds, depends_on_scan_axis);
    Stage carries = totals;
    std::map<std::size_t, std::size_t> max_bits_slots;  // By the slot of a float sum.
    for (std::size_t slot = 0; slot < reducer.results.size(); ++slot) {
      if (!reducer.IsFloatOp(slot, Opcode::kAdd)) continue;
      const Expr input(totals.graph, totals.reduction.inputs[slot]);
      const Type bits_type = GetUnsignedType(SizeOf(input.type()));
      max_bits_slots[slot] = totals.reduction.inputs.size();
      totals.reduction.inputs.push_back(input.As(bits_type));
      totals.reduction.reducer =
          ConcatenateReducers(totals.reduction.reducer, MakeBinaryReducer(Opcode::kMaximum, bits_type, 1));
    }
    const std::vector<Access> total_accesses = StorePartials(totals);
    AddStep(totals);

    const std::vector<Access> carry_accesses = StorePartials(carries);
    carries.kind = StageKind::kScan;
    carries.extents.pop_back();
    carries.reduction.bounds.clear();
    carries.reduction.inits = std::exchange(apply.reduction.inits, {});
    Index previous = MakeIdentityIndex(carries.extents.size());
    previous[axis].constant = -1;
    for (std::size_t slot = 0; slot < reducer.results.size(); ++slot) {
      const Type type = carries.graph.GetType(carries.reduction.inputs[slot]);
      const NodeId identity = carries.graph.Constant(type, reducer.identity[slot]);
      carries.reduction.inputs[slot] = LoadChunk(carries.graph, total_accesses[slot].buffer, previous, axis, identity);
      apply.reduction.inits.push_back(apply.graph.Load(type, carry_accesses[slot]));
    }
    AddStep(carries);

    Index next = MakeIdentityIndex(carries.extents.size());
    next[axis].constant = 1;
    apply.RewriteNodes([&](const Graph&, const Node& node) -> NodeId {
      if (node.kind != NodeKind::kArgument || !max_bits_slots.contains(node.payload)) return kNoNode;
      Graph& graph = apply.graph;
      const Expr sum(graph, graph.Argument(node.type, static_cast<int>(node.payload)));
      const Expr max_bits(graph,
                          graph.Load(GetUnsignedType(SizeOf(node.type)), total_accesses[max_bits_slots[node.payload]]));
      const Expr no_limit = sum.Number(INFINITY);
      const Expr next_start(graph, LoadChunk(graph, carry_accesses[node.payload].buffer, next, axis, no_limit));
      const Expr limit = Select(max_bits > max_bits.Bits(GetSignBit(node.type)), no_limit, next_start);
      return Select(sum > limit, limit, sum);
    });
    AddStep(apply);
  }

  Pipeline& pipeline_;
  const PlanOptions& options_;
  const Machine& machine_;
  const ir::Instruction* source_ = nullptr;
};

}  // namespace

void SplitLongReductions(Pipeline& pipeline, const PlanOptions& options) {
  if (options.machine.threads_per_stage > 1) return;
  ReductionSplitter splitter(pipeline, options);
  for (Step& step : std::exchange(pipeline.steps, {})) splitter.Add(std::move(step));
}

}  // namespace shapejit::codegen
