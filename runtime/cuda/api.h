#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of the CUDA driver's interface that shapejit calls, so that building needs no toolkit. A test compares it
// with cuda.h. Versioned symbols are pinned: plain cuMemAlloc, for one, is the 32-bit function.
namespace shapejit::cuda {

using Result = int;
using Handle = void*;   // A context, library, kernel, stream, event, pool, graph or user object.
using Pointer = void*;  // CUdeviceptr is an integer of the same size.
using HostFunction = void (*)(void*);

inline constexpr int kOldestDriver = 13000;  // What NVRTC 13's cubins need.

inline constexpr Result kErrorOutOfMemory = 2;
inline constexpr Result kErrorNoDevice = 100;
inline constexpr Result kErrorNoBinaryForGpu = 209;
inline constexpr Result kErrorIllegalAddress = 700;
inline constexpr int kDeviceMajor = 75;
inline constexpr int kDeviceMinor = 76;
inline constexpr int kDeviceHasPools = 115;
inline constexpr int kFunctionMaxDynamicShared = 8;
inline constexpr int kPointerBufferId = 7;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr std::uintptr_t kStreamPerThread = 2;  // The handles 0 and 1 are the legacy default stream.
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr int kCaptureStatusActive = 1;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;

struct PoolProperties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};

#define SHAPEJIT_CUDA_FUNCTIONS(X)                                                                                \
  X(cuInit, unsigned)                                                                                             \
  X(cuDriverGetVersion, int*)                                                                                     \
  X(cuGetErrorString, Result, const char**)                                                                       \
  X(cuDeviceGetCount, int*)                                                                                       \
  X(cuDeviceGet, int*, int)                                                                                       \
  X(cuDeviceGetName, char*, int, int)                                                                             \
  X(cuDeviceGetAttribute, int*, int, int)                                                                         \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                                                       \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                            \
  X(cuDevicePrimaryCtxGetState, int, unsigned*, int*)                                                             \
  X(cuCtxGetId, Handle, std::uint64_t*)                                                                           \
  X(cuCtxGetDevice, int*)                                                                                         \
  X(cuCtxPushCurrent_v2, Handle)                                                                                  \
  X(cuCtxPopCurrent_v2, Handle*)                                                                                  \
  X(cuMemAlloc_v2, Pointer*, std::size_t)                                                                         \
  X(cuMemFree_v2, Pointer)                                                                                        \
  X(cuMemPoolCreate, Handle*, const PoolProperties*)                                                              \
  X(cuMemPoolSetAttribute, Handle, int, void*)                                                                    \
  X(cuMemAllocFromPoolAsync, Pointer*, std::size_t, Handle, Handle)                                               \
  X(cuMemFreeAsync, Pointer, Handle)                                                                              \
  X(cuPointerGetAttribute, void*, int, Pointer)                                                                   \
  X(cuMemcpyHtoDAsync_v2, Pointer, const void*, std::size_t, Handle)                                              \
  X(cuMemcpyDtoHAsync_v2, void*, const void*, std::size_t, Handle)                                                \
  X(cuMemcpyDtoDAsync_v2, Pointer, const void*, std::size_t, Handle)                                              \
  X(cuMemsetD32Async, Pointer, unsigned, std::size_t, Handle)                                                     \
  X(cuLibraryLoadData, Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned)                      \
  X(cuLibraryUnload, Handle)                                                                                      \
  X(cuLibraryGetKernel, Handle*, Handle, const char*)                                                             \
  X(cuKernelGetFunction, Handle*, Handle)                                                                         \
  X(cuKernelSetAttribute, int, int, Handle, int)                                                                  \
  X(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, \
    void**)                                                                                                       \
  X(cuStreamCreate, Handle*, unsigned)                                                                            \
  X(cuStreamSynchronize, Handle)                                                                                  \
  X(cuStreamWaitEvent, Handle, Handle, unsigned)                                                                  \
  X(cuStreamGetCaptureInfo_v3, Handle, int*, std::uint64_t*, Handle*, const Handle**, const std::uint64_t**,      \
    std::size_t*)                                                                                                 \
  X(cuThreadExchangeStreamCaptureMode, int*)                                                                      \
  X(cuUserObjectCreate, Handle*, void*, HostFunction, unsigned, unsigned)                                         \
  X(cuUserObjectRelease, Handle, unsigned)                                                                        \
  X(cuGraphRetainUserObject, Handle, Handle, unsigned, unsigned)                                                  \
  X(cuEventCreate, Handle*, unsigned)                                                                             \
  X(cuEventRecord, Handle, Handle)                                                                                \
  X(cuEventDestroy_v2, Handle)

struct Api {
#define SHAPEJIT_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SHAPEJIT_CUDA_FUNCTIONS(SHAPEJIT_DECLARE)
#undef SHAPEJIT_DECLARE
};

}  // namespace shapejit::cuda
