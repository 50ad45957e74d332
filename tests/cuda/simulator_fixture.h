#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <map>
#include <string>

#include "jit/cuda/nvrtc.h"
#include "runtime/cuda/context.h"
#include "shapejit/device.h"
#include "tests/cuda/error_matchers.h"
#include "tests/support/harness.h"

namespace shapejit::cuda {

struct TestLaunch {
  unsigned blocks = 1;
  unsigned threads = 64;
  unsigned shared_bytes = 256;
  unsigned zeroed_words = 0;  // At the start of `data`, before the launch.
  void* data = nullptr;       // Null: the fixture's 64 words.
};

// Runs hand-written kernels, each with one pointer argument, on the simulated GPU.
class SimulatorFixture : public ::testing::Test {
 protected:
  explicit SimulatorFixture(const char* kernels) : kernels_(kernels) {}

  void SetUp() override {
    if (!test::IsSlow(Target::kCuda)) GTEST_SKIP() << "the simulator is not on LD_LIBRARY_PATH";
    buffer_ = DeviceBuffer(sizeof(words_));
  }

  static bool IsSm80() {
    const char* arch = std::getenv("CUDA_SIM_ARCH");  // NOLINT(concurrency-mt-unsafe)
    return arch != nullptr && std::string_view(arch) == "80";
  }

  Handle GetFunction(const char* name) const {
    static constexpr const char* kPreamble = R"(#include "scalar.cuh"
namespace sj {
SJ_DEVICE u32* GetSharedWords() { return reinterpret_cast<u32*>(SharedMemory()); }
SJ_DEVICE u32 ReadWord(const u32* address) { u32 word; Read<4>(address, &word); return word; }
SJ_DEVICE void WriteWord(u32* address, u32 word) { Write<4>(address, &word); }
)";
    static std::map<const char*, std::string> cubins;
    std::string& cubin = cubins[kernels_];
    if (cubin.empty()) cubin = jit::CompileWithNvrtc(std::string(kPreamble) + kernels_ + "}", GetDeviceArch(0)).cubin;
    Handle library = nullptr;
    Handle kernel = nullptr;
    Check(GetDriver().cuLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "load the library");
    Check(GetDriver().cuLibraryGetKernel(&kernel, library, name), "find the kernel");
    return kernel;
  }

  // Launches the kernel `name`, and copies `buffer_` to `words_`. Throws an Error for a fault.
  void Run(const char* name, TestLaunch launch = {}) {
    const Device::Scope scope(Device::Get(0));
    if (launch.data == nullptr) launch.data = buffer_.data();
    if (launch.zeroed_words > 0)
      Check(GetDriver().cuMemsetD32Async(launch.data, 0, launch.zeroed_words, nullptr), "zero the data");
    std::array<void*, 1> parameters{static_cast<void*>(&launch.data)};
    Check(GetDriver().cuLaunchKernel(GetFunction(name), launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes,
                                     nullptr, parameters.data(), nullptr),
          "launch");
    buffer_.CopyToHost(words_.data());
  }

  // Returns a function that calls Run, for a matcher of exceptions.
  auto BindRun(const char* name, TestLaunch launch = {}) {
    return [this, name, launch] { Run(name, launch); };
  }

  DeviceBuffer buffer_;
  std::array<unsigned, 64> words_{};

 private:
  const char* kernels_;
};

}  // namespace shapejit::cuda
