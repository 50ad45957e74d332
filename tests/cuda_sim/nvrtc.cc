// The simulated libnvrtc: compiles a kernel for the host, with prelude.cuh replaced by the simulator's.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "jit/cuda/nvrtc_api.h"
#include "tests/cuda_sim/host_compiler.h"
#include "tests/cuda_sim/image.h"

namespace cuda_sim {
namespace {

enum Result : int { kSuccess = 0, kInvalidOption = 5, kCompilation = 6 };  // NOLINT(performance-enum-size)

constexpr std::array kArchs = {kSm80Arch, kArch};

struct Program {
  std::string source;
  std::map<std::string, std::string> headers;
  std::string log;
  std::string image;
};

Program& GetProgram(void* handle) { return *static_cast<Program*>(handle); }

// Returns one SIM_EXPORT for each `SJ_KERNEL(arguments) name(` and `SJ_CLUSTER_KERNEL(arguments) name(`.
std::string PrintExports(std::string_view source) {
  std::string exports;
  for (const auto& [marker, cluster_argument] :
       {std::pair<std::string_view, std::string_view>{"SJ_KERNEL(", ", 0"}, {"SJ_CLUSTER_KERNEL(", ""}}) {
    for (std::size_t start = source.find(marker); start != std::string::npos; start = source.find(marker, start)) {
      start += marker.size();
      const std::size_t end = source.find(')', start);
      const std::string_view name = source.substr(end + 1, source.find('(', end) - end - 1);
      exports += fmt::format("\nSIM_EXPORT({}, {}{})", name, source.substr(start, end - start), cluster_argument);
    }
  }
  return exports;
}

Result CompileProgram(Program& program, const std::vector<std::string>& options) {
  const auto arch = std::ranges::find_if(kArchs, [&](int number) {
    return std::ranges::contains(options, fmt::format("--gpu-architecture=sm_{}", number));
  });
  // The host's code never fuses a multiply and an add, so it would hide the loss of --fmad=false.
  if (arch == kArchs.end() || !std::ranges::contains(options, std::string("--fmad=false"))) {
    program.log = fmt::format("the simulated NVRTC needs --fmad=false, and the arch sm_{} or sm_{}", kSm80Arch, kArch);
    return kInvalidOption;
  }
  const auto [code, log] = CompileForHost(program.source + PrintExports(program.source), program.headers);
  program.log = log;
  const ImageHeader header{.size = code.size(), .arch = *arch};
  program.image = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + code;
  return code.empty() ? kCompilation : kSuccess;
}

const std::string& GetPtx() {
  static const std::string ptx = "// The simulated NVRTC makes no PTX.\n";
  return ptx;
}

Result StoreSize(std::size_t* out, std::size_t size) {
  *out = size;
  return kSuccess;
}

Result StoreBytes(char* out, const std::string& bytes, std::size_t size) {
  std::copy_n(bytes.c_str(), size, out);
  return kSuccess;
}

}  // namespace

extern "C" {

// Declared from the product's list, so that a definition that differs does not compile.
using shapejit::jit::NvrtcProgram;
using shapejit::jit::NvrtcResult;
#define SIM_DECLARE(result, name, ...) [[gnu::visibility("default")]] result name(__VA_ARGS__);
SHAPEJIT_NVRTC_FUNCTIONS(SIM_DECLARE)

int nvrtcVersion(int* major, int* minor) {
  *major = shapejit::jit::kNvrtcMajorVersion;
  *minor = kArch;
  return kSuccess;
}

const char* nvrtcGetErrorString(int result) {
  return result == kInvalidOption ? "NVRTC_ERROR_INVALID_OPTION" : "NVRTC_ERROR_COMPILATION";
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchs.size();
  return kSuccess;
}

int nvrtcGetSupportedArchs(int* archs) {
  std::ranges::copy(kArchs, archs);
  return kSuccess;
}

int nvrtcCreateProgram(void** handle, const char* source, const char* /*name*/, int header_count,
                       const char* const* headers, const char* const* names) {
  auto* program = new Program{.source = source};
  for (int i = 0; i < header_count; ++i) program->headers[names[i]] = headers[i];
  *handle = program;
  return kSuccess;
}

int nvrtcDestroyProgram(void** handle) {
  delete &GetProgram(*handle);
  *handle = nullptr;
  return kSuccess;
}

int nvrtcCompileProgram(void* handle, int count, const char* const* options) {
  return CompileProgram(GetProgram(handle), {options, options + count});
}

int nvrtcGetProgramLogSize(void* handle, std::size_t* size) {
  return StoreSize(size, GetProgram(handle).log.size() + 1);
}
int nvrtcGetProgramLog(void* handle, char* log) {
  return StoreBytes(log, GetProgram(handle).log, GetProgram(handle).log.size() + 1);
}
int nvrtcGetPTXSize(void* /*handle*/, std::size_t* size) { return StoreSize(size, GetPtx().size() + 1); }
int nvrtcGetPTX(void* /*handle*/, char* ptx) { return StoreBytes(ptx, GetPtx(), GetPtx().size() + 1); }
int nvrtcGetCUBINSize(void* handle, std::size_t* size) { return StoreSize(size, GetProgram(handle).image.size()); }
int nvrtcGetCUBIN(void* handle, char* cubin) {
  return StoreBytes(cubin, GetProgram(handle).image, GetProgram(handle).image.size());
}

}  // extern "C"
}  // namespace cuda_sim
