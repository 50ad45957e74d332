#include <thread>

#include "runtime/engines.h"
#include "shapejit/ops.h"
#include "tests/cuda/programs.h"
#include "tests/cuda/runtime_fixture.h"

namespace shapejit::cuda {
namespace {

using test::ThrowsError;

TEST_F(CudaRuntimeTest, BuffersRoundTrip) {
  const Literal literal = Literal::Random(Shape(Type::kS16, {5, 7}), 1);
  const DeviceBuffer buffer(literal);
  Literal copy(literal.shape());
  buffer.CopyToHost(copy.data());
  EXPECT_EQ(copy, literal);
  EXPECT_EQ(buffer.size(), 70U);
  EXPECT_EQ(DeviceBuffer(0).data(), nullptr);
}

TEST_F(CudaRuntimeTest, RunsOnTheCallersStream) {
  const Executable sums = CompileSums();
  const SumsCall call(2);
  Handle stream = CreateStream();
  call.Queue(sums, stream);
  // The simulator does no work until it is waited for.
  if (test::IsSlow(Target::kCuda)) {
    EXPECT_EQ(call.ReadOutput()[0], -1);
  }
  Synchronize(0, stream);
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(2));
}

TEST_F(CudaRuntimeTest, OneStreamWaitsForAnother) {
  const Executable sums = CompileSums();
  SumsCall call(3);
  Handle stream = CreateStream();
  call.output = DeviceBuffer::OnStream(call.output.size(), 0, stream);
  call.Queue(sums, stream);
  OrderStreams(0, stream, nullptr);
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(3));
}

TEST_F(CudaRuntimeTest, ConcurrentCallsDoNotShareAWorkspace) {
  constexpr int kCallCount = 6;
  const Executable sums = CompileSums();
  std::vector<SumsCall> calls;
  calls.reserve(kCallCount);
  for (int i = 0; i < kCallCount; ++i) calls.emplace_back(i);
  {
    std::vector<std::jthread> threads;
    threads.reserve(calls.size());
    for (const SumsCall& call : calls) threads.emplace_back([&] { call.Queue(sums, CreateStream()); });
  }
  SynchronizeContext();  // The simulator takes one step of each stream in turn.
  for (int i = 0; i < kCallCount; ++i) EXPECT_EQ(calls[i].ReadOutput(), SumsCall::ComputeExpected(i));
}

TEST_F(CudaRuntimeTest, UsesTheCallersWorkspace) {
  const Executable sums = CompileSums();
  const std::vector<std::byte> garbage(sums.workspace_bytes(), std::byte{0xab});
  DeviceBuffer workspace(garbage.size());
  workspace.CopyFromHost(garbage.data());
  const std::span workspace_span(static_cast<std::byte*>(workspace.data()), workspace.size());
  for (const double value : {7, 8}) {
    const SumsCall call(value);
    sums.Run({{call.input.data()}}, {{call.output.data()}}, workspace_span, nullptr);
    EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(value));
  }
  std::vector<std::byte> contents(garbage.size());
  workspace.CopyToHost(contents.data());
  EXPECT_NE(contents, garbage);
}

TEST_F(CudaRuntimeTest, AnOpUsesTheCallersWorkspace) {
  const SumsCall buffers(2);
  const auto call = ops::Sum({buffers.input.data(), SumsCall::MakeInput(0).shape(), 0}, {.axes = 0});
  const DeviceBuffer workspace(call.executable().workspace_bytes());
  call.RunInto({buffers.output.data()}, {static_cast<std::byte*>(workspace.data()), workspace.size()}, nullptr);
  EXPECT_THAT(buffers.ReadOutput(), ::testing::Each(2 * SumsCall::kRowCount));
}

