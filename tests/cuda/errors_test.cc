// The libraries are opened once for each process, so each of these runs in a new process.

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "shapejit/check.h"
#include "shapejit/error.h"
#include "tests/cuda/programs.h"
#include "tests/cuda_sim/image.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

using Environment = std::vector<std::pair<const char*, std::string>>;

class CudaErrorsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    // Asking the driver would start it, too early for the child.
    const char* path = std::getenv("LD_LIBRARY_PATH");  // NOLINT(concurrency-mt-unsafe)
    if (path == nullptr || std::string_view(path).find("cuda-sim") == std::string_view::npos) {
      GTEST_SKIP() << "the simulator is not on LD_LIBRARY_PATH";
    }
  }

  // Prints the outcome of a compile and of a run.
  [[noreturn]] static void CompileAndRun(const Environment& environment, CompileOptions options = {.cache = false}) {
    for (const auto& [name, value] : environment) setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    options.target = Target::kCuda;
    try {
      const Module module = ColumnSums(7, 5);
      const Executable executable = Compile(module, options);
      std::fprintf(stderr, "compiled=%d; ", executable.stats().compiled);
      const std::vector<Literal> inputs = RandomInputs(module);
      std::fputs(FindMismatch(module, inputs, executable.Run(inputs)).value_or("correct; ").c_str(), stderr);
      std::fputs("no error", stderr);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnavailable) std::fputs("unavailable: ", stderr);
      if (error.code() == ErrorCode::kInvalidArgument) std::fputs("invalid: ", stderr);
      std::fputs(error.what(), stderr);
    }
    std::_Exit(0);
  }

  static inline const ::testing::ExitedWithCode kExits{0};
};

TEST_F(CudaErrorsTest, NoNvrtc) {
  EXPECT_EXIT(CompileAndRun({{"SHAPEJIT_NVRTC", "/nowhere/libnvrtc.so.13"}}), kExits,
              "^unavailable: /nowhere/libnvrtc.so.13: cannot open.*pip install nvidia-cuda-nvrtc");
}

TEST_F(CudaErrorsTest, AnotherLibraryInsteadOfNvrtc) {
  EXPECT_EXIT(CompileAndRun({{"SHAPEJIT_NVRTC", "libm.so.6"}}), kExits,
              "^unavailable: libm.so.6 has no nvrtcVersion; .*install");
}

TEST_F(CudaErrorsTest, NoDevice) {
  EXPECT_EXIT(CompileAndRun({{"CUDA_SIM_DEVICES", "0"}}), kExits,
              "^unavailable: the CUDA driver sees no GPU; check `nvidia-smi`.*give an arch");
}

TEST_F(CudaErrorsTest, OldDriver) {
  EXPECT_EXIT(CompileAndRun({{"CUDA_SIM_DRIVER_VERSION", "12040"}}), kExits,
              "^unavailable: the driver is for CUDA 12.4; .*580");
}

TEST_F(CudaErrorsTest, UnsupportedGpu) {
  EXPECT_EXIT(CompileAndRun({{"CUDA_SIM_CAPABILITY", "61"}}), kExits,
              "^unavailable: NVRTC .* cannot compile for sm_61, only for sm_.*the target 'cpu'");
}

TEST_F(CudaErrorsTest, MalformedArch) {
  EXPECT_EXIT(CompileAndRun({}, {.arch = "sm_90 --use_fast_math"}), kExits, "^invalid: the arch is .* such as sm_90");
}

TEST_F(CudaErrorsTest, AnAbsentGpuFailsOnlyTheRun) {
  const std::string arch = "sm_" + std::to_string(cuda_sim::kArch);
  EXPECT_EXIT(CompileAndRun({{"CUDA_SIM_DEVICES", "0"}}, {.arch = arch, .cache = false}), kExits,
              "^compiled=1; unavailable: the CUDA driver sees no GPU");
}

TEST_F(CudaErrorsTest, AWarmCacheNeedsNoNvrtc) {
  EXPECT_EXIT(CompileAndRun({}, {}), kExits, "correct; no error");
  EXPECT_EXIT(CompileAndRun({{"SHAPEJIT_NVRTC", "/nowhere"}}, {}), kExits, "^compiled=0; correct; no error");
}

}  // namespace
}  // namespace shapejit::test
