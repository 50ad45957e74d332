#include "jit/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <vector>

#include "jit/cuda/library.h"
#include "jit/cuda/nvrtc_api.h"
#include "support/error.h"
#include "templates/templates.h"

namespace shapejit::jit {
namespace {

// The expression graph decides where a multiply and an add fuse. Subnormals, division and square roots are exact.
constexpr std::array kCodeFlags = {"--std=c++20", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"};
// NVRTC's own cache would call cuInit, and a hit in it would empty the log. NVRTC also raises the process's stack limit
// and restores it, which two concurrent compiles could leave raised permanently.
constexpr std::array kOtherFlags = {"--no-cache", "--minimal", "--modify-stack-limit=false", "--ptxas-options=-v"};

struct Nvrtc : NvrtcApi {
  Nvrtc() {
    const char* file = std::getenv("SHAPEJIT_NVRTC");  // NOLINT(concurrency-mt-unsafe): nothing here sets variables.
    const CudaLibrary library(
        file != nullptr && *file != 0 ? file : fmt::format("libnvrtc.so.{}", kNvrtcMajorVersion),
        fmt::format("compiling for a GPU needs NVRTC {0}: install CUDA {0} or `pip install nvidia-cuda-nvrtc`, and set "
                    "SHAPEJIT_NVRTC to the library's path if the loader does not find it",
                    kNvrtcMajorVersion));
#define SHAPEJIT_BIND(result, name, ...) library.Bind(name, #name);
    SHAPEJIT_NVRTC_FUNCTIONS(SHAPEJIT_BIND)
#undef SHAPEJIT_BIND
    int major = 0;
    int minor = 0;
    Check(nvrtcVersion(&major, &minor));
    version = fmt::format("{}.{}", major, minor);
    if (major < kNvrtcMajorVersion) {
      ThrowError(ErrorCode::kUnavailable, "NVRTC {} is too old: install version {}", version, kNvrtcMajorVersion);
    }
    // NVRTC looks for this only on the loader's path, not beside itself. If it is missing, compiling says so.
    dlopen((library.GetDirectory() / ("libnvrtc-builtins.so." + version)).c_str(), RTLD_NOW | RTLD_LOCAL);

    int count = 0;
    Check(nvrtcGetNumSupportedArchs(&count));
    archs.resize(count);
    Check(nvrtcGetSupportedArchs(archs.data()));
  }

  void Check(NvrtcResult result) const {
    if (result != 0) ThrowError(ErrorCode::kInternal, "NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string ReadOutput(NvrtcProgram program, decltype(nvrtcGetPTXSize) get_size, decltype(nvrtcGetPTX) get) const {
    std::size_t size = 0;
    Check(get_size(program, &size));
    std::string bytes(size, '\0');
    Check(get(program, bytes.data()));
    return bytes;
  }

  std::string version;
  std::vector<int> archs;
};

const Nvrtc& GetNvrtc() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

struct ArchName {
  int number = 0;  // Ten times the major version, plus the minor one.
  std::string_view suffix;
};

// The first architectures with the suffixes `a` (this exact architecture's features) and `f` (its family's).
constexpr int kFirstSpecificArch = 90;
constexpr int kFirstFamilyArch = 100;

ArchName ParseArch(std::string_view arch) {
  ArchName name;
  if (arch.starts_with("sm_")) std::from_chars(arch.data() + 3, arch.data() + arch.size(), name.number);
  if (arch.ends_with('a') && name.number >= kFirstSpecificArch) name.suffix = "a";
  if (arch.ends_with('f') && name.number >= kFirstFamilyArch) name.suffix = "f";
  if (name.number <= 0 || arch != fmt::format("sm_{}{}", name.number, name.suffix)) {
    ThrowError("the arch is '{}'; expected sm_ and a compute capability, such as sm_90, sm_90a or sm_100f", arch);
  }
  return name;
}

// The sizes that NVRTC reports for text include the null terminator, and the log also contains that of ptxas.
std::string RemoveTerminators(std::string text) {
  std::erase(text, '\0');
  return text;
}

}  // namespace

void CheckArchName(std::string_view arch) { ParseArch(arch); }

std::optional<std::string> SelectCompatibleArch(std::string_view arch, std::span<const int> supported_archs) {
  const auto [number, suffix] = ParseArch(arch);
  const int lowest = suffix == "a" ? number : number / 10 * 10;
  for (int candidate = number; candidate >= lowest; --candidate) {
    if (std::ranges::contains(supported_archs, candidate)) return fmt::format("sm_{}{}", candidate, suffix);
  }
  return std::nullopt;
}

std::string GetNvrtcFlags() { return fmt::format("{}", fmt::join(kCodeFlags, " ")); }

std::string GetNvrtcVersion() {
  try {
    return GetNvrtc().version;
  } catch (const Error&) {
    return {};
  }
}

NvrtcOutput CompileWithNvrtc(const std::string& source, std::string_view arch) {
  const Nvrtc& nvrtc = GetNvrtc();
  const std::optional<std::string> compatible_arch = SelectCompatibleArch(arch, nvrtc.archs);
  if (!compatible_arch) {
    ThrowError(
        ErrorCode::kUnavailable,
        "NVRTC {} cannot compile for {}, only for sm_{}; use one of those GPUs, a newer NVRTC or the target 'cpu'",
        nvrtc.version, arch, fmt::join(nvrtc.archs, ", sm_"));
  }
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const templates::File& file : templates::Files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  NvrtcProgram program = nullptr;
  nvrtc.Check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                       texts.data(), names.data()));
  const std::unique_ptr<NvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(&program, nvrtc.nvrtcDestroyProgram);

  const std::string arch_flag = fmt::format("--gpu-architecture={}", *compatible_arch);
  std::vector<const char*> flags{arch_flag.c_str()};
  flags.append_range(kCodeFlags);
  flags.append_range(kOtherFlags);
  const NvrtcResult result = nvrtc.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  std::string log =
      RemoveTerminators(nvrtc.ReadOutput(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  if (result != 0) {
    ThrowError(ErrorCode::kInternal, "NVRTC could not compile a kernel: {}\n{}", nvrtc.nvrtcGetErrorString(result),
               log);
  }
  return {.cubin = nvrtc.ReadOutput(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
          .ptx = RemoveTerminators(nvrtc.ReadOutput(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
          .log = std::move(log)};
}

}  // namespace shapejit::jit
