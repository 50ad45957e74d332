// Contexts, resets and deferred frees, which need the simulator's lazy streams to be observable. The last tests commit
// each fault that the runtime avoids, to show that the simulator detects it.

#include <chrono>
#include <thread>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/memory.h"
#include "tests/cuda/runtime_fixture.h"

namespace shapejit::cuda {
namespace {

class DriverModelTest : public CudaRuntimeTest {
 protected:
  void SetUp() override {
    if (!test::IsSlow(Target::kCuda)) GTEST_SKIP() << "the simulator is not on LD_LIBRARY_PATH";
  }

  static Handle CreateGreenContext() {
    Handle green_context = nullptr;
    Handle context = nullptr;
    Check(GetUserApi().cuGreenCtxCreate(&green_context, nullptr, 0, 1), "create a green context");
    Check(GetUserApi().cuCtxFromGreenCtx(&context, green_context), "convert the green context");
    return context;
  }

  static void ResetDevice() { Check(GetUserApi().cuDevicePrimaryCtxReset_v2(0), "reset"); }

  static std::shared_ptr<void> AllocateDeferred(std::size_t bytes) {
    return AllocateMemory(Device::Scope(Device::Get(0)), bytes, FreeMode::kDeferred);
  }

  // Runs with the current context's null stream, after a copy on that stream that produces the input.
  static void ExpectOrderOnNullStream(const Executable& sums) {
    const SumsCall call(1);
    const DeviceBuffer new_input(SumsCall::MakeInput(9));
    Check(GetDriver().cuMemcpyDtoDAsync_v2(call.input.data(), new_input.data(), new_input.size(), nullptr), "copy");
    call.Queue(sums, nullptr);
    EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(9));
  }
};

TEST_F(DriverModelTest, TheNullStreamIsThatOfTheCurrentGreenContext) {
  const Executable sums = CompileSums();
  Handle green_context = CreateGreenContext();
  const PushedContext pushed(green_context);
  ExpectOrderOnNullStream(sums);
  Handle current = nullptr;
  EXPECT_EQ(GetUserApi().cuCtxGetCurrent(&current), 0);
  EXPECT_EQ(current, green_context);
}

TEST_F(DriverModelTest, RunsOnAStreamOfAGreenContextThatIsNotCurrent) {
  const Executable sums = CompileSums();
  const SumsCall call(2);
  Handle stream = (PushedContext(CreateGreenContext()), CreateStream());
  call.Queue(sums, stream);
  Synchronize(0, stream);
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(2));
}

TEST_F(DriverModelTest, MemoryOfAGreenNullStreamOutlivesItsWork) {
  const Executable sums = CompileSums();
  const SumsCall call(5);
  Handle green_context = CreateGreenContext();
  DeviceBuffer temporary;
  {
    const PushedContext pushed(green_context);
    temporary = DeviceBuffer::OnStream(call.output.size(), 0, nullptr);
    sums.Run({{call.input.data()}}, {{temporary.data()}});
    Check(GetDriver().cuMemcpyDtoDAsync_v2(call.output.data(), temporary.data(), temporary.size(), nullptr), "copy");
  }
  temporary = {};
  Synchronize();
  SynchronizeContext();
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(5));
}

TEST_F(DriverModelTest, AnExecutableOutlivesTheCallersOwnContext) {
  Handle context = nullptr;
  ASSERT_EQ(GetUserApi().cuCtxCreate_v4(&context, nullptr, 0, 0), 0);
  const Executable sums = CompileSums();
  ExpectOrderOnNullStream(sums);
  ASSERT_EQ(GetUserApi().cuCtxDestroy_v2(context), 0);
  EXPECT_EQ(sums.Run({SumsCall::MakeInput(1)})[0].ToDoubles(), SumsCall::ComputeExpected(1));
}

TEST_F(DriverModelTest, AReleaseWaitsForWorkInTheCallersOwnContext) {
  SynchronizeContext();
  Handle context = nullptr;
  ASSERT_EQ(GetUserApi().cuCtxCreate_v4(&context, nullptr, 0, 0), 0);
  const SumsCall call(6);
  call.Queue(CompileSums(), nullptr);
  std::jthread(FlushReleases).join();
  EXPECT_EQ(call.ReadOutput(), SumsCall::ComputeExpected(6));
  EXPECT_EQ(GetUserApi().cuCtxDestroy_v2(context), 0);
}

TEST_F(DriverModelTest, OldAndNewExecutablesWorkAfterAReset) {
  const Executable old_sums = CompileSums();
  const Device::Scope stale_context_is_current(Device::Get(0));
  for (const double value : {1, 2}) {
    ResetDevice();
    EXPECT_EQ(old_sums.Run({SumsCall::MakeInput(value)})[0].ToDoubles(), SumsCall::ComputeExpected(value));
    EXPECT_EQ(CompileSums().Run({SumsCall::MakeInput(value)})[0].ToDoubles(), SumsCall::ComputeExpected(value));
  }
}

TEST_F(DriverModelTest, MemoryFromBeforeAResetIsNotFreedAgain) {
  std::vector<DeviceBuffer> new_buffers;
  const Literal contents = Literal::Scalar(1.0F);
  {
    const Executable sums = CompileSums();
    const DeviceBuffer plain(4);
    const DeviceBuffer pooled = DeviceBuffer::OnStream(4, 0, CreateStream());
    const std::shared_ptr<void> deferred = AllocateDeferred(4);
    ResetDevice();
    while (new_buffers.size() < 100) new_buffers.emplace_back(contents);
    ASSERT_TRUE(std::ranges::contains(new_buffers, plain.data(), &DeviceBuffer::data));
  }
  GetFreeBytes();
  for (const DeviceBuffer& buffer : new_buffers) {
    Literal actual(contents.shape());
    buffer.CopyToHost(actual.data());
    EXPECT_EQ(actual, contents);
  }
}

