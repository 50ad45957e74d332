// Cubins are loaded as libraries instead of modules. A library's kernels belong to no context, so a launch takes the
// context of its stream.

#include "runtime/cuda/program.h"

#include <map>
#include <utility>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/release_queue.h"

namespace shapejit::cuda {
namespace {

// A kernel must opt in to use more dynamic shared memory than this.
constexpr std::uint32_t kDefaultMaxSharedBytes = 48 << 10;

// Returns an empty list of libraries, whose deleter unloads them after the queued launches.
std::shared_ptr<std::vector<Handle>> MakeLibraryList(const Device& device, const PrimaryContext& primary) {
  const auto defer_unload = [&device, &primary](std::vector<Handle>* pointer) {
    const std::unique_ptr<std::vector<Handle>> list(pointer);
    if (list->empty()) return;
    DeferRelease([&device, &primary, libraries = std::move(*list)] {
      if (device.IsAlive(primary)) WaitForQueuedWork(primary);
      for (const Handle library : libraries) Check(GetDriver().cuLibraryUnload(library), "unload a kernel");
    });
  };
  return {new std::vector<Handle>, defer_unload};
}

Handle LoadEntryPoint(const Device& device, Handle library, const char* name, std::uint32_t shared_bytes) {
  Handle kernel = nullptr;
  Check(GetDriver().cuLibraryGetKernel(&kernel, library, name), "load a kernel");
  // Loading is otherwise lazy: the first launch would wait for it, and would report a cubin of the wrong architecture.
  Handle function = nullptr;
  Check(GetDriver().cuKernelGetFunction(&function, kernel), "load a kernel");
  if (shared_bytes > kDefaultMaxSharedBytes) {
    Check(GetDriver().cuKernelSetAttribute(kFunctionMaxDynamicShared, static_cast<int>(shared_bytes), kernel,
                                           device.handle()),
          "reserve a kernel's shared memory");
  }
  return kernel;
}

}  // namespace

LoadedProgram::LoadedProgram(const Device::Scope& scope, std::span<const jit::CudaKernel> kernels,
                             std::span<const std::byte> constants)
    : primary_(scope.primary()), libraries_(MakeLibraryList(scope.device(), primary_)) {
  const RelaxedCaptureMode relaxed;
  std::map<const void*, Handle> library_by_cubin;
  for (const jit::CudaKernel& kernel : kernels) {
    Handle& library = library_by_cubin[kernel.cubin()];
    if (library == nullptr) {
      Check(GetDriver().cuLibraryLoadData(&library, kernel.cubin(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            "load a kernel");
      libraries_->push_back(library);
    }
    const codegen::cuda::LaunchShape shape = kernel.launch();
    const auto load = [&](const char* name) {
      return LoadEntryPoint(scope.device(), library, name, shape.shared_bytes);
    };
    const Handle aligned = load(codegen::cuda::kAlignedEntry);
    entry_points_.push_back({aligned, shape.needs_alignment != 0 ? load(codegen::cuda::kUnalignedEntry) : aligned});
  }
  if (!constants.empty()) constants_ = UploadConstants(scope, constants);
}

void LoadedProgram::RecordContext(const Device::Scope& scope) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<void>& fence_block = fence_block_by_context_id_[scope.context_id()];
  if (!fence_block) fence_block = AllocateMemory(scope, 1, FreeMode::kDeferred);
}

}  // namespace shapejit::cuda
