#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "jit/cuda/kernel.h"
#include "runtime/cuda/context.h"

namespace shapejit::cuda {

// A module's kernels and constants on one GPU, valid in all of its contexts until it is reset. An executable and the
// graphs that captured it share the ownership. The destructor makes no driver call: it defers the release.
class LoadedProgram {
 public:
  struct EntryPoints {
    Handle aligned;    // Needs every pointer to be a multiple of 16.
    Handle unaligned;  // The same kernel if it has no such requirement.
  };

  LoadedProgram(const Device::Scope& scope, std::span<const jit::CudaKernel> kernels,
                std::span<const std::byte> constants);

  const PrimaryContext& primary() const { return primary_; }
  const EntryPoints& entry_points(std::size_t kernel_index) const { return entry_points_[kernel_index]; }
  const void* constants() const { return constants_.get(); }

  // Makes the release also wait for the work of the current context, which is not the primary one.
  void RecordContext(const Device::Scope& scope) const;

 private:
  const PrimaryContext& primary_;
  std::shared_ptr<std::vector<Handle>> libraries_;
  std::vector<EntryPoints> entry_points_;
  std::shared_ptr<void> constants_;
  mutable std::mutex mutex_;
  // One byte in each recorded context, whose free waits for that context. It is last, so that it is released first.
  mutable std::map<std::uint64_t, std::shared_ptr<void>> fence_block_by_context_id_;
};

}  // namespace shapejit::cuda
