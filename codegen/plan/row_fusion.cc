// Row fusion: one kernel for a chain of reductions and maps over the same rows, with no intermediate as large as a row.
//
// The output axes of the first row reduction define the rows. A later stage joins if it has axes of the same extents
// and strides in an array that the group already accesses. Of what the group has stored, a stage may load only its own
// row: a value of the whole row becomes scratch, and an element is replaced by the expression that computed it.
//
// A softmax becomes max(x), sum(exp(x - max)) and exp(x - max) / sum. The back end gives each thread the same elements
// in all three stages, so x is loaded once, and the compiler shares the exponentials if they fit in registers.
#include "codegen/plan/row_fusion.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "codegen/kernel/rewrite.h"
#include "codegen/plan/forwarding.h"

namespace shapejit::codegen {
namespace {

// These bound a kernel's code, and the accumulators that its threads exchange.
constexpr std::size_t kMaxRowStages = 16;
constexpr std::size_t kMaxRowKernelNodes = 2000;
constexpr std::size_t kMaxRowSlots = 4;
// A shorter row is less than a warp's work, and ordinary tiles put threads across such rows.
constexpr std::int64_t kMinRowLength = 32;
// The accumulators of one row of column sums must fit in the registers of one block, beside the row itself.
constexpr std::int64_t kMaxColumnBytes = 32 << 10;
// Each tile stores a row of partial column sums. At 32 rows that adds about 4% to the traffic, and at 8 rows 16%.
constexpr std::int64_t kMinRowsPerTile = 8;
constexpr std::int64_t kMaxRowsPerTile = 32;

class RowFuser {
 public:
  RowFuser(Pipeline& pipeline, ReadyList& ready_list, const Machine& machine)
      : pipeline_(pipeline), ready_list_(ready_list), machine_(machine) {}

  std::optional<BuiltKernel> Run(std::span<const int> candidates) && {
    const auto seed = std::ranges::find_if(
        candidates, [&](int step) { return !ready_list_.IsScheduled(step) && IsRowReduction(GetStage(step)); });
    if (seed == candidates.end()) return std::nullopt;
    const Stage& seed_stage = GetStage(*seed);
    row_extents_.assign(seed_stage.extents.begin(), seed_stage.extents.begin() + seed_stage.GetFirstReductionAxis());
    RecordRowStrides(seed_stage);

    for (const int step : candidates) {
      if (ready_list_.IsReady(step) && TryAdd(step, /*is_column_stage=*/false)) ready_list_.SetScheduled(step, true);
      if (steps_.empty()) return std::nullopt;
    }
    const std::size_t row_step_count = steps_.size();
    const bool is_profitable = IsProfitable();
    for (const int step : candidates) {
      if (is_profitable && ready_list_.IsReady(step) && ChooseRowsPerTile() > 1) TryAdd(step, /*is_column_stage=*/true);
    }
    if (is_profitable) return Build(static_cast<int>(steps_.size() - row_step_count));
    for (const int step : steps_) ready_list_.SetScheduled(step, false);
    return std::nullopt;
  }

 private:
  const Stage& GetStage(int step) const { return pipeline_.steps[step].stage; }
  int GetRowAxisCount() const { return static_cast<int>(row_extents_.size()); }
  std::int64_t GetRowLength(const Stage& stage) const {
    return Product(std::span(stage.extents).subspan(row_extents_.size()));
  }
  int GetElementSize(const Access& access) const { return SizeOf(pipeline_.arrays[access.buffer].type); }

  // Whether the leading access of `stage` is contiguous along an axis for which `is_inner_axis` is true.
  static bool IsContiguous(const Stage& stage, auto is_inner_axis) {
    const Access& leading = stage.GetLeadingAccess();
    return std::ranges::any_of(leading.offset.terms, [&](const Affine::Term& term) {
      return is_inner_axis(term.axis) && std::abs(term.scale) == 1;
    });
  }