TEST_F(DriverModelTest, ADeferredFreeWaitsInTheBackground) {
  const std::size_t initial_free_bytes = GetFreeBytes();
  Handle stream = CreateStream();
  bool has_stream_run = false;
  std::shared_ptr<void> memory = AllocateDeferred(1024);
  Check(GetDriver().cuMemsetD32Async(memory.get(), 0, 256, stream), "fill");
  Check(GetUserApi().cuLaunchHostFunc(
            stream, [](void* flag) { *static_cast<bool*>(flag) = true; }, &has_stream_run),
        "queue");
  memory.reset();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (GetPendingReleaseBytes() > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(GetPendingReleaseBytes(), 0U);
  EXPECT_FALSE(has_stream_run);
  Synchronize(0, stream);
  EXPECT_TRUE(has_stream_run);
  EXPECT_EQ(GetFreeBytes(), initial_free_bytes);
}

TEST_F(DriverModelTest, AnAllocationCompletesPendingFreesBeforeItFails) {
  AllocateDeferred(1 << 20);
  EXPECT_THAT([] { DeviceBuffer(std::size_t{1} << 44); }, test::ThrowsError("out of memory"));
  EXPECT_EQ(GetPendingReleaseBytes(), 0U);
}

TEST_F(DriverModelTest, DetectsAnUnsafeCallByTheModesOfTheCaptureAndTheThread) {
  Handle stream = CreateStream();
  const auto invalidates = [&](int capture_mode, int thread_mode, bool is_same_thread) {
    const auto allocate = [&] {
      const Device::Scope scope(Device::Get(0));
      Pointer memory = nullptr;
      GetDriver().cuThreadExchangeStreamCaptureMode(&thread_mode);
      if (GetDriver().cuMemAlloc_v2(&memory, 4) == 0) GetDriver().cuMemFree_v2(memory);
      GetDriver().cuThreadExchangeStreamCaptureMode(&thread_mode);
    };
    try {
      CaptureGraph(stream, [&] { is_same_thread ? allocate() : std::jthread(allocate).join(); }, capture_mode);
    } catch (const Error&) {
      return true;
    }
    return false;
  };
  EXPECT_TRUE(invalidates(kCaptureModeGlobal, kCaptureModeGlobal, false));
  EXPECT_FALSE(invalidates(kCaptureModeGlobal, kCaptureModeThreadLocal, false));
  EXPECT_FALSE(invalidates(kCaptureModeThreadLocal, kCaptureModeGlobal, false));
  EXPECT_TRUE(invalidates(kCaptureModeThreadLocal, kCaptureModeGlobal, true));
  EXPECT_FALSE(invalidates(kCaptureModeGlobal, kCaptureModeRelaxed, true));
  EXPECT_FALSE(invalidates(kCaptureModeRelaxed, kCaptureModeGlobal, true));
}

TEST_F(DriverModelTest, DetectsAContextWaitDuringARelaxedCapture) {
  Handle stream = CreateStream();
  const Executable sums = CompileSums();
  const SumsCall call(1);
  const auto wait_and_run = [&] {
    const RelaxedCaptureMode relaxed;
    EXPECT_NE(GetUserApi().cuCtxSynchronize(), 0);
    EXPECT_THAT([&] { call.Queue(sums, stream); }, test::ThrowsError("end the capture before using the stream"));
  };
  EXPECT_THAT([&] { CaptureGraph(stream, wait_and_run, kCaptureModeRelaxed); }, test::ThrowsError("invalidated"));
}

TEST_F(DriverModelTest, DetectsAnAllocationNode) {
  Handle stream = CreateStream();
  const Device::Scope scope(Device::Get(0));
  const Graph graph = CaptureGraph(stream, [&] { const ScopedStreamMemory memory(scope, 4, stream); });
  EXPECT_THAT([&] { InstantiateClone(graph); }, test::ThrowsError("allocation nodes cannot be cloned"));
}

TEST_F(DriverModelTest, DetectsADriverCallInACallback) {
  Handle stream = CreateStream();
  Result result = 0;
  const HostFunction call_driver = [](void* status) {
    *static_cast<Result*>(status) = GetUserApi().cuCtxSynchronize();
  };
  ASSERT_EQ(GetUserApi().cuLaunchHostFunc(stream, call_driver, &result), 0);
  Synchronize(0, stream);
  EXPECT_EQ(result, 800);  // CUDA_ERROR_NOT_PERMITTED
}

TEST_F(DriverModelTest, DetectsHandlesFromBeforeAReset) {
  const PrimaryContext old_primary = Device::Scope(Device::Get(0)).primary();
  ResetDevice();
  EXPECT_THAT([&] { const PushedContext pushed(old_primary.handle); }, test::ThrowsError("destroyed or reset"));
  EXPECT_THAT([&] { Synchronize(0, old_primary.stream); }, test::ThrowsError("destroyed or reset"));
  Pointer memory = nullptr;
  EXPECT_NE(GetDriver().cuMemAllocFromPoolAsync(&memory, 4, old_primary.pool, CreateStream()), 0);
}

}  // namespace
}  // namespace shapejit::cuda
