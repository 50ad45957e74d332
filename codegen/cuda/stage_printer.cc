#include "codegen/cuda/stage_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

#include "codegen/cuda/slide_mapping.h"
#include "codegen/cuda/thread_tile.h"

namespace shapejit::codegen::cuda {
namespace {

using Lines = std::vector<std::string>;

std::string PrintIndexType(const Mapping& mapping) {
  const std::int64_t limit =
      std::max({mapping.GetPassCount() * mapping.GetOutputTilesPerPass(), mapping.GetReductionTileLimit(),
                mapping.GetPassCount() * mapping.segment_count});
  return limit > INT32_MAX ? "u64" : "u32";
}

// Appends a function to `source`: the values of `tile`, then `ending`.
void PrintFunction(StructSource& source, std::string_view signature, ThreadTile& tile, const Lines& ending) {
  Lines lines = tile.body().TakeValues();
  lines.append_range(ending);
  source.text += fmt::format("\n  static SJ_DEVICE {} {{\n    {}\n  }}\n", signature, fmt::join(lines, "\n    "));
  source.needs_alignment |= tile.body().UsesVectorsOfArguments();
}

class StagePrinter {
 public:
  StagePrinter(const Kernel& kernel, const Stage& stage, const Mapping& mapping)
      : kernel_(kernel), stage_(stage), mapping_(mapping), is_reassociable_(stage.reduction.reducer.IsReassociable()) {}

  StructSource Print(std::size_t index) && {
    source_.text = fmt::format("// Extents [{}] in tiles of [{}]{}.\nstruct Stage{} : {} {{\n",
                               fmt::join(stage_.extents, ", "), fmt::join(mapping_.shape, ", "),
                               mapping_.shift ? ", shifted to whole vectors" : "", index, GetSkeletonName());
    PrintConstants();
    if (stage_.kind != StageKind::kMap && mapping_.skeleton != Skeleton::kMap) {
      PrintInitialize();
      if (is_reassociable_) PrintCombine();
    }
    switch (mapping_.skeleton) {
      case Skeleton::kMap:
        PrintMap();
        break;
      case Skeleton::kScan:
        PrintScan();
        break;
      case Skeleton::kSlide:
        PrintSlidingRow();
        PrintStoreResults(", Index reduction_tile, const State& state");
        break;
      case Skeleton::kReduce:
        PrintAccumulate("");
        PrintStoreResults(", const State& state");
        break;
      case Skeleton::kRowMap:
        PrintStoreResults(", Index reduction_tile, const Rows::Vectors& vectors");
        break;
      case Skeleton::kRowReduce:
      case Skeleton::kRowColumns:
        PrintAccumulate(", const Rows::Vectors& vectors");
        PrintStoreResults(", Index reduction_tile, const State& state");
        break;
    }
    source_.text += "};\n";
    return std::move(source_);
  }

 private:
  std::string GetSkeletonName() const {
    if (mapping_.skeleton == Skeleton::kRowColumns)
      return fmt::format("RowColumns<{}, {}>", mapping_.state_words, mapping_.unroll);
    constexpr std::array kNames = {"Map",   "Reduce", "Scan",
                                   "Slide", "RowMap", "RowReduce"};  // In the order of Skeleton.
    return kNames.at(static_cast<int>(mapping_.skeleton));
  }

  void PrintConstants() {
    const auto print = [&]<typename... Args>(fmt::format_string<Args...> format, Args&&... args) {
      source_.text += "  " + fmt::format(format, std::forward<Args>(args)...) + ";\n";
    };
    print("using Index = {}", mapping_.IsRowStage() ? "Rows::Index" : PrintIndexType(mapping_));
    print("static constexpr Index kOutputTileCount = {}, kPassCount = {}, kRoundCount = {}", mapping_.output_tile_count,
          mapping_.GetPassCount(), mapping_.GetRoundCount());
    print("static constexpr int kThreads = {}, kUnroll = {}", mapping_.threads, mapping_.unroll);
    if (mapping_.IsRowStage()) {
      print("static constexpr int kClusterSize = {}, kRowsPerTile = {}", mapping_.cluster_size, mapping_.rows_per_tile);
      print("static constexpr bool kUsesVectors = {}", !mapping_.row_packs.empty());
    }
    if (stage_.kind == StageKind::kMap || mapping_.skeleton == Skeleton::kMap) return;
    print("using State = Registers<{}>", mapping_.state_words);
    if (mapping_.skeleton == Skeleton::kSlide) {
      print("static constexpr int kTapCount = {}, kStripLength = {}, kRowsInFlight = {}",
            stage_.extents[mapping_.tap_axis], mapping_.strip_length, mapping_.unroll);
      return;
    }
    print(
        "static constexpr int kGroupSize = {}, kRankStride = {}, kRanksPerWarp = {}, kLength = {}, kExchangeOffset = "
        "{}",
        mapping_.group_size, mapping_.rank_stride, mapping_.GetRanksPerWarp(), mapping_.length,
        mapping_.exchange_offset);
    print("static constexpr bool kIsReassociable = {}, kCascades = {}, kIsMonotonic = {}", is_reassociable_,
          stage_.reduction.reducer.HasRoundingError(), HasFloatSum());
    print("static constexpr u32 kSegmentCount = {}", mapping_.segment_count);
    if (mapping_.segment_count == 1) return;
    const Dims levels = mapping_.GetLookBackLevels();
    print("static constexpr u64 kTicketOffset = {}, kZeroedBytes = {}, kTreeLevelCount = {}, kTreeNodeCount = {}",
          mapping_.exchange_offset + mapping_.GetExchangeBytes() - 4, mapping_.GetZeroedBytes(), levels.size(),
          std::ranges::fold_left(levels, std::int64_t{0}, std::plus()));
  }

