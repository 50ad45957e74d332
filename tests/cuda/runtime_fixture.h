#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "jit/cuda/library.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/release_queue.h"
#include "shapejit/builder.h"
#include "shapejit/device.h"
#include "tests/cuda/error_matchers.h"
#include "tests/cuda_sim/extra_api.h"
#include "tests/support/harness.h"

namespace shapejit::cuda {

// The driver calls of a user's own CUDA code.
struct UserApi {
  UserApi() {
    const jit::CudaLibrary library("libcuda.so.1", "");
#define SHAPEJIT_BIND(name, ...) library.Bind(name, #name);
    SHAPEJIT_CUDA_TEST_FUNCTIONS(SHAPEJIT_BIND)
#undef SHAPEJIT_BIND
  }
#define SHAPEJIT_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SHAPEJIT_CUDA_TEST_FUNCTIONS(SHAPEJIT_DECLARE)
#undef SHAPEJIT_DECLARE
};

inline const UserApi& GetUserApi() {
  static const UserApi kApi;
  return kApi;
}

// The buffers of one call of CudaRuntimeTest::CompileSums, with every input element equal to `value`.
struct SumsCall {
  static constexpr int kRowCount = 4096;
  static constexpr int kColumnCount = 16;

  explicit SumsCall(double value, int device = 0)
      : input(MakeInput(value), device), output(Literal::Filled(Shape(Type::kF32, {kColumnCount}), -1), device) {}

  static Literal MakeInput(double value) {
    return Literal::Filled(Shape(Type::kF32, {kRowCount, kColumnCount}), value);
  }

  // These are integers, so every order of summation gives them exactly.
  static std::vector<double> ComputeExpected(double value) {
    std::vector<double> sums;
    for (int column = 0; column < kColumnCount; ++column) sums.push_back((kRowCount * value) + (column * column));
    return sums;
  }

  void Queue(const Executable& sums, Handle stream) const { sums.Run({{input.data()}}, {{output.data()}}, stream); }

  std::vector<double> ReadOutput() const {
    Literal result(Shape(Type::kF32, {kColumnCount}));
    output.CopyToHost(result.data());
    return result.ToDoubles();
  }

  DeviceBuffer input;
  DeviceBuffer output;
};

class CudaRuntimeTest : public ::testing::Test {
 protected:
  using Graph = std::unique_ptr<void, Result (*)(Handle)>;

  void SetUp() override { SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kCuda); }

  // Column sums plus the squares of the column indices, which need a workspace and a constant.
  static Executable CompileSums(int device = 0) {
    Builder b;
    const Op x = b.Parameter(SumsCall::MakeInput(0).shape());
    const Literal squares =
        Literal::FromDoubles(Shape(Type::kF32, {SumsCall::kColumnCount}), SumsCall::ComputeExpected(0));
    Executable sums = Compile(b.Build(b.Reduce(x, 0, Combiner::Add(), {0}) + b.Constant(squares)),
                              {.target = Target::kCuda, .device = device});
    EXPECT_GT(sums.workspace_bytes(), 0U);
    return sums;
  }

  // It does not synchronize with the default stream.
  static Handle CreateStream() {
    const Device::Scope scope(Device::Get(0));
    Handle stream = nullptr;
    Check(GetDriver().cuStreamCreate(&stream, kStreamNonBlocking), "create a stream");
    return stream;
  }

  static void SynchronizeContext() {
    const Device::Scope scope(Device::Get(0));
    Check(GetUserApi().cuCtxSynchronize(), "finish its work");
  }

  // After all queued work and all deferred releases.
  static std::size_t GetFreeBytes() {
    SynchronizeContext();
    FlushReleases();
    SynchronizeContext();
    const Device::Scope scope(Device::Get(0));
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    Check(GetUserApi().cuMemGetInfo_v2(&free_bytes, &total_bytes), "report its memory");
    return free_bytes;
  }

  // Captures what `body` queues on `stream`. Throws if the capture was invalidated.
  static Graph CaptureGraph(Handle stream, const std::function<void()>& body, int mode = kCaptureModeGlobal) {
    const Device::Scope scope(Device::Get(0));
    Check(GetUserApi().cuStreamBeginCapture_v2(stream, mode), "begin a capture");
    EXPECT_NO_THROW(body());
    Handle graph = nullptr;
    Check(GetUserApi().cuStreamEndCapture(stream, &graph), "end the capture");
    return {graph, GetUserApi().cuGraphDestroy};
  }

  // Instantiates a clone, which fails for a graph with allocation nodes.
  static Graph InstantiateClone(const Graph& graph) {
    const Device::Scope scope(Device::Get(0));
    Handle clone = nullptr;
    Check(GetUserApi().cuGraphClone(&clone, graph.get()), "clone the graph");
    const Graph clone_owner(clone, GetUserApi().cuGraphDestroy);
    Handle instance = nullptr;
    Check(GetUserApi().cuGraphInstantiateWithFlags(&instance, clone, 0), "instantiate the graph");
    return {instance, GetUserApi().cuGraphExecDestroy};
  }

  static void ReplayGraph(const Graph& instance, Handle stream) {
    const Device::Scope scope(Device::Get(0));
    Check(GetUserApi().cuGraphLaunch(instance.get(), stream), "launch the graph");
    Synchronize(0, stream);
  }
};

}  // namespace shapejit::cuda
