// The simulated libcuda's entry points for devices, libraries and launches. The *_api.cc files have the others.
//
// It has two GPUs; CUDA_SIM_DEVICES sets another number, CUDA_SIM_ARCH the arch that they model
// (90, the default, or 80), CUDA_SIM_CAPABILITY the compute capability that they report instead, and
// CUDA_SIM_DRIVER_VERSION the version. Unlike a real fault, one here leaves the context usable.

#include <dlfcn.h>
#include <fmt/format.h>  // Defines vformat_to: Clang spells its name differently from a libfmt that GCC built.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <utility>

#include "tests/cuda_sim/grid.h"
#include "tests/cuda_sim/image.h"
#include "tests/cuda_sim/state.h"

namespace cuda_sim {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kDefaultSharedBytes = 48 << 10;

int GetSetting(const char* name, int default_value) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::stoi(value) : default_value;
}

int GetArch() {
  static const int arch = GetSetting("CUDA_SIM_ARCH", 90);
  if (arch != 80 && arch != 90) Fail(kInvalidValue, "CUDA_SIM_ARCH is {}; expected 80 or 90", arch);
  return GetSimulatedArch(arch);
}

unsigned GetMaxSharedBytes() { return (GetArch() == kSm80Arch ? 163 : 227) << 10; }

struct Library;

struct Kernel {
  const Library* library;
  const Entry* entry;
  std::map<int, unsigned> max_shared_bytes_by_device;  // kDefaultSharedBytes for the others.
};

// It belongs to no context, and survives a reset.
struct Library {
  void* shared_object;  // Null once unloaded.
  std::map<std::string, Kernel> kernels;
};

// Never destroyed, so that a use after an unload is detected.
std::deque<Library>& libraries = *new std::deque<Library>;

void* LoadImage(const void* image) {
  ImageHeader header;
  if (std::memcmp(image, header.magic.data(), header.magic.size()) != 0) Fail(kNoBinaryForGpu, "not a simulated cubin");
  std::memcpy(&header, image, sizeof(header));
  if (header.arch != GetArch()) Fail(kNoBinaryForGpu, "the cubin is for sm_{}, not sm_{}", header.arch, GetArch());
  // The loader identifies libraries by their paths, so no two may share one.
  std::string path = std::filesystem::temp_directory_path() / fmt::format("cuda-sim-{}-XXXXXX", libraries.size());
  close(mkstemp(path.data()));
  std::ofstream(path).write(static_cast<const char*>(image) + sizeof(header),
                            static_cast<std::streamsize>(header.size));
  void* library = dlopen(path.c_str(), RTLD_NOW);
  unlink(path.c_str());
  if (library == nullptr) Fail(kNoBinaryForGpu, "{}", dlerror());  // NOLINT(concurrency-mt-unsafe)
  return library;
}

}  // namespace

