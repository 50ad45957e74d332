#include "codegen/cuda/emit.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "codegen/cuda/row_mapping.h"
#include "codegen/cuda/stage_mapping.h"
#include "codegen/cuda/stage_printer.h"
#include "codegen/cuda/transpose.h"
#include "codegen/kernel/verifier.h"
#include "support/error.h"

namespace shapejit::codegen::cuda {
namespace {

// A kernel's parameters take at most 32,764 bytes, and one pointer may be the workspace.
constexpr int kMaxArguments = (32764 / 8) - 1;
// This leaves 1024 threads on a multiprocessor. A sliding window or a column stage keeps its state in twice as many.
constexpr std::int64_t kTargetRegisters = 64;

class KernelEmitter {
 public:
  KernelEmitter(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture)
      : kernel_(kernel), schedule_(schedule), architecture_(architecture) {}

  Source Emit() && {
    std::string call = kernel_.IsRowKernel() ? EmitRows() : EmitStages();
    source_.text = "#include \"kernel.cuh\"\n\nnamespace sj {\n\n" + PrintTileStruct() + source_.text +
                   PrintEntryPoint(call, true);
    if (source_.launch.needs_alignment != 0) source_.text += PrintEntryPoint(call, false);
    source_.text += "\n}  // namespace sj\n";
    return std::move(source_);
  }

 private:
  void AddStruct(const StructSource& printed) {
    source_.text += "\n" + printed.text;
    source_.launch.needs_alignment |= printed.needs_alignment ? 1 : 0;
  }

  // Prints the stages, and sets the launch for `work_count` blocks or clusters. Returns how many of those the grid has.
  std::int64_t AddStages(const std::vector<Mapping>& mappings, std::int64_t work_count, std::int64_t shared_bytes) {
    for (const auto& [index, mapping] : std::views::enumerate(mappings)) AddStruct(PrintStage(kernel_, index, mapping));
    const Mapping& first = mappings[0];
    const std::int64_t max_blocks = schedule_.max_blocks > 0 ? schedule_.max_blocks : INT32_MAX;
    const std::int64_t grid_size = std::clamp<std::int64_t>(max_blocks / first.cluster_size, 1, work_count);
    LaunchShape& launch = source_.launch;
    launch.blocks = grid_size * first.cluster_size;
    launch.threads = first.threads;
    launch.shared_bytes = shared_bytes;
    launch.workspace_bytes = first.GetWorkspaceBytes();
    launch.zeroed_bytes = first.GetZeroedBytes();
    source_.cluster_size = first.cluster_size;

    const bool keeps_state =
        kernel_.column_stage_count > 0 || std::ranges::contains(mappings, Skeleton::kSlide, &Mapping::skeleton);
    source_.min_blocks = std::min(
        architecture_.CountResidentBlocks(first.threads, shared_bytes, kTargetRegisters * (keeps_state ? 2 : 1)),
        CeilDiv(launch.blocks, architecture_.multiprocessor_count));
    return grid_size;
  }

  // These two return the statement that runs the kernel on `tile`.
  std::string EmitStages() {
    const std::vector<Mapping> mappings = ChooseStageMappings(kernel_, schedule_, architecture_);
    const std::int64_t exchange_bytes = std::ranges::max(mappings | std::views::transform(&Mapping::GetExchangeBytes));
    const std::int64_t work_count =
        IsSpread(kernel_) ? mappings[0].GetPassCount() * mappings[0].segment_count : kernel_.GetTileCount();
    const std::int64_t grid_size = AddStages(mappings, work_count, kernel_.scratch_bytes + exchange_bytes);
    return fmt::format("{}<{}, {}, Stage{}>(tile)", IsSpread(kernel_) ? "SpreadStage" : "RunTiles", grid_size,
                       work_count, fmt::join(std::views::iota(0UZ, mappings.size()), ", Stage"));
  }

