#include "runtime/cuda/driver.h"

#include <array>

#include "jit/cuda/library.h"
#include "support/error.h"

namespace shapejit::cuda {
namespace {

constexpr std::string_view kDriverRemedy =
    "running on a GPU needs NVIDIA's driver, release 580 or later: install it, or use the target 'cpu'";

std::string DescribeResult(const Api& driver, Result result) {
  const char* text = nullptr;
  driver.cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown", result);
}

Api OpenDriver() {
  const jit::CudaLibrary library("libcuda.so.1", kDriverRemedy);
  Api driver;
#define SHAPEJIT_BIND(name, ...) library.Bind(driver.name, #name);
  SHAPEJIT_CUDA_FUNCTIONS(SHAPEJIT_BIND)
#undef SHAPEJIT_BIND
  const Result init_result = driver.cuInit(0);
  if (init_result == kErrorNoDevice) {
    ThrowError(ErrorCode::kUnavailable,
               "the CUDA driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the target 'cpu'");
  }
  if (init_result != 0) {
    ThrowError(ErrorCode::kUnavailable, "the CUDA driver did not start: {}; {}", DescribeResult(driver, init_result),
               kDriverRemedy);
  }
  int version = 0;
  driver.cuDriverGetVersion(&version);
  if (version < kOldestDriver) {
    ThrowError(ErrorCode::kUnavailable, "the driver is for CUDA {}.{}; {}", version / 1000, version % 1000 / 10,
               kDriverRemedy);
  }
  return driver;
}

}  // namespace

const Api& GetDriver() {
  static const Api driver = OpenDriver();
  return driver;
}

void Check(Result result, std::string_view action) {
  if (result == 0) [[likely]] {
    return;
  }
  const std::string message = fmt::format("the GPU could not {}: {}", action, DescribeResult(GetDriver(), result));
  switch (result) {
    case kErrorOutOfMemory:
      ThrowError(ErrorCode::kResourceExhausted, "{}; free some of its memory, or work on smaller arrays", message);
    case kErrorNoBinaryForGpu:
      ThrowError(ErrorCode::kUnavailable, "{}; leave the arch out, so that kernels are compiled for this GPU", message);
    case kErrorIllegalAddress:
      ThrowError("{}; check that every buffer is on this GPU and of its shape's size, and restart the process",
                 message);
    default:
      ThrowError(ErrorCode::kInternal, "{}", message);
  }
}

int GetDeviceCount() {
  int count = 0;
  Check(GetDriver().cuDeviceGetCount(&count), "be counted");
  return count;
}

int GetDeviceHandle(int ordinal) {
  if (ordinal < 0 || ordinal >= GetDeviceCount()) {
    ThrowError(ErrorCode::kUnavailable, "there is no GPU {}; the driver sees {}, numbered from 0", ordinal,
               GetDeviceCount());
  }
  int handle = 0;
  Check(GetDriver().cuDeviceGet(&handle, ordinal), "be found");
  return handle;
}

int GetDeviceAttribute(int ordinal, int attribute) {
  int value = 0;
  Check(GetDriver().cuDeviceGetAttribute(&value, attribute, GetDeviceHandle(ordinal)), "report an attribute");
  return value;
}

std::string GetDeviceName(int ordinal) {
  std::array<char, 256> name{};
  Check(GetDriver().cuDeviceGetName(name.data(), name.size() - 1, GetDeviceHandle(ordinal)), "report its name");
  return name.data();
}

std::string GetDeviceArch(int ordinal) {
  return fmt::format("sm_{}{}", GetDeviceAttribute(ordinal, kDeviceMajor), GetDeviceAttribute(ordinal, kDeviceMinor));
}

int GetPointerDevice(const void* address) {
  int ordinal = 0;
  Check(GetDriver().cuPointerGetAttribute(&ordinal, kPointerDeviceOrdinal, const_cast<void*>(address)),
        "find the device of a pointer");
  return ordinal;
}

}  // namespace shapejit::cuda