extern "C" {

Result cuInit(unsigned flags) {
  return Call(
      [&] {
        if (flags != 0) Fail(kInvalidValue, "the flags must be 0");
        if (GetState().process != 0) return;
        GetState().devices.resize(GetSetting("CUDA_SIM_DEVICES", 2));
        if (GetState().devices.empty()) Fail(kNoDevice, "no CUDA-capable device is detected");
        GetState().process = getpid();
      },
      false);
}

Result cuDriverGetVersion(int* version) {
  return Call([&] { *version = GetSetting("CUDA_SIM_DRIVER_VERSION", kOldestDriver); }, false);
}

Result cuGetErrorString(Result /*result*/, const char** text) {
  return Call([&] { *text = GetLastMessage(); }, false);
}

Result cuDeviceGetCount(int* count) {
  return Call([&] { *count = static_cast<int>(GetState().devices.size()); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return Call([&] {
    GetDevice(ordinal);
    *device = ordinal;
  });
}

Result cuDeviceGetName(char* name, int size, int device) {
  return Call([&] {
    GetDevice(device);
    *fmt::format_to_n(name, size - 1, "Simulated GPU {}", device).out = 0;
  });
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return Call([&] {
    GetDevice(device);
    const int arch = GetSetting("CUDA_SIM_CAPABILITY", GetArch());
    if (attribute != kDeviceMajor && attribute != kDeviceMinor && attribute != kDeviceHasPools) {
      Fail(kInvalidValue, "attribute {} is not simulated", attribute);
    }
    *value = attribute == kDeviceMajor ? arch / 10 : attribute == kDeviceMinor ? arch % 10 : 1;
  });
}

Result cuLibraryLoadData(Handle* library, const void* image, int* /*jit_options*/, void** /*jit_values*/,
                         unsigned jit_option_count, int* /*options*/, void** /*values*/, unsigned option_count) {
  return Call([&] {
    if (jit_option_count != 0 || option_count != 0) Fail(kInvalidValue, "a library's options are not simulated");
    CheckUnsafeCall("cuLibraryLoadData");
    *library = &libraries.emplace_back(Library{LoadImage(image), {}});
  });
}

// It does not wait for queued launches, which then fail.
Result cuLibraryUnload(Handle handle) {
  return Call([&] {
    CheckUnsafeCall("cuLibraryUnload");
    RunAfterWait(
        [library = static_cast<Library*>(handle)] { dlclose(std::exchange(library->shared_object, nullptr)); });
  });
}

Result cuLibraryGetKernel(Handle* kernel, Handle handle, const char* name) {
  return Call([&] {
    auto* library = static_cast<Library*>(handle);
    const void* entry = dlsym(library->shared_object, fmt::format("{}_entry", name).c_str());
    if (entry == nullptr) Fail(kNotFound, "the library has no kernel {}", name);
    *kernel = &library->kernels.try_emplace(name, Kernel{library, static_cast<const Entry*>(entry), {}}).first->second;
  });
}

Result cuKernelGetFunction(Handle* function, Handle kernel) {
  return Call([&] {
    GetCurrentContext();
    CheckUnsafeCall("loading a kernel");
    *function = kernel;
  });
}

Result cuKernelSetAttribute(int attribute, int value, Handle kernel, int device) {
  return Call([&] {
    GetDevice(device);
    if (attribute != kFunctionMaxDynamicShared) Fail(kInvalidValue, "attribute {} is not simulated", attribute);
    if (static_cast<unsigned>(value) > GetMaxSharedBytes()) Fail(kInvalidValue, "too much shared memory: {}", value);
    static_cast<Kernel*>(kernel)->max_shared_bytes_by_device[device] = value;
  });
}

Result cuLaunchKernel(Handle handle, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                      unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Handle stream_handle,
                      void** parameters, void** extra) {
  return Call([&] {
    Kernel& kernel = *static_cast<Kernel*>(handle);
    Stream& stream = FindStream(stream_handle);
    const int device = stream.context->device;
    if (kernel.library->shared_object == nullptr) Fail(kInvalidHandle, "the kernel has been unloaded");
    if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || extra != nullptr) {
      Fail(kInvalidValue, "only launches of one dimension, with a list of parameters, are simulated");
    }
    if (blocks == 0 || blocks > INT32_MAX) Fail(kInvalidValue, "a grid of {} blocks", blocks);
    if (threads == 0 || threads > std::min(kMaxThreads, kernel.entry->max_threads)) {
      Fail(kInvalidValue, "a block of {} threads", threads);
    }
    const unsigned max_shared_bytes =
        kernel.max_shared_bytes_by_device.try_emplace(device, kDefaultSharedBytes).first->second;
    if (shared_bytes > max_shared_bytes) Fail(kInvalidValue, "too much shared memory: {}", shared_bytes);
    Grid grid{kernel.entry, {}, blocks, threads, shared_bytes, device, GetArch() != kSm80Arch};
    CheckClusterSize(grid);
    for (void* parameter : std::span(parameters, kernel.entry->argument_count)) {
      grid.arguments.push_back(*static_cast<void**>(parameter));
    }
    stream.Queue([library = kernel.library, grid] {
      if (library->shared_object == nullptr) Fail(kLaunchFailed, "a kernel was unloaded before it ran");
      RunGrid(grid, GetState().memory);
    });
  });
}

}  // extern "C"
}  // namespace cuda_sim