  std::string EmitRows() {
    const RowMapping rows = ChooseRowMapping(kernel_, schedule_, architecture_);
    AddStruct(PrintRows(kernel_, rows));
    const std::int64_t grid_size = AddStages(rows.stages, rows.stages[0].GetPassCount(), rows.shared_bytes);
    return fmt::format("RunRows<Rows, {}>(tile, Stage{}())", grid_size,
                       fmt::join(std::views::iota(0UZ, rows.stages.size()), "(), Stage"));
  }

  std::string PrintTileStruct() const {
    std::string text = "struct Tile {\n";
    for (const auto& [index, buffer] : std::views::enumerate(kernel_.buffers)) {
      text += fmt::format("  {}<{}> b{};\n", kernel_.IsRowKernel() && buffer.IsScratch() ? "RowValue" : "Buffer",
                          NameOf(buffer.type), index);
    }
    return text +
           fmt::format("  u8* workspace;\n  {} index;\n}};\n", kernel_.GetTileCount() > INT32_MAX ? "u64" : "u32");
  }

  std::string PrintEntryPoint(std::string_view call, bool is_aligned) const {
    std::vector<std::string> parameters;
    std::vector<std::string> fields;
    for (const auto& [index, buffer] : std::views::enumerate(kernel_.buffers)) {
      if (buffer.IsScratch()) {
        fields.push_back(
            kernel_.IsRowKernel() ? "{}" : fmt::format("Scratch<{}>({})", NameOf(buffer.type), buffer.scratch_offset));
        continue;
      }
      // A written buffer is not __restrict__, which would let its accesses move across barriers.
      parameters.push_back(buffer.written ? fmt::format("{}* b{}", NameOf(buffer.type), index)
                                          : fmt::format("const {}* __restrict__ b{}", NameOf(buffer.type), index));
      const std::int64_t readable_size = buffer.dense && !buffer.written ? buffer.ByteSize() / SizeOf(buffer.type) : 0;
      fields.push_back(fmt::format("{{b{}, {}, {}}}", index, is_aligned, readable_size));
    }
    const bool has_workspace = source_.launch.workspace_bytes > 0;
    if (has_workspace) parameters.emplace_back("u8* workspace");
    // Realigning takes more registers, so only the aligned entry point is bounded.
    const std::string bounds = fmt::format("{}, {}", source_.launch.threads, is_aligned ? kMinBlocksMacro : "1");
    const std::string attributes = source_.cluster_size > 1
                                       ? fmt::format("SJ_CLUSTER_KERNEL({}, {})", bounds, source_.cluster_size)
                                       : fmt::format("SJ_KERNEL({})", bounds);
    return fmt::format("\n{} {}({}) {{\n  const Tile tile{{{}, {}, 0}};\n  {};\n}}\n", attributes,
                       is_aligned ? kAlignedEntry : kUnalignedEntry, fmt::join(parameters, ", "),
                       fmt::join(fields, ", "), has_workspace ? "workspace" : "nullptr", call);
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const Architecture& architecture_;
  Source source_;
};

}  // namespace

Source EmitKernel(const Kernel& kernel, const Schedule& schedule, const Architecture& architecture) {
  if (kernel.GetArgumentCount() > kMaxArguments) {
    ThrowError(ErrorCode::kResourceExhausted, "one kernel needs {} arrays, but a GPU takes at most {}",
               kernel.GetArgumentCount(), kMaxArguments);
  }
  const Schedule clamped = ClampSchedule(schedule);
  const std::optional<Kernel> transposed = TransposeThroughScratch(kernel, clamped);
  if (transposed && IsVerifierEnabled()) VerifyKernel(*transposed, "staging a transpose in shared memory");
  Source source = KernelEmitter(transposed ? *transposed : kernel, clamped, architecture).Emit();
  if (source.launch.shared_bytes > architecture.shared_bytes_per_block) {
    ThrowError(ErrorCode::kInternal, "a kernel was planned with {} bytes of shared memory, but a block has {}",
               source.launch.shared_bytes, architecture.shared_bytes_per_block);
  }
  return source;
}

}  // namespace shapejit::codegen::cuda
