#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "cache/cache.h"
#include "codegen/cuda/emit.h"
#include "codegen/plan/plan.h"
#include "jit/cuda/nvrtc.h"
#include "shapejit/executable.h"

namespace shapejit::jit {

// A binary in the cache's format: a LaunchShape, followed by the cubin.
class CudaKernel {
 public:
  explicit CudaKernel(std::shared_ptr<const cache::Bytes> binary) : binary_(std::move(binary)) {}

  codegen::cuda::LaunchShape launch() const;
  const void* cubin() const { return binary_->data() + sizeof(codegen::cuda::LaunchShape); }
  const cache::Bytes& bytes() const { return *binary_; }

 private:
  std::shared_ptr<const cache::Bytes> binary_;
};

// Returns a kernel for each launch of `plan`, from the cache or else compiled, in parallel. `schedules` has one entry
// for each launch, or none for the defaults. Needs no GPU, and needs NVRTC only on a cache miss.
std::vector<CudaKernel> FetchCudaKernels(const codegen::Plan& plan, std::span<const codegen::cuda::Schedule> schedules,
                                         std::string_view arch, bool use_cache, CompileStats& stats);

// Returns the text of `source` with its registers bounded so that `min_blocks` blocks fit on a multiprocessor.
std::string BoundRegisters(const codegen::cuda::Source& source, std::int64_t min_blocks);

struct CompiledSource {
  std::string text;
  NvrtcOutput output;
};

// Compiles with the source's bound on registers, and relaxes the bound for as long as it causes spills.
CompiledSource CompileWithoutSpills(const codegen::cuda::Source& source, std::string_view arch);

struct ResourceUsage {
  std::int64_t register_count = 0;
  std::int64_t spill_bytes = 0;
};

// Returns that of the aligned entry point, or zeros if NVRTC's `log` does not have it.
ResourceUsage ParseResourceUsage(std::string_view log);

}  // namespace shapejit::jit
