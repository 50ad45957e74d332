#include "shapejit/benchmark.h"

#include <oneapi/tbb/info.h>

#include <algorithm>
#include <chrono>
#include <functional>

#include "runtime/device_arguments.h"
#include "runtime/engine.h"
#include "support/parallel_for.h"

namespace shapejit {
namespace {

constexpr double kBatchSeconds = 1e-3;  // Hides the cost of the clock and of waiting for a GPU.
constexpr double kTotalSeconds = 0.15;  // Benchmark takes up to three measurements, in about half a second.
constexpr std::size_t kMinBatches = 3;  // The fewest whose median excludes an outlier.

double MeasureMedianSeconds(const Engine& engine, const std::function<void()>& work) {
  const auto time_batch = [&](int repeat_count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeat_count; ++i) work();
    engine.Wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time_batch(1);  // The first run faults pages in and starts threads.
  int repeat_count = 1;
  while (time_batch(repeat_count) < kBatchSeconds) repeat_count *= 2;
  std::vector<double> batches;
  for (double total = 0; total < kTotalSeconds || batches.size() < kMinBatches;)
    total += batches.emplace_back(time_batch(repeat_count));
  std::ranges::sort(batches);
  return batches[batches.size() / 2] / repeat_count;
}

// On a CPU, returns the shorter of the times on one thread and on all the threads that `executable` may use.
double MeasureCopySeconds(const Executable& executable, std::int64_t bytes) {
  const Engine& engine = executable.engine();
  const auto allocate = [&] {
    Literal literal(Shape(Type::kU8, {bytes}));
    std::fill_n(literal.data(), bytes, std::byte{1});  // Pages that were never written all share one frame.
    return std::static_pointer_cast<std::byte>(engine.Upload(literal));
  };
  const std::shared_ptr<std::byte> source = allocate();
  const std::shared_ptr<std::byte> destination = allocate();
  const double serial = MeasureMedianSeconds(engine, [&] { engine.Copy(destination.get(), source.get(), bytes); });
  const CompileOptions& options = executable.options();
  const int part_count = options.threads > 0 ? options.threads : tbb::info::default_concurrency();
  if (options.target == Target::kCuda || part_count == 1) return serial;
  const auto copy_part = [&](int part) {
    const std::int64_t begin = bytes * part / part_count;
    engine.Copy(destination.get() + begin, source.get() + begin, bytes * (part + 1) / part_count - begin);
  };
  return std::min(serial,
                  MeasureMedianSeconds(engine, [&] { ParallelFor(part_count, copy_part, tbb::static_partitioner()); }));
}

}  // namespace

Timing Benchmark(const Executable& executable, const std::vector<Literal>& inputs) {
  Timing timing;
  for (const Shape& shape : executable.parameter_shapes()) timing.bytes += shape.ByteSize();
  for (const Shape& shape : executable.result_shapes()) timing.bytes += shape.ByteSize();
  timing.copy_seconds = MeasureCopySeconds(executable, std::max<std::int64_t>(timing.bytes / 2, 1));
  const DeviceArguments arguments(executable, inputs);
  timing.run_seconds = MeasureMedianSeconds(executable.engine(), [&] { arguments.Run(); });
  return timing;
}

}  // namespace shapejit