  bool HasFloatSum() const {
    const Reducer& reducer = stage_.reduction.reducer;
    return std::ranges::any_of(std::views::iota(0UZ, reducer.identity.size()),
                               [&](std::size_t slot) { return reducer.IsFloatOp(slot, Opcode::kAdd); });
  }

  ThreadTile MakeThreadTile() const { return {kernel_, stage_, mapping_}; }

  // Calls `visit` with the type and the word of each accumulator of the output with that index.
  template <typename Visit>
  void ForEachAccumulator(std::int64_t output, Visit visit) const {
    std::int64_t word = output * (mapping_.state_words / mapping_.lanes);
    for (const NodeId result : stage_.reduction.reducer.results) {
      const Type type = stage_.reduction.reducer.graph.GetType(result);
      visit(type, word);
      word += GetWordCount(type);
    }
  }

  Values GetState(ThreadTile& tile, std::string_view state, std::int64_t output) const {
    Values values;
    ForEachAccumulator(output, [&](Type type, std::int64_t word) {
      values.push_back(tile.body().DefineValue(type, fmt::format("{}.Get<{}>({})", state, NameOf(type), word)));
    });
    return values;
  }

  void SetState(Lines& lines, std::string_view state, std::int64_t output, const Values& values) const {
    auto value = values.begin();
    ForEachAccumulator(output, [&](Type, std::int64_t word) {
      lines.push_back(fmt::format("{}.Set({}, {});", state, word, *value++));
    });
  }

  // Prints a function that returns a state. `compute` returns the accumulators of one output, from its position and
  // index.
  template <typename Compute>
  void PrintStateFunction(std::string_view signature, ThreadTile tile, Compute compute) {
    Lines ending{"State result;"};
    for (const auto& [index, output] : std::views::enumerate(tile.GetOutputs())) {
      SetState(ending, "result", index, compute(tile, output, index));
    }
    ending.emplace_back("return result;");
    PrintFunction(source_, signature, tile, ending);
  }

  // A reducer that is reassociable starts from its identity, so its inits come in at the end, as the first argument.
  Values CombineWithInits(ThreadTile& tile, const Dims& output, const Values& partial) const {
    return is_reassociable_ && !stage_.reduction.inits.empty() ? tile.Apply(tile.EvaluateInits(output), partial)
                                                               : partial;
  }

  void PrintMap() {
    ThreadTile tile = MakeThreadTile();
    for (const Dims& output : tile.GetOutputs()) {
      Values results;
      if (stage_.kind == StageKind::kReduce) {
        results = CombineWithInits(
            tile, output,
            tile.AccumulateTile(is_reassociable_ ? std::nullopt : std::optional(tile.EvaluateInits(output)), output));
      }
      tile.Store(output, results);
    }
    Lines ending{"return [=]() SJ_INLINE_LAMBDA {"};
    for (const std::string& line : tile.body().TakeStores()) ending.push_back("  " + line);
    ending.emplace_back("};");
    PrintFunction(source_, "auto ComputeOutputs(const Tile& tile, Index output_tile)", tile, ending);
  }

  void PrintInitialize() {
    PrintStateFunction("State Initialize(const Tile& tile, Index output_tile)", MakeThreadTile(),
                       [&](ThreadTile& tile, const Dims& output, auto) {
                         return is_reassociable_ ? tile.GetIdentity() : tile.EvaluateInits(output);
                       });
  }

  void PrintCombine() {
    PrintStateFunction("State Combine(const State& a, const State& b)", MakeThreadTile(),
                       [&](ThreadTile& tile, const Dims&, auto index) {
                         const Values a = GetState(tile, "a", index);
                         return tile.Apply(a, GetState(tile, "b", index));
                       });
  }

  void PrintAccumulate(std::string_view parameters) {
    PrintStateFunction(
        fmt::format("State Accumulate(const Tile& tile, Index output_tile, Index reduction_tile, const State& state{})",
                    parameters),
        MakeThreadTile(), [&](ThreadTile& tile, const Dims& output, auto index) {
          return tile.AccumulateTile(GetState(tile, "state", index), output);
        });
  }

  void PrintSlidingRow() {
    const SlidingRow row = MakeSlidingRow(stage_, mapping_);
    PrintStateFunction(
        "State ReduceRow(const Tile& tile, Index output_tile, Index reduction_tile)", {kernel_, row.stage, row.mapping},
        [](ThreadTile& tile, const Dims& output, auto) { return tile.AccumulateTile(std::nullopt, output); });
  }