  static bool IsPlainReduction(const Stage& stage) {
    const Reducer& reducer = stage.reduction.reducer;
    return stage.kind == StageKind::kReduce && reducer.IsReassociable() && reducer.results.size() <= kMaxRowSlots &&
           stage.bounds.empty() && stage.reduction.bounds.empty() &&
           std::ranges::all_of(std::views::iota(0, stage.GetFirstReductionAxis()),
                               [&](int axis) { return stage.FindOverlappingAxis(axis) < 0; });
  }

  static bool IsRowReduction(const Stage& stage) {
    return IsPlainReduction(stage) && stage.GetReductionLength() >= kMinRowLength &&
           IsContiguous(stage, [&](int axis) { return axis >= stage.GetFirstReductionAxis(); });
  }

  // The first axes of `stage` are the row axes.
  void RecordRowStrides(const Stage& stage) {
    ForEachAccess(stage, [&](const Access& access) {
      Dims strides;
      for (int axis = 0; axis < GetRowAxisCount(); ++axis) strides.push_back(access.offset.GetScale(axis));
      if (!std::ranges::contains(strides, 0)) row_strides_.try_emplace(access.buffer, std::move(strides));
    });
  }

  // Returns the axes of `stage` that count rows in the first access that shows them.
  std::optional<std::vector<int>> FindRowAxes(const Stage& stage) const {
    std::optional<std::vector<int>> found;
    ForEachAccess(stage, [&](const Access& access) {
      const auto strides = row_strides_.find(access.buffer);
      if (found || strides == row_strides_.end()) return;
      std::vector<int> axes;
      for (const auto& [extent, stride] : std::views::zip(row_extents_, strides->second)) {
        const auto term = std::ranges::find_if(access.offset.terms, [&](const Affine::Term& each) {
          return each.scale == stride && stage.extents[each.axis] == extent && !std::ranges::contains(axes, each.axis);
        });
        if (term == access.offset.terms.end()) return;
        axes.push_back(term->axis);
      }
      found = std::move(axes);
    });
    return found;
  }

  // Returns `stage` with the row axes first and the others in memory order. Until Build, a column stage has no
  // reduction axis.
  std::optional<Stage> Normalize(const Stage& stage, bool is_column_stage) const {
    const bool is_map = stage.kind == StageKind::kMap && stage.bounds.empty() && !is_column_stage;
    std::optional<std::vector<int>> order = is_map || IsPlainReduction(stage) ? FindRowAxes(stage) : std::nullopt;
    if (!order) return std::nullopt;
    const auto is_inner_axis = [&](int axis) { return !std::ranges::contains(*order, axis); };
    for (int axis = 0; !is_map && axis < stage.GetAxisCount(); ++axis) {
      if ((axis >= stage.GetFirstReductionAxis()) != (is_inner_axis(axis) != is_column_stage)) return std::nullopt;
    }
    if (Product(stage.extents) / Product(row_extents_) >= kMinRowLength && !IsContiguous(stage, is_inner_axis))
      return std::nullopt;
    for (const int axis : SortAxesByStride(stage, 0, stage.GetAxisCount())) {
      if (is_inner_axis(axis)) order->push_back(axis);
    }
    AxisSubstitution axes{Index(order->size()), {}, is_column_stage ? 0 : stage.reduction_axis_count};
    for (const int axis : *order) {
      axes.old_axes[axis] = Affine::Axis(static_cast<int>(axes.extents.size()));
      axes.extents.push_back(stage.extents[axis]);
    }
    return Remap(stage, axes);
  }

  bool StoresRowValues(const Stage& member) const {
    return member.kind == StageKind::kReduce || member.GetAxisCount() == GetRowAxisCount();
  }

  bool IsStoredByGroup(int array) const {
    return std::ranges::any_of(stages_, [&](const Stage& member) {
      return std::ranges::contains(member.stores, array, [](const Store& store) { return store.access.buffer; });
    });
  }

