#pragma once

#include "runtime/cuda/api.h"

namespace shapejit::cuda {

inline constexpr int kCaptureModeGlobal = 0;
inline constexpr int kCaptureModeThreadLocal = 1;
inline constexpr int kCaptureStatusInvalidated = 2;

using ContextParameters = std::array<std::uint64_t, 3>;  // Tests pass only null.

}  // namespace shapejit::cuda

// The driver calls that only tests make, as a user's program would.
#define SHAPEJIT_CUDA_TEST_FUNCTIONS(X)                          \
  X(cuCtxCreate_v4, Handle*, ContextParameters*, unsigned, int)  \
  X(cuCtxDestroy_v2, Handle)                                     \
  X(cuCtxGetCurrent, Handle*)                                    \
  X(cuCtxSynchronize)                                            \
  X(cuDevicePrimaryCtxReset_v2, int)                             \
  X(cuGreenCtxCreate, Handle*, Handle, int, unsigned)            \
  X(cuCtxFromGreenCtx, Handle*, Handle)                          \
  X(cuLaunchHostFunc, Handle, HostFunction, void*)               \
  X(cuStreamBeginCapture_v2, Handle, int)                        \
  X(cuStreamEndCapture, Handle, Handle*)                         \
  X(cuGraphClone, Handle*, Handle)                               \
  X(cuGraphDestroy, Handle)                                      \
  X(cuGraphInstantiateWithFlags, Handle*, Handle, std::uint64_t) \
  X(cuGraphExecDestroy, Handle)                                  \
  X(cuGraphLaunch, Handle, Handle)                               \
  X(cuMemcpyHtoD_v2, Pointer, const void*, std::size_t)          \
  X(cuMemcpyDtoH_v2, void*, const void*, std::size_t)            \
  X(cuMemGetInfo_v2, std::size_t*, std::size_t*)
