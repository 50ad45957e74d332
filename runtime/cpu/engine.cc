#include "runtime/cpu/engine.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "codegen/x86/generate.h"
#include "codegen/x86/vector/library.h"
#include "jit/x86/code_pages.h"
#include "runtime/cpu/launch_policy.h"
#include "runtime/cpu/preemption.h"
#include "runtime/cpu/threads.h"
#include "runtime/cpu/workspace.h"
#include "support/float_mode.h"
#include "support/interrupt.h"

namespace shapejit {
namespace {

using codegen::Location;

std::vector<std::span<const std::byte>> GetCodeSpans(std::span<const cache::Result> binaries) {
  std::vector<std::span<const std::byte>> spans;
  for (const cache::Result& result : binaries) spans.emplace_back(*result.binary);
  return spans;
}

class CpuEngine final : public Engine {
 public:
  CpuEngine(codegen::Plan plan, std::span<const cache::Result> binaries, codegen::x86::Isa isa, int threads)
      : pages_(GetCodeSpans(binaries)),
        threads_(threads),
        library_(codegen::x86::GetLibraryTable(isa)),
        constants_(std::move(plan.constants)),
        arena_bytes_(plan.arena_bytes) {
    const RunPolicy policy = ChooseRunPolicy(plan, threads_.count());
    is_long_running_ = policy.is_long_running;
    for (auto [index, launch] : std::views::enumerate(plan.launches)) {
      if (jit::CodePages::IsPerfMapEnabled()) pages_.AddToPerfMap(index, launch.label.op + " " + launch.label.shape);
      max_argument_count_ = std::max(max_argument_count_, launch.arguments.size());
      calls_.push_back({reinterpret_cast<codegen::x86::KernelFunction>(pages_.GetFunction(index)),
                        std::move(launch.arguments), launch.kernel.GetTileCount(), launch.kernel.scratch_bytes,
                        policy.launches[index]});
    }
  }

  void Run(const void* const* inputs, void* const* outputs, void* /*stream*/) const override {
    if (is_long_running_ && interrupt_handler.load(std::memory_order_relaxed) != nullptr) {
      return PreemptibleRun::Execute([&](PreemptibleRun& run) { RunCalls(inputs, outputs, &run); });
    }
    RunCalls(inputs, outputs, nullptr);
  }

 private:
  void RunCalls(const void* const* inputs, void* const* outputs, PreemptibleRun* preemptible_run) const {
    // A longer argument list goes at the end of the arena.
    std::array<const void*, kMaxInlineArguments> inline_arguments;
    const bool exceeds_inline = max_argument_count_ > inline_arguments.size();
    const Workspace arena(Workspace::Use::kArena,
                          arena_bytes_ + (exceeds_inline ? max_argument_count_ * sizeof(void*) : 0));
    const void** arguments =
        exceeds_inline ? reinterpret_cast<const void**>(arena.data() + arena_bytes_) : inline_arguments.data();
    for (const Call& call : calls_) {
      const void** next = arguments;
      for (const auto [space, index] : call.arguments) {
        switch (space) {
          case Location::Space::kParameter:
            *next++ = inputs[index];
            break;
          case Location::Space::kResult:
            *next++ = outputs[index];
            break;
          case Location::Space::kConstant:
            *next++ = constants_[index].data();
            break;
          case Location::Space::kArena:
            *next++ = arena.data() + index;
            break;
        }
      }
      const TileContext tile_context{call, arguments, library_, preemptible_run};
      if (call.policy.thread_count < 2) {
        RunTiles(&tile_context, 0, call.tile_count);
      } else {
        threads_.ParallelFor(call.tile_count, call.policy.thread_count, RunTiles, &tile_context);
      }
    }
  }

  static constexpr std::size_t kMaxInlineArguments = 64;

  struct Call {
    codegen::x86::KernelFunction function;
    std::vector<Location> arguments;
    std::int64_t tile_count;
    std::int64_t scratch_bytes;
    LaunchPolicy policy;
  };
  struct TileContext {
    const Call& call;
    const void* const* arguments;
    const void* const* library;
    PreemptibleRun* preemptible_run;  // May be null.
  };

  static void RunTiles(const void* context, std::int64_t first, std::int64_t end) {
    const TileContext& tile_context = *static_cast<const TileContext*>(context);
    const Workspace scratch(Workspace::Use::kScratch, tile_context.call.scratch_bytes);
    const StandardFloatMode mode;
    const auto call_kernel = [&] {
      if (!tile_context.call.policy.reverses_tile_order)
        return tile_context.call.function(tile_context.arguments, scratch.data(), first, end, tile_context.library);
      for (; end > first; --end)
        tile_context.call.function(tile_context.arguments, scratch.data(), end - 1, end, tile_context.library);
    };
    if (tile_context.preemptible_run != nullptr)
      return tile_context.preemptible_run->CallKernel(std::cref(call_kernel));
    call_kernel();
  }

  jit::CodePages pages_;
  Threads threads_;
  const void* const* library_;
  std::vector<Literal> constants_;
  std::size_t arena_bytes_;
  std::size_t max_argument_count_ = 0;
  std::vector<Call> calls_;
  bool is_long_running_ = false;
};

}  // namespace

std::unique_ptr<Engine> LoadCpuEngine(codegen::Plan plan, std::span<const cache::Result> binaries,
                                      codegen::x86::Isa isa, int threads) {
  return std::make_unique<CpuEngine>(std::move(plan), binaries, isa, threads);
}

}  // namespace shapejit