  void PrintStoreResults(std::string_view parameters) {
    ThreadTile tile = MakeThreadTile();
    for (const auto& [index, output] : std::views::enumerate(tile.GetOutputs())) {
      tile.Store(output, CombineWithInits(tile, output, GetState(tile, "state", index)));
    }
    PrintFunction(source_, fmt::format("void StoreResults(const Tile& tile, Index output_tile{})", parameters), tile,
                  tile.body().TakeStores());
  }

  void PrintScan() {
    ThreadTile accumulate = MakeThreadTile();
    ThreadTile finish = MakeThreadTile();
    Lines prefixes;
    for (int i = 0; const Dims& output : accumulate.GetOutputs()) {
      Values running = GetState(accumulate, "state", i);
      const Values before =
          is_reassociable_ ? CombineWithInits(finish, output, GetState(finish, "before", i)) : Values();
      for (int k = 0; const Dims& position : accumulate.GetReducedPositions(output)) {
        const std::string prefix = fmt::format("prefixes[{}]", k++);
        running = accumulate.AccumulateElement(running, position);
        SetState(prefixes, prefix, i, running);
        const Values own = GetState(finish, prefix, i);
        finish.Store(position, is_reassociable_ ? finish.Apply(before, own) : own);
      }
      ++i;
    }
    PrintFunction(
        source_,
        "void Accumulate(const Tile& tile, Index output_tile, Index reduction_tile, const State& state, State* "
        "prefixes)",
        accumulate, prefixes);
    PrintFunction(
        source_,
        "void StoreResults(const Tile& tile, Index output_tile, Index reduction_tile, const State& before, const "
        "State* prefixes)",
        finish, finish.body().TakeStores());
  }

  const Kernel& kernel_;
  const Stage& stage_;
  const Mapping& mapping_;
  bool is_reassociable_;
  StructSource source_;
};

}  // namespace

StructSource PrintStage(const Kernel& kernel, std::size_t index, const Mapping& mapping) {
  return StagePrinter(kernel, kernel.stages[index], mapping).Print(index);
}

StructSource PrintRows(const Kernel& kernel, const RowMapping& rows) {
  constexpr std::array kStorageNames = {"kRegisters", "kSharedMemory", "kGlobalMemory"};  // In the order of RowStorage.
  const Mapping& main = rows.stages[rows.main_stage];
  StructSource source;
  source.text = fmt::format(
      "struct Rows {{\n  using Index = {};\n  static constexpr Index kPassCount = {};\n"
      "  static constexpr int kThreads = {}, kGroupSize = {}, kClusterSize = {}, kRowsPerTile = {};\n"
      "  static constexpr int kVectorCount = {}, kVectorBytes = {};\n  static constexpr RowStorage kStorage = "
      "RowStorage::{};\n",
      PrintIndexType(main), main.GetPassCount(), main.threads, main.group_size, main.cluster_size, main.rows_per_tile,
      rows.GetVectorCount(), rows.vector_bytes, kStorageNames.at(static_cast<int>(rows.storage)));

  std::string fields;
  std::string fetches;
  for (const auto& [index, pack] : std::views::enumerate(rows.packs)) {
    const Stage& stage = kernel.stages[pack.stage];
    const Access& load = stage.graph.accesses()[pack.access];
    const Buffer& buffer = kernel.buffers[load.buffer];
    const std::int64_t element_count = buffer.offsets.high - buffer.offsets.low + 1;
    ThreadTile tile(kernel, stage, rows.stages[pack.stage]);
    const Affine offset = tile.GetOffsetAt(load, Dims(stage.extents.size())) + (pack.first_lane - buffer.offsets.low);
    const Interval bounds = tile.body().ComputeBounds(offset);
    const bool is_inside = bounds.low >= 0 && bounds.high + pack.lane_count <= element_count;
    const std::string_view offset_type =
        tile.body().IsWide(offset) || tile.body().IsWide(element_count) ? "s64" : "s32";
    const std::string offset_text = tile.body().PrintIndex(offset);
    fields += fmt::format("    Pack<{}, {}> p{};\n", NameOf(buffer.type), pack.lane_count, index);
    fetches += fmt::format(
        "    {{\n      {}\n      vectors.p{} = source.template Fetch<{}, {}>(tile.b{}, {}({}), {}({}));\n    }}\n",
        fmt::join(tile.body().TakeValues(), "\n      "), index, pack.lane_count, pack.byte_offset, load.buffer,
        offset_type, offset_text, offset_type, is_inside ? 0 : element_count);
    source.needs_alignment |= pack.lane_count > 1;
  }
  source.text += fmt::format(
      "\n  struct Vectors {{\n{}  }};\n\n  template <class Source>\n"
      "  static SJ_DEVICE Vectors FetchVectors(const Tile& tile, Index output_tile, Index reduction_tile, Source "
      "source) {{\n"
      "    Vectors vectors;\n{}    return vectors;\n  }}\n}};\n",
      fields, fetches);
  return source;
}

}  // namespace shapejit::codegen::cuda
