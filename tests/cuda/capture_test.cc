// Runs inside and beside the capture of a CUDA graph.

#include <optional>
#include <thread>

#include "runtime/cuda/memory.h"
#include "shapejit/ops.h"
#include "tests/cuda/runtime_fixture.h"

namespace shapejit::cuda {
namespace {

using CudaCaptureTest = CudaRuntimeTest;

TEST_F(CudaCaptureTest, AGraphHasNoAllocationNodeAndReplays) {
  const Executable sums = CompileSums();
  SumsCall call(1);
  Handle stream = CreateStream();
  const Graph instance = InstantiateClone(CaptureGraph(stream, [&] { call.Queue(sums, stream); }));
  EXPECT_EQ(call.ReadOutput()[0], -1);
  for (const double value : {5, 6}) {
    call.input.CopyFromHost(SumsCall::MakeInput(value).data());
    ReplayGraph(instance, stream);
    EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(value));
  }
}

TEST_F(CudaCaptureTest, AGraphOwnsTheCodeThatWasCompiledAndDestroyedInItsCapture) {
  const SumsCall call(3);
  Handle stream = CreateStream();
  const std::size_t initial_free_bytes = GetFreeBytes();
  for (const int mode : {kCaptureModeGlobal, kCaptureModeThreadLocal, kCaptureModeRelaxed}) {
    const Graph instance = InstantiateClone(CaptureGraph(stream, [&] { call.Queue(CompileSums(), stream); }, mode));
    FlushReleases();
    ReplayGraph(instance, stream);
    EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(3));
  }
  if (test::IsSlow(Target::kCuda)) {
    EXPECT_EQ(GetFreeBytes(), initial_free_bytes);
  }
}

TEST_F(CudaCaptureTest, AGraphOwnsTheIntermediateArraysOfOps) {
  const SumsCall call(2);
  Handle stream = CreateStream();
  const ops::View x(call.input.data(), SumsCall::MakeInput(0).shape(), 0);
  std::optional<ops::Array> earlier_sums = ops::Sum(x, {.axes = 0}).Run(stream);
  const Graph instance = InstantiateClone(CaptureGraph(stream, [&] {
    const ops::Array flipped = ops::Flip(*earlier_sums).Run(stream);
    earlier_sums.reset();
    ops::Flip(flipped).RunInto({call.output.data()}, stream);
  }));
  FlushReleases();
  ReplayGraph(instance, stream);
  EXPECT_THAT(call.ReadOutput(), ::testing::Each(2 * SumsCall::kRowCount));
}

TEST_F(CudaCaptureTest, AnotherThreadsCallsDoNotInvalidateACapture) {
  const Executable sums = CompileSums();
  const SumsCall captured_call(1);
  const SumsCall other_call(2);
  Handle stream = CreateStream();
  Handle other_stream = CreateStream();
  const auto call_everything = [&] {
    other_call.Queue(sums, other_stream);
    other_call.Queue(CompileSums(), other_stream);
    DeviceBuffer::OnStream(64, 0, other_stream);
    AllocateMemory(Device::Scope(Device::Get(0)), 64, FreeMode::kDeferred);
    Synchronize(0, other_stream);
    EXPECT_EQ(other_call.ReadOutput(), SumsCall::ComputeExpected(2));
    FlushReleases();
  };
  const Graph instance = InstantiateClone(CaptureGraph(stream, [&] {
    captured_call.Queue(sums, stream);
    std::jthread([&] { EXPECT_NO_THROW(call_everything()); }).join();
  }));
  ReplayGraph(instance, stream);
  EXPECT_EQ(captured_call.ReadOutput(), SumsCall::ComputeExpected(1));
}

}  // namespace
}  // namespace shapejit::cuda
