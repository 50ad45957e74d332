#include "tune/measurement_buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

#include "reference/interpreter.h"
#include "runtime/engine.h"
#include "support/error.h"

namespace shapejit::tune {
namespace {

// Large inputs repeat this many random values, which is much faster to generate. A prime matches no stride.
constexpr std::int64_t kRandomPeriod = 262'139;
// NumPy asks for huge pages from this size, and so does shapejit for its results. They change which tiles are best.
constexpr std::int64_t kMinHugePageBytes = 4 << 20;
constexpr std::int64_t kPageBytes = 4096;
// The least total size of the cold copies, for a GPU or a CPU that does not report the size of its last cache.
constexpr std::int64_t kMinColdBytes = std::int64_t{256} << 20;
// Steps between the cold copies, so that a prefetcher cannot run on into the next. A prime visits them all.
constexpr std::int64_t kColdStep = 1'000'003;

std::int64_t RoundUpToMargin(std::int64_t bytes) {
  return (bytes + MeasurementBuffers::kMargin - 1) / MeasurementBuffers::kMargin * MeasurementBuffers::kMargin;
}

std::byte* GetBytePointer(const std::shared_ptr<void>& memory) { return static_cast<std::byte*>(memory.get()); }

// The elements between the lowest and highest addresses of an input, and the offset of index zero among them.
struct Footprint {
  std::int64_t elements = 0;
  std::int64_t origin = 0;
};

Footprint ComputeFootprint(const Shape& shape, const Dims& strides) {
  if (shape.ElementCount() == 0) return {};
  Footprint footprint{1, 0};
  for (int d = 0; d < shape.rank(); ++d) {
    const std::int64_t span = strides[d] * (shape.dims()[d] - 1);
    footprint.elements += std::abs(span);
    footprint.origin += std::max<std::int64_t>(-span, 0);
  }
  return footprint;
}

void FillRandom(std::byte* to, Type type, std::int64_t count, std::uint64_t seed) {
  const Literal period = Literal::Random(Shape(type, {std::min(count, kRandomPeriod)}), seed);
  for (std::int64_t done = 0; done < count; done += kRandomPeriod)
    std::memcpy(to + done * SizeOf(type), period.data(), std::min(count - done, kRandomPeriod) * SizeOf(type));
}

template <typename Float>
void PerturbInputs(std::byte* begin, std::byte* end, std::minstd_rand& random) {
  for (Float& x : std::span(reinterpret_cast<Float*>(begin), reinterpret_cast<Float*>(end)))
    x *= 1 + std::numeric_limits<Float>::epsilon() * static_cast<Float>(static_cast<int>(random() % 9) - 4);
}

// Throws an error where the kernel's out-of-memory killer would otherwise end the process.
void CheckFitsMemory(double bytes) {
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes > memory) {
    ThrowError(ErrorCode::kResourceExhausted,
               "tuning this module needs {:.1f} GB of buffers, but the machine has {:.1f}", bytes * 1e-9,
               memory * 1e-9);
  }
}

}  // namespace

Literal AllocateBytes(std::int64_t count) {
  Literal bytes(Shape(Type::kU8, {count}));
  if (count >= kMinHugePageBytes)
    madvise(bytes.data() + -reinterpret_cast<std::uintptr_t>(bytes.data()) % kPageBytes, count - kPageBytes,
            MADV_HUGEPAGE);
  return bytes;
}

MeasurementBuffers::MeasurementBuffers(Executable baseline, const std::vector<Literal>& inputs, bool cold)
    : baseline_(std::move(baseline)) {
  double required_bytes = 0;
  for (std::size_t i = 0; const Shape& shape : baseline_.parameter_shapes()) {
    const Footprint footprint = ComputeFootprint(shape, baseline_.options().parameter_strides[i++]);
    required_bytes += static_cast<double>(footprint.elements) * SizeOf(shape.type());
  }
  // The results, their poison, and their expected values.
  for (const Shape& shape : baseline_.result_shapes()) required_bytes += 3 * static_cast<double>(shape.ByteSize());
  CheckFitsMemory(required_bytes);

  InitializeInputs(inputs);
  std::int64_t bytes = kMargin;
  for (const Shape& shape : baseline_.result_shapes()) {
    result_offsets_.push_back(bytes);
    bytes += RoundUpToMargin(shape.ByteSize()) + kMargin;
  }
  results_ = AllocateBytes(bytes);
  device_inputs_ = baseline_.engine().Upload(inputs_);
  device_results_ = baseline_.engine().Upload(results_);
  input_pointers_.resize(input_offsets_.size());
  result_pointers_.resize(result_offsets_.size());
  if (cold) MakeColdCopies();
}

