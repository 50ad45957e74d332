// Compares our own declarations of the driver and NVRTC with the toolkit's.

#include <gtest/gtest.h>

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

#include <bit>
#include <string>
#include <type_traits>

#include "jit/cuda/nvrtc_api.h"
#include "tests/cuda_sim/extra_api.h"

namespace shapejit::cuda {
namespace {

// The size of a value and of what it points to. Handles and untyped memory point to nothing that we know.
template <typename T>
std::string DescribeType() {
  std::string text = std::to_string(sizeof(T));
  using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
  if constexpr (std::is_pointer_v<T> && requires { sizeof(Pointee); }) text += ">" + DescribeType<Pointee>();
  return text;
}

template <typename Return, typename... Parameters>
std::string DescribeSignature(Return (* /*function*/)(Parameters...)) {
  return (DescribeType<Return>() + ... + (" " + DescribeType<Parameters>()));
}

#define QUOTE(name) #name
#define QUOTE_EXPANDED(name) QUOTE(name)

TEST(CudaHeaders, DriverFunctionsMatch) {
// cuda.h renames each function that has a newer version, so an old name would expand to something else.
#define COMPARE(name, ...)                                                                                             \
  EXPECT_EQ(DescribeSignature(static_cast<Result (*)(__VA_ARGS__)>(nullptr)), DescribeSignature(decltype (&::name)())) \
      << #name;                                                                                                        \
  EXPECT_STREQ(#name, QUOTE_EXPANDED(name));
  SHAPEJIT_CUDA_FUNCTIONS(COMPARE) SHAPEJIT_CUDA_TEST_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(CudaHeaders, NvrtcFunctionsMatch) {
  using jit::NvrtcProgram;
  using jit::NvrtcResult;
#define COMPARE(result, name, ...)                                                                                     \
  EXPECT_EQ(DescribeSignature(static_cast<result (*)(__VA_ARGS__)>(nullptr)), DescribeSignature(decltype (&::name)())) \
      << #name;
  SHAPEJIT_NVRTC_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(CudaHeaders, ConstantsMatch) {
  EXPECT_EQ(kErrorOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(kErrorNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(kErrorNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(kErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(kDeviceMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kDeviceMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kPointerDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  EXPECT_EQ(kDeviceHasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  EXPECT_EQ(kFunctionMaxDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_EQ(kPointerBufferId, CU_POINTER_ATTRIBUTE_BUFFER_ID);
  EXPECT_EQ(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(kStreamPerThread, reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD));
  EXPECT_EQ(kCaptureModeGlobal, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(kCaptureModeThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_EQ(kCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(kCaptureStatusNone, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(kCaptureStatusActive, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_EQ(kCaptureStatusInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  EXPECT_EQ(kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  EXPECT_EQ(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
}

TEST(CudaHeaders, PoolPropertiesMatch) {
  const auto properties = std::bit_cast<CUmemPoolProps>(PoolProperties{.device = 7});
  EXPECT_EQ(properties.allocType, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(properties.handleTypes, CU_MEM_HANDLE_TYPE_NONE);
  EXPECT_EQ(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(properties.location.id, 7);
}

}  // namespace
}  // namespace shapejit::cuda
#else
TEST(CudaHeaders, Match) { GTEST_SKIP() << "the headers of CUDA 13 are not installed"; }
#endif
