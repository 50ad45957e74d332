#pragma once

#include <cstddef>

// The part of NVRTC's interface that shapejit calls, so that building needs no toolkit. A test compares it with
// nvrtc.h.
namespace shapejit::jit {

using NvrtcResult = int;
using NvrtcProgram = void*;

inline constexpr int kNvrtcMajorVersion = 13;

#define SHAPEJIT_NVRTC_FUNCTIONS(X)                                                                    \
  X(NvrtcResult, nvrtcVersion, int*, int*)                                                             \
  X(const char*, nvrtcGetErrorString, NvrtcResult)                                                     \
  X(NvrtcResult, nvrtcGetNumSupportedArchs, int*)                                                      \
  X(NvrtcResult, nvrtcGetSupportedArchs, int*)                                                         \
  X(NvrtcResult, nvrtcCreateProgram, NvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                                \
  X(NvrtcResult, nvrtcDestroyProgram, NvrtcProgram*)                                                   \
  X(NvrtcResult, nvrtcCompileProgram, NvrtcProgram, int, const char* const*)                           \
  X(NvrtcResult, nvrtcGetProgramLogSize, NvrtcProgram, std::size_t*)                                   \
  X(NvrtcResult, nvrtcGetProgramLog, NvrtcProgram, char*)                                              \
  X(NvrtcResult, nvrtcGetPTXSize, NvrtcProgram, std::size_t*)                                          \
  X(NvrtcResult, nvrtcGetPTX, NvrtcProgram, char*)                                                     \
  X(NvrtcResult, nvrtcGetCUBINSize, NvrtcProgram, std::size_t*)                                        \
  X(NvrtcResult, nvrtcGetCUBIN, NvrtcProgram, char*)

struct NvrtcApi {
#define SHAPEJIT_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  SHAPEJIT_NVRTC_FUNCTIONS(SHAPEJIT_DECLARE)
#undef SHAPEJIT_DECLARE
};

}  // namespace shapejit::jit
