// What a call costs when its arrays are tiny. call_bench.py has the same for Python.

#include <benchmark/benchmark.h>

#include <array>

#include "shapejit/builder.h"
#include "shapejit/ops.h"

namespace shapejit {
namespace {

struct Buffers {
  std::array<float, 64> x{};
  std::array<float, 64> y{};
};

void PreparedCall(benchmark::State& state) {
  Builder b;
  const Executable sum = Compile(b.Build(b.Reduce(b.Parameter(Shape(Type::kF32, {8, 8})), 0, Combiner::Add(), {1})));
  Buffers buffers;
  const std::array<const void*, 1> inputs = {buffers.x.data()};
  const std::array<void*, 1> outputs = {buffers.y.data()};
  while (state.KeepRunning()) sum.Run(inputs, outputs);
}
BENCHMARK(PreparedCall);

void SumIntoBuffer(benchmark::State& state) {
  Buffers buffers;
  while (state.KeepRunning()) ops::Sum({buffers.x.data(), {8, 8}}, {.axes = 1}).RunInto({buffers.y.data()});
}
BENCHMARK(SumIntoBuffer)->Threads(1)->Threads(2)->UseRealTime();

void SumIntoNewArray(benchmark::State& state) {
  const Buffers buffers;
  while (state.KeepRunning()) benchmark::DoNotOptimize(ops::Sum({buffers.x.data(), {8, 8}}, {.axes = 1}).Run());
}
BENCHMARK(SumIntoNewArray);

void MaxPoolIntoNewArray(benchmark::State& state) {
  const Buffers buffers;
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(ops::MaxPool({buffers.x.data(), {1, 1, 8, 8}}, {.kernel_size = {2, 2}}).Run());
  }
}
BENCHMARK(MaxPoolIntoNewArray);

}  // namespace
}  // namespace shapejit

BENCHMARK_MAIN();