  // Returns the value of `load`, a node of `stage` that reads what the group stores, or kNoNode if that is not its own
  // row.
  NodeId ForwardLoad(Stage& stage, const Node& node, const Access& load) const {
    for (const Stage& member : stages_) {
      for (const Store& store : member.stores) {
        if (store.access.buffer != load.buffer || node.args[0] != kNoNode) continue;
        const std::optional<Index> axes = MatchAxes(store.access.offset, member.extents, load.offset, stage.extents);
        if (!axes ||
            !std::ranges::equal(*axes | std::views::take(GetRowAxisCount()), MakeIdentityIndex(row_extents_.size())))
          continue;
        if (StoresRowValues(member)) return stage.graph.Load(node.type, {load.buffer, load.offset});
        const Stage inlined = Remap(member, {*axes, stage.extents, 0});
        return stage.graph.Import(inlined.graph, {&inlined.stores[&store - member.stores.data()].value, 1})[0];
      }
    }
    return kNoNode;
  }

  bool TryAdd(int step, bool is_column_stage) {
    std::optional<Stage> stage =
        stages_.size() < kMaxRowStages ? Normalize(GetStage(step), is_column_stage) : std::nullopt;
    if (!stage || (is_column_stage && !FitsInRegisters(*stage))) return false;
    // Two stages that store parts of one array could not both keep their values in its scratch buffer.
    if (std::ranges::any_of(stage->stores, [&](const Store& store) { return IsStoredByGroup(store.access.buffer); }))
      return false;
    bool is_forwarded = true;
    stage->RewriteNodes([&](const Graph& old_graph, const Node& node) {
      if (node.kind != NodeKind::kLoad || !IsStoredByGroup(old_graph.access(node).buffer)) return kNoNode;
      const NodeId value = ForwardLoad(*stage, node, old_graph.access(node));
      is_forwarded = is_forwarded && value != kNoNode;
      return value;
    });
    if (!is_forwarded || node_count_ + stage->graph.nodes().size() > kMaxRowKernelNodes) return false;
    node_count_ += stage->graph.nodes().size();
    RecordRowStrides(*stage);
    stages_.push_back(*std::move(stage));
    steps_.push_back(step);
    return true;
  }

  std::int64_t GetMaxRowLength() const {
    return std::ranges::max(stages_ | std::views::transform([&](const Stage& stage) { return GetRowLength(stage); }));
  }

  bool FitsInRegisters(const Stage& column_stage) const {
    std::int64_t bytes = 0;
    for (const NodeId input : column_stage.reduction.inputs)
      bytes += std::max(4, SizeOf(column_stage.graph.GetType(input)));
    return GetRowLength(column_stage) == GetMaxRowLength() && GetMaxRowLength() * bytes <= kMaxColumnBytes;
  }

  // Separate kernels would spread each stage over all processors. So the rows must occupy many of them, or be short
  // enough that each processor's share stays in its cache.
  bool IsProfitable() const {
    std::int64_t pass_count = 0;
    std::int64_t row_bytes = 0;
    for (const auto& [step, stage] : std::views::zip(steps_, stages_)) {
      const auto is_live_out = [&](const Store& store) { return !pipeline_.IsUsedOnlyBy(store.access.buffer, steps_); };
      if (GetRowLength(stage) >= kMinRowLength &&
          (stage.kind == StageKind::kReduce || std::ranges::any_of(stage.stores, is_live_out)))
        ++pass_count;
      row_bytes = std::max(row_bytes, GetRowLength(stage) * GetElementSize(GetStage(step).GetLeadingAccess()));
    }
    return pass_count >= 2 && std::ranges::contains(stages_, StageKind::kReduce, &Stage::kind) &&
           (Product(row_extents_) * machine_.processors_per_row >= machine_.min_tile_count ||
            row_bytes <= machine_.max_tile_bytes * machine_.processors_per_row);
  }