void MeasurementBuffers::InitializeInputs(const std::vector<Literal>& inputs) {
  const std::vector<Shape>& shapes = baseline_.parameter_shapes();
  const std::vector<Dims>& strides = baseline_.options().parameter_strides;
  const std::vector<Literal> given = inputs.empty() ? inputs : reference::ArrangeInputs(shapes, inputs);
  Dims& starts = input_starts_ = {0};
  for (std::size_t i = 0; i < shapes.size(); ++i)
    starts.push_back(starts[i] +
                     RoundUpToMargin(ComputeFootprint(shapes[i], strides[i]).elements * SizeOf(shapes[i].type())));
  inputs_ = AllocateBytes(std::max(starts.back(), kMargin));
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Footprint footprint = ComputeFootprint(shapes[i], strides[i]);
    input_offsets_.push_back(starts[i] + footprint.origin * SizeOf(shapes[i].type()));
    if (given.empty()) {
      FillRandom(inputs_.data() + starts[i], shapes[i].type(), footprint.elements, i);
    } else if (strides[i] == shapes[i].Strides()) {
      std::copy_n(given[i].data(), shapes[i].ByteSize(), inputs_.data() + starts[i]);
    } else {
      ThrowError("parameter {} has custom strides, so it is tuned on random values and takes no input", i);
    }
  }
}

void MeasurementBuffers::MakeColdCopies() {
  const Engine& engine = baseline_.engine();
  const std::int64_t copy_bytes = input_bytes() + result_bytes();
  const std::int64_t total_bytes = std::max<std::int64_t>(kMinColdBytes, 2 * sysconf(_SC_LEVEL3_CACHE_SIZE));
  copy_count_ = (total_bytes + copy_bytes - 1) / copy_bytes;
  if (copy_count_ == 1) return;
  cold_copies_ = engine.Upload(AllocateBytes(copy_count_ * copy_bytes));
  engine.Copy(cold_copies_.get(), device_inputs_.get(), input_bytes());
  for (std::int64_t done = 1; done < copy_count_; done *= 2)
    engine.Copy(GetBytePointer(cold_copies_) + done * copy_bytes, cold_copies_.get(),
                std::min(done, copy_count_ - done) * copy_bytes);
  engine.Wait();
}

std::vector<Literal> MeasurementBuffers::CopyInputs() const {
  std::vector<Literal> inputs;
  for (const Shape& shape : baseline_.parameter_shapes()) {
    const Dims& strides = baseline_.options().parameter_strides[inputs.size()];
    const std::byte* origin = inputs_.data() + input_offsets_[inputs.size()];
    const int size = SizeOf(shape.type());
    std::byte* to = inputs.emplace_back(reference::MakeRowMajorZeros(shape)).data();
    reference::ForEachIndex(shape.dims(), [&](const Dims& index, std::int64_t count) {
      std::copy_n(origin + reference::Offset(index, strides) * size, size, to + count * size);
    });
  }
  return inputs;
}

void MeasurementBuffers::SetPoison(const Literal& block) { device_poison_ = baseline_.engine().Upload(block); }

const Literal& MeasurementBuffers::RunOnPoison(const Executable& executable) {
  return RunForResults(executable, GetBytePointer(device_inputs_));
}

const Literal& MeasurementBuffers::RunPerturbed(std::uint64_t seed) {
  Literal perturbed = inputs_.Clone();
  std::minstd_rand random(seed);
  for (std::size_t i = 0; const Shape& shape : baseline_.parameter_shapes()) {
    std::byte* begin = perturbed.data() + input_starts_[i];
    std::byte* end = perturbed.data() + input_starts_[++i];
    if (shape.type() == Type::kF32) PerturbInputs<float>(begin, end, random);
    if (shape.type() == Type::kF64) PerturbInputs<double>(begin, end, random);
  }
  return RunForResults(baseline_, GetBytePointer(baseline_.engine().Upload(perturbed)));
}

const Literal& MeasurementBuffers::RunForResults(const Executable& executable, std::byte* inputs) {
  const Engine& engine = baseline_.engine();
  if (device_poison_) engine.Copy(device_results_.get(), device_poison_.get(), result_bytes());
  Run(executable, {inputs, GetBytePointer(device_results_)});
  engine.Wait();
  engine.Download(device_results_.get(), results_);
  return results_;
}

MeasurementBuffers::Blocks MeasurementBuffers::GetNextBlocks() {
  if (copy_count_ == 1) return {GetBytePointer(device_inputs_), GetBytePointer(device_results_)};
  next_copy_ = (next_copy_ + kColdStep) % copy_count_;
  std::byte* inputs = GetBytePointer(cold_copies_) + next_copy_ * (input_bytes() + result_bytes());
  return {inputs, inputs + input_bytes()};
}

void MeasurementBuffers::Run(const Executable& executable, Blocks blocks) {
  for (std::size_t i = 0; i < input_offsets_.size(); ++i) input_pointers_[i] = blocks.inputs + input_offsets_[i];
  for (std::size_t i = 0; i < result_offsets_.size(); ++i) result_pointers_[i] = blocks.results + result_offsets_[i];
  executable.Run(input_pointers_, result_pointers_);
}

}  // namespace shapejit::tune
