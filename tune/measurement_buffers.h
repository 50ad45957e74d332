#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "shapejit/executable.h"

namespace shapejit::tune {

// Scratch inputs and results on the target's device, shared by all the candidates so that addresses favour none.
class MeasurementBuffers {
 public:
  // Untouched bytes around each result, which detect an out-of-bounds write.
  static constexpr std::int64_t kMargin = 256;

  // All the inputs in one block of memory, and all the results in another.
  struct Blocks {
    std::byte* inputs;
    std::byte* results;
  };

  // `inputs` is empty for seeded random values.
  MeasurementBuffers(Executable baseline, const std::vector<Literal>& inputs, bool cold);

  const Executable& baseline() const { return baseline_; }
  std::int64_t input_bytes() const { return inputs_.shape().ByteSize(); }
  std::int64_t result_bytes() const { return results_.shape().ByteSize(); }
  // Where each result starts in its block.
  const Dims& result_offsets() const { return result_offsets_; }

  // The inputs as logical arrays, for the reference.
  std::vector<Literal> CopyInputs() const;
  // Sets what the result block holds before each RunOnPoison. It starts as zeros.
  void SetPoison(const Literal& block);
  // Returns the result block, which the next run overwrites.
  const Literal& RunOnPoison(const Executable& executable);
  // As RunOnPoison for the baseline, with each f32 and f64 input changed by up to 4 ulp at random.
  const Literal& RunPerturbed(std::uint64_t seed);

  // For timing. With cold caches, it cycles through copies whose total size exceeds the caches.
  Blocks GetNextBlocks();
  // On a GPU this only queues the work.
  void Run(const Executable& executable, Blocks blocks);

 private:
  void InitializeInputs(const std::vector<Literal>& inputs);
  void MakeColdCopies();
  const Literal& RunForResults(const Executable& executable, std::byte* inputs);

  Executable baseline_;
  Dims input_starts_;   // Of each input, and then the end of the last.
  Dims input_offsets_;  // Of the elements at index zero.
  Dims result_offsets_;
  Literal inputs_;
  Literal results_;
  std::shared_ptr<void> device_inputs_;
  std::shared_ptr<void> device_results_;
  std::shared_ptr<void> device_poison_;
  std::shared_ptr<void> cold_copies_;
  std::int64_t copy_count_ = 1;
  std::int64_t next_copy_ = 0;
  std::vector<const void*> input_pointers_;
  std::vector<void*> result_pointers_;
};

// Returns `count` zero bytes, on huge pages if an array of that size would get them.
Literal AllocateBytes(std::int64_t count);

}  // namespace shapejit::tune