  // For a kernel with column stages. Returns 1 if that would leave too few tiles.
  std::int64_t ChooseRowsPerTile() const {
    if (row_extents_.empty()) return 1;
    const std::int64_t count =
        std::min({Product(row_extents_) / machine_.target_tile_count, row_extents_.back(), kMaxRowsPerTile});
    if (count >= kMinRowsPerTile) return count;
    const bool has_enough_rows =
        Product(row_extents_) >= kMinRowsPerTile * machine_.min_tile_count && row_extents_.back() >= kMinRowsPerTile;
    return has_enough_rows ? kMinRowsPerTile : 1;
  }

  // Makes `stage`, whose last row axis has been split, store partial results, and replaces `step` by their reduction.
  void SplitColumnStage(Stage& stage, int step) {
    const int tile_axis_count = GetRowAxisCount();
    const int column_axis_count = stage.GetAxisCount() - tile_axis_count - 1;
    Dims dims = stage.extents;
    dims.erase(dims.begin() + tile_axis_count);
    Index stored_index = MakeIdentityIndex(stage.extents.size());
    stored_index.erase(stored_index.begin() + tile_axis_count);

    // The combine's axes are the columns, then the tiles.
    AxisSubstitution axes{Index(stage.extents.size()), dims, tile_axis_count};
    std::ranges::rotate(axes.extents, axes.extents.begin() + tile_axis_count);
    Index loaded_index = MakeIdentityIndex(dims.size());
    std::ranges::rotate(loaded_index, loaded_index.begin() + column_axis_count);
    for (int column = 0; column < column_axis_count; ++column)
      axes.old_axes[tile_axis_count + 1 + column] = Affine::Axis(column);
    stage.reduction.bounds = std::exchange(stage.bounds, {});
    Stage combine = Remap(stage, axes);
    combine.reduction.bounds.clear();

    stage.reduction.inits.clear();
    stage.stores.clear();
    for (auto [slot, input] : std::views::enumerate(combine.reduction.inputs)) {
      const Type type = combine.graph.GetType(input);
      const int partials = pipeline_.AddArray(type, dims, ir::RowMajorLayout(dims.size()));
      stage.stores.push_back(
          {pipeline_.MakeAccess(partials, stored_index), stage.graph.Argument(type, static_cast<int>(slot))});
      input = combine.graph.Load(type, pipeline_.MakeAccess(partials, loaded_index));
    }
    pipeline_.steps[step].stage = Simplify(combine);
  }

  // Makes the axis after the tile axes the reduction axis.
  static Stage MoveRowAxisLast(const Stage& stage) {
    AxisSubstitution axes{MakeIdentityIndex(stage.extents.size()), stage.extents, 1};
    std::rotate(axes.extents.begin() + stage.tile_axis_count, axes.extents.begin() + stage.tile_axis_count + 1,
                axes.extents.end());
    std::rotate(axes.old_axes.begin() + stage.tile_axis_count, axes.old_axes.end() - 1, axes.old_axes.end());
    return Remap(stage, axes);
  }

  // Makes each stage store the row values that later stages load into scratch, and drops the stores that nothing else
  // reads. Returns the arrays in scratch. Until BindBuffers, entry i is the buffer -1 - i.
  std::vector<int> MoveRowValuesToScratch(const Affine& row_in_tile) {
    std::vector<int> scratch_arrays;
    const auto make_access = [&](int array) {
      return Access{static_cast<int>(-1 - (std::ranges::find(scratch_arrays, array) - scratch_arrays.begin())),
                    row_in_tile};
    };
    std::vector<int> stored_arrays;
    for (const Stage& stage : stages_) {
      for (const Store& store : stage.stores) stored_arrays.push_back(store.access.buffer);
    }
    for (Stage& stage : std::views::reverse(stages_)) {
      for (const Store& store : std::exchange(stage.stores, {})) {
        const bool holds_partials = store.access.buffer >= first_partials_array_;
        if (holds_partials || !pipeline_.IsUsedOnlyBy(store.access.buffer, steps_)) stage.stores.push_back(store);
        if (std::ranges::contains(scratch_arrays, store.access.buffer))
          stage.stores.push_back({make_access(store.access.buffer), store.value});
      }
      if (stage.stores.empty()) continue;
      stage = Simplify(stage);
      stage.RewriteNodes([&](const Graph& old_graph, const Node& node) {
        if (node.kind != NodeKind::kLoad || !std::ranges::contains(stored_arrays, old_graph.access(node).buffer))
          return kNoNode;
        const int array = old_graph.access(node).buffer;
        if (!std::ranges::contains(scratch_arrays, array)) scratch_arrays.push_back(array);
        return stage.graph.Load(node.type, make_access(array));
      });
    }
    std::erase_if(stages_, [](const Stage& stage) { return stage.stores.empty(); });
    return scratch_arrays;
  }

