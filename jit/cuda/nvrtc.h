#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// Compiles CUDA source to machine code. NVRTC is opened at first use: SHAPEJIT_NVRTC names the file, if the loader
// cannot find it.
namespace shapejit::jit {

struct NvrtcOutput {
  std::string cubin;
  std::string ptx;
  std::string log;  // With each entry point's registers, spills and stack frame.
};

// Throws unless `arch` has the form of "sm_90", "sm_90a" or "sm_100f". Needs no NVRTC.
void CheckArchName(std::string_view arch);

// Returns the latest of `supported_archs` whose cubins run on `arch`: the same major version, and the same minor one or
// an earlier. The suffix `a` needs an exact match.
std::optional<std::string> SelectCompatibleArch(std::string_view arch, std::span<const int> supported_archs);

// The flags that change the code, for cache keys. Needs no NVRTC.
std::string GetNvrtcFlags();

// "13.0", or empty without NVRTC.
std::string GetNvrtcVersion();

// `source` may include the files of templates/. Any number of threads may compile at once. Throws kUnavailable without
// NVRTC, or if it supports no compatible arch.
NvrtcOutput CompileWithNvrtc(const std::string& source, std::string_view arch);

}  // namespace shapejit::jit
