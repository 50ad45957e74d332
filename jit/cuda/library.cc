#include "jit/cuda/library.h"

#include <dlfcn.h>
#include <link.h>

#include "support/error.h"

namespace shapejit::jit {

CudaLibrary::CudaLibrary(const std::string& file, std::string_view remedy)
    : file_(file), remedy_(remedy), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message per thread.
  if (handle_ == nullptr) ThrowError(ErrorCode::kUnavailable, "{}; {}", dlerror(), remedy_);
}

void* CudaLibrary::FindSymbol(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) ThrowError(ErrorCode::kUnavailable, "{} has no {}; {}", file_, symbol, remedy_);
  return address;
}

std::filesystem::path CudaLibrary::GetDirectory() const {
  link_map* loaded = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  return std::filesystem::path(loaded->l_name).parent_path();
}

}  // namespace shapejit::jit
