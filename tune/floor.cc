#include "tune/floor.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/threads.h"
#include "runtime/engine.h"
#include "shapejit/tune.h"

namespace shapejit::tune {
namespace {

constexpr std::int64_t kStepBytes = MeasurementBuffers::kMargin;  // Both blocks are multiples of it.
// Smaller results stay in the caches, which streaming stores would only bypass.
constexpr std::int64_t kMinStreamedBytes = 1 << 20;

// Every x86 target has AVX2.
__attribute__((target("avx2"))) void ReadBytes(const std::byte* from, std::int64_t bytes) {
  using Vector = std::uint64_t __attribute__((vector_size(32)));
  for (const std::byte* end = from + bytes; from < end; from += kStepBytes) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kStepBytes / sizeof(Vector); ++i) {
      [[maybe_unused]] const Vector loaded = reinterpret_cast<const volatile Vector*>(from)[i];
    }
  }
}

// Reads and writes are interleaved in proportion, as a kernel's do.
__attribute__((target("avx2"))) void StreamBytes(const std::byte* from, std::int64_t read_bytes, std::byte* to,
                                                 std::int64_t write_bytes) {
  std::int64_t read_due = 0;
  for (const std::byte* end = to + write_bytes; to < end; to += kStepBytes) {
    for (read_due += read_bytes; read_due >= write_bytes; read_due -= write_bytes, from += kStepBytes)
      ReadBytes(from, kStepBytes);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kStepBytes / sizeof(__m256i); ++i)
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + i, _mm256_set1_epi8(1));
  }
  _mm_sfence();
}

struct Transfer {
  MeasurementBuffers::Blocks blocks;
  std::int64_t input_steps;
  std::int64_t result_steps;
  int part_count;
  bool streams;
};

// Copies what the inputs and results have in common, and reads or fills the rest. A copy alone would overestimate the
// floor of a reduction, because reading is faster.
void MoveParts(const void* context, std::int64_t first, std::int64_t end) {
  const Transfer& transfer = *static_cast<const Transfer*>(context);
  const auto get_offset = [&](std::int64_t steps, std::int64_t part) {
    return steps * part / transfer.part_count * kStepBytes;
  };
  const std::byte* from = transfer.blocks.inputs + get_offset(transfer.input_steps, first);
  std::byte* to = transfer.blocks.results + get_offset(transfer.result_steps, first);
  const std::int64_t read_bytes = get_offset(transfer.input_steps, end) - get_offset(transfer.input_steps, first);
  const std::int64_t write_bytes = get_offset(transfer.result_steps, end) - get_offset(transfer.result_steps, first);
  if (transfer.streams) return StreamBytes(from, read_bytes, to, write_bytes);
  const std::int64_t copied = std::min(read_bytes, write_bytes);
  std::memcpy(to, from, copied);
  ReadBytes(from + copied, read_bytes - copied);
  std::memset(to + copied, 1, write_bytes - copied);
}

}  // namespace

std::vector<std::function<void()>> MakeTransferRuns(MeasurementBuffers& buffers) {
  const Executable& baseline = buffers.baseline();
  if (baseline.options().target == Target::kCuda) {
    const std::int64_t half = (buffers.input_bytes() + buffers.result_bytes()) / 2;
    return {[&engine = baseline.engine(), half, memory = baseline.engine().Upload(AllocateBytes(2 * half))] {
      engine.Copy(static_cast<std::byte*>(memory.get()) + half, memory.get(), half);
    }};
  }
  const auto make_transfer = [&buffers](int part_count, bool streams) {
    return Transfer{buffers.GetNextBlocks(), buffers.input_bytes() / kStepBytes, buffers.result_bytes() / kStepBytes,
                    part_count, streams};
  };
  std::vector<std::function<void()>> runs;
  for (const bool streams : {false, true}) {
    if (streams && buffers.result_bytes() < kMinStreamedBytes) break;
    runs.emplace_back([make_transfer, streams] {
      const Transfer whole = make_transfer(1, streams);
      MoveParts(&whole, 0, 1);
    });
    if (const Threads threads(baseline.options().threads); threads.count() > 1) {
      runs.emplace_back([make_transfer, threads, streams] {
        const Transfer shared = make_transfer(threads.count(), streams);
        threads.ParallelFor(shared.part_count, shared.part_count, MoveParts, &shared);
      });
    }
  }
  return runs;
}

std::vector<std::function<void()>> MakeFloorRuns(const Executable& executable) {
  const auto buffers = std::make_shared<MeasurementBuffers>(executable, std::vector<Literal>(), /*cold=*/false);
  std::vector<std::function<void()>> runs = MakeTransferRuns(*buffers);
  for (std::function<void()>& run : runs) run = [buffers, run] { run(); };
  return runs;
}

}  // namespace shapejit::tune
