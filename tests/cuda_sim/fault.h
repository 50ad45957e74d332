#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace cuda_sim {

// The values of CUresult.
enum Code : int {  // NOLINT(performance-enum-size)
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kContextIsDestroyed = 709,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
  kNotPermitted = 800,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureImplicit = 906,
  kInvalidClusterSize = 912,
};

// Becomes a driver call's result, and what cuGetErrorString says of it.
struct Fault : std::runtime_error {
  Fault(Code result, const std::string& message) : std::runtime_error(message), code(result) {}
  Code code;
};

template <typename... Args>
[[noreturn]] void Fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace cuda_sim