  void BindBuffers(BuiltKernel& built, const std::vector<int>& scratch_arrays) const {
    Kernel& kernel = built.kernel;
    for (const Stage& stage : stages_) {
      ForEachAccess(stage, [&](const Access& access) {
        if (access.buffer < 0 || std::ranges::contains(built.arguments, access.buffer)) return;
        built.arguments.push_back(access.buffer);
        kernel.buffers.push_back(pipeline_.arrays[access.buffer].ToBuffer(IsStoredByGroup(access.buffer)));
      });
    }
    for (const int array : scratch_arrays) {
      kernel.buffers.push_back({.type = pipeline_.arrays[array].type,
                                .offsets = {0, kernel.rows_per_tile - 1},
                                .written = true,
                                .scratch_offset = kernel.scratch_bytes});
      kernel.scratch_bytes += RoundUp(kernel.buffers.back().ByteSize(), kScratchAlignment);
    }
    for (const Stage& stage : stages_) {
      kernel.stages.push_back(Simplify(stage, [&](Access& access) {
        const auto argument = std::ranges::find(built.arguments, access.buffer) - built.arguments.begin();
        access.buffer = static_cast<int>(access.buffer < 0 ? argument - 1 - access.buffer : argument);
      }));
    }
  }

  BuiltKernel Build(int column_stage_count) {
    const std::int64_t rows_per_tile = column_stage_count > 0 ? ChooseRowsPerTile() : 1;
    const int tile_axis_count = GetRowAxisCount();
    for (Stage& stage : stages_) {
      if (rows_per_tile > 1) stage = SplitAxis(stage, tile_axis_count - 1, rows_per_tile);
    }
    for (std::size_t member = stages_.size() - column_stage_count; member < stages_.size(); ++member)
      SplitColumnStage(stages_[member], steps_[member]);
    const std::vector<int> scratch_arrays =
        MoveRowValuesToScratch(rows_per_tile > 1 ? Affine::Axis(tile_axis_count) : Affine());

    for (Stage& stage : stages_) stage.tile_axis_count = tile_axis_count;
    CanonicalizeTogether(stages_, tile_axis_count + (rows_per_tile > 1 ? 1 : 0));
    for (Stage& stage : std::span(stages_).last(column_stage_count)) stage = MoveRowAxisLast(stage);

    BuiltKernel built{
        .kernel = {.tiles = Dims(stages_[0].extents.begin(), stages_[0].extents.begin() + tile_axis_count),
                   .rows_per_tile = rows_per_tile,
                   .column_stage_count = column_stage_count},
        .steps = steps_};
    BindBuffers(built, scratch_arrays);
    return built;
  }

  Pipeline& pipeline_;
  ReadyList& ready_list_;
  const Machine& machine_;
  Dims row_extents_;
  std::map<int, Dims> row_strides_;  // By array: its stride along each row axis.
  std::vector<int> steps_;
  std::vector<Stage> stages_;  // Normalized, with their loads forwarded.
  std::size_t node_count_ = 0;
  int first_partials_array_ = static_cast<int>(pipeline_.arrays.size());
};

}  // namespace

std::optional<BuiltKernel> FuseRows(Pipeline& pipeline, ReadyList& ready_list, std::span<const int> candidates,
                                    const Machine& machine) {
  if (machine.processors_per_row == 0) return std::nullopt;
  return RowFuser(pipeline, ready_list, machine).Run(candidates);
}

}  // namespace shapejit::codegen
