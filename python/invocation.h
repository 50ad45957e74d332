#pragma once

#include <array>
#include <memory>
#include <memory_resource>
#include <vector>

#include "python/argument.h"
#include "shapejit/executable.h"

namespace shapejit::python {

// Compiles without the GIL.
Executable CompileWithoutGil(const Module& module, const CompileOptions& options);

// One call from Python. It imports the inputs, selects a framework and a stream, allocates the results, and
// runs.
class Invocation {
 public:
  // `out` is None, an array, or a sequence with an array for each result.
  Invocation(std::size_t max_input_count, nb::handle out);

  // Inputs are added in parameter order. The view lives as long as the invocation.
  const ops::View& Add(nb::handle value, ArgumentName role, std::optional<Type> number_type = {});
  std::span<const Argument> inputs() const { return inputs_; }
  // Replaces each input on the host with a copy on the executable's GPU, in the declared layout.
  void UploadHostInputs(const Executable& executable);

  bool NeedsRowMajorResults() const;
  // Whether sums and products of narrow unsigned integers must be s64 instead of u64.
  bool NeedsSignedSums() const;
  // Allows the framework to narrow 64-bit results to its default width, unless an input has 64 bits.
  void AllowNarrowing() { allows_narrowing_ = true; }

  // The executable must have been compiled for the inputs' strides. Returns an array, or a tuple of them.
  nb::object Run(const Executable& executable, bool release_gil);

 private:
  // Results are arrays of result_framework_, and GPU work is queued on its stream.
  void UpdateResultFramework(const Argument& argument);
  void JoinStreams(const Argument& argument);
  void CheckOut(std::size_t index, const Shape& shape) const;
  void* PrepareOutput(std::size_t index, const Shape& shape);
  void* AllocateResult(const Shape& shape);
  void RunOnGpu(const Executable& executable, std::span<const void* const> inputs, std::span<void* const> outputs);
  void FinishOutputs();

  // Storage for the lists of a typical call, since malloc costs as much as a small kernel.
  std::array<std::byte, 8192> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size()};
  std::pmr::vector<Argument> inputs_{&arena_};
  std::pmr::vector<Argument> outs_{&arena_};
  std::pmr::vector<nb::object> results_{&arena_};
  bool has_out_;
  bool allows_narrowing_ = false;

  nb::object result_framework_;  // Null for NumPy.
  int result_device_ = ops::kHost;
  int device_ = ops::kHost;  // Where the work runs.
  void* stream_ = nullptr;
  bool must_synchronize_ = false;  // Some array's owner does not order its accesses after stream_.
  std::vector<std::shared_ptr<void>> uploads_;
  // A result that is written to a temporary array, and then copied to `destination`.
  struct OutputCopy {
    ops::Array written;
    ops::View destination;
    Literal downloaded;  // Replaces `written` if that is on a GPU.
  };
  std::vector<OutputCopy> output_copies_;
  // A result whose entry in results_ is the owner of its memory, until FinishOutputs exports it.
  struct PendingExport {
    std::size_t index;
    ops::View view;
  };
  std::vector<PendingExport> pending_exports_;
};

}  // namespace shapejit::python