TEST_F(CudaRuntimeTest, RejectsASmallOrMisalignedWorkspace) {
  const Executable sums = CompileSums();
  const SumsCall call(1);
  const DeviceBuffer workspace(sums.workspace_bytes() + 16);
  const auto bind_run = [&](std::size_t offset, std::size_t bytes) {
    return [&, offset, bytes] {
      sums.Run({{call.input.data()}}, {{call.output.data()}},
               {static_cast<std::byte*>(workspace.data()) + offset, bytes}, nullptr);
    };
  };
  EXPECT_THAT(bind_run(0, sums.workspace_bytes() - 1),
              ThrowsError(ErrorCode::kInvalidArgument, "expected at least workspace_bytes()"));
  EXPECT_THAT(bind_run(16, sums.workspace_bytes()),
              ThrowsError(ErrorCode::kInvalidArgument, "expected a multiple of 256"));
}

TEST_F(CudaRuntimeTest, AnExecutableMayBeDestroyedWhileItsWorkIsQueued) {
  const SumsCall call(4);
  Handle stream = CreateStream();
  call.Queue(CompileSums(), stream);
  if (test::IsSlow(Target::kCuda)) {
    EXPECT_EQ(call.ReadOutput()[0], -1) << "the destructor waited for the stream";
  }
  std::jthread(FlushReleases).join();
  Synchronize(0, stream);
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(4));
}

TEST_F(CudaRuntimeTest, LeavesNoContextCurrent) {
  std::jthread([] {
    EXPECT_EQ(CompileSums().Run({SumsCall::MakeInput(1)})[0].ToDoubles(), SumsCall::ComputeExpected(1));
    Handle context = &context;
    EXPECT_EQ(GetUserApi().cuCtxGetCurrent(&context), 0);
    EXPECT_EQ(context, nullptr);
  });
}

TEST_F(CudaRuntimeTest, RunsOnASecondGpu) {
  if (ListCudaDevices().size() < 2) GTEST_SKIP() << "this machine has one GPU";
  const Device::Scope first_gpu_is_current(Device::Get(0));
  const Executable first = CompileSums(0);
  const Executable second = CompileSums(1);
  const SumsCall on_first(1, 0);
  const SumsCall on_second(2, 1);
  on_second.Queue(second, nullptr);
  on_first.Queue(first, nullptr);
  EXPECT_EQ(on_second.ReadOutput(), SumsCall::ComputeExpected(2));
  EXPECT_EQ(on_first.ReadOutput(), SumsCall::ComputeExpected(1));
}

TEST_F(CudaRuntimeTest, FreesAllItsMemory) {
  if (!test::IsSlow(Target::kCuda)) GTEST_SKIP() << "a real driver keeps memory for itself";
  const std::size_t initial_free_bytes = GetFreeBytes();
  SumsCall(1).Queue(CompileSums(), nullptr);
  EXPECT_EQ(GetFreeBytes(), initial_free_bytes);
}

TEST_F(CudaRuntimeTest, RejectsPointersThatWouldFault) {
  const Executable sums = CompileSums();
  const SumsCall call(1);
  void* misaligned = static_cast<char*>(call.output.data()) + 1;
  const auto run_misaligned = [&] { sums.Run({{call.input.data()}}, {{misaligned}}); };
  EXPECT_THAT(run_misaligned, ThrowsError(ErrorCode::kInvalidArgument, "output 0 is at"));
  EXPECT_THAT(run_misaligned, ThrowsError("multiple of its element's 4 bytes"));
  const std::array<const void*, 1> null{};
  EXPECT_THAT([&] { sums.Run(null, {{call.output.data()}}); },
              ThrowsError(ErrorCode::kInvalidArgument, "input 0 is at 0x0"));
}

TEST_F(CudaRuntimeTest, SurvivesRunningOutOfMemory) {
  const auto allocate = [] { DeviceBuffer(std::size_t{1} << 44); };
  EXPECT_THAT(allocate, ThrowsError(ErrorCode::kResourceExhausted, "17592186044416 bytes"));
  EXPECT_THAT(allocate, ThrowsError("smaller arrays"));
  EXPECT_TRUE(test::MatchesReference(test::ColumnSums(SumsCall::kRowCount, 16), {.target = Target::kCuda}));
}

TEST_F(CudaRuntimeTest, RejectsAnAbsentGpu) {
  EXPECT_THAT([] { CompileSums(99); }, ThrowsError(ErrorCode::kUnavailable, "there is no GPU 99"));
}

}  // namespace
}  // namespace shapejit::cuda
