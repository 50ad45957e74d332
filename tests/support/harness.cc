#include "tests/support/harness.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "reference/interpreter.h"
#include "reference/scalar.h"
#include "runtime/engines.h"
#include "shapejit/check.h"
#include "shapejit/device.h"
#include "tests/support/guarded_buffer.h"

namespace shapejit {

void PrintTo(Target target, std::ostream* out) { *out << NameOf(target); }

namespace test {
namespace {

using GuardSide = GuardedBuffer::GuardSide;

// Returns the address of the element at index zero. Along a stride of 0, it stores the last element.
const void* CopyToGuardedBuffer(const Literal& input, const Dims& strides, GuardSide guard_side, std::byte poison,
                                std::deque<GuardedBuffer>& buffers) {
  const Shape& shape = input.shape();
  if (strides == shape.Strides()) {
    std::copy_n(input.data(), shape.ByteSize(), buffers.emplace_back(shape.ByteSize(), guard_side, poison).data());
    return buffers.back().data();
  }
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (int d = 0; d < shape.rank(); ++d) (strides[d] < 0 ? lowest : highest) += strides[d] * (shape.dims()[d] - 1);
  const int size = SizeOf(shape.type());
  std::byte* origin = buffers.emplace_back((highest - lowest + 1) * size, guard_side, poison).data() - lowest * size;
  const Dims literal_strides = shape.Strides();
  reference::ForEachIndex(shape.dims(), [&](const Dims& index, std::int64_t) {
    std::copy_n(input.data() + reference::Offset(index, literal_strides) * size, size,
                origin + reference::Offset(index, strides) * size);
  });
  return origin;
}

// Runs on copies of the buffers, each in an allocation that ends where it does. With `misaligned`, each starts one
// element into its allocation.
void RunOnGpu(const Executable& executable, std::deque<GuardedBuffer>& buffers, std::vector<const void*> input_pointers,
              bool misaligned) {
  std::vector<DeviceBuffer> copies;
  std::vector<void*> output_pointers;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const bool is_input = i < input_pointers.size();
    const Shape& shape =
        is_input ? executable.parameter_shapes()[i] : executable.result_shapes()[i - input_pointers.size()];
    std::vector<std::byte> bytes(misaligned ? SizeOf(shape.type()) : 0);
    bytes.insert(bytes.end(), buffers[i].data(), buffers[i].data() + buffers[i].size());
    copies.emplace_back(bytes.size(), executable.options().device).CopyFromHost(bytes.data());
    std::byte* start = static_cast<std::byte*>(copies[i].data()) + (bytes.size() - buffers[i].size());
    if (is_input) {
      input_pointers[i] = start + (static_cast<const std::byte*>(input_pointers[i]) - buffers[i].data());
    } else {
      output_pointers.push_back(start);
    }
  }
  executable.Run(input_pointers, output_pointers);
  Synchronize(executable.options().device);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    std::vector<std::byte> bytes(copies[i].size());
    copies[i].CopyToHost(bytes.data());
    const std::span payload = std::span(bytes).last(buffers[i].size());
    if (i >= input_pointers.size()) std::ranges::copy(payload, buffers[i].data());
    if (!std::equal(payload.begin(), payload.end(), buffers[i].data()))
      throw std::runtime_error(fmt::format("the kernels wrote to input {}", i));
  }
}

std::vector<Literal> RunOnce(const Executable& executable, const std::vector<Literal>& inputs, GuardSide guard_side,
                             std::byte poison) {
  std::deque<GuardedBuffer> buffers;
  std::vector<const void*> input_pointers;
  for (const Literal& input : inputs) {
    input_pointers.push_back(CopyToGuardedBuffer(input, executable.options().parameter_strides[input_pointers.size()],
                                                 guard_side, poison, buffers));
    buffers.back().MakeReadOnly();
  }
  std::vector<void*> output_pointers;
  for (const Shape& shape : executable.result_shapes()) {
    output_pointers.push_back(buffers.emplace_back(shape.ByteSize(), guard_side, poison).data());
  }
  if (executable.options().target == Target::kCuda) {
    RunOnGpu(executable, buffers, input_pointers, guard_side == GuardSide::kStart);
  } else {
    executable.Run(input_pointers, output_pointers);
  }
  std::vector<Literal> results;
  for (const Shape& shape : executable.result_shapes()) {
    const auto* bytes = static_cast<const std::byte*>(output_pointers[results.size()]);
    std::copy_n(bytes, shape.ByteSize(), results.emplace_back(shape).data());
  }
  return results;
}

}  // namespace

std::vector<Target> GetAllTargets() { return {Target::kReference, Target::kAvx2, Target::kAvx512, Target::kCuda}; }
std::vector<Target> GetCompiledTargets() { return {Target::kAvx2, Target::kAvx512, Target::kCuda}; }

bool IsSlow(Target target) {
  return target == Target::kCuda && IsAvailable(target) && ListCudaDevices()[0].find("imulat") != std::string::npos;
}

void TargetTest::SetUp() { SHAPEJIT_SKIP_UNLESS_AVAILABLE(target()); }

std::vector<Literal> RunGuarded(const Executable& executable, const std::vector<Literal>& inputs) {
  const Target target = executable.options().target;
  const std::vector<Literal> arranged = reference::ArrangeInputs(executable.parameter_shapes(), inputs);
  std::vector<Literal> results = RunOnce(executable, arranged, GuardSide::kEnd, std::byte{0xff});  // NaN
  if (target == Target::kReference) return results;  // It computes in its own buffers, so one run is enough.
  const std::vector<Literal> second_results = RunOnce(executable, arranged, GuardSide::kStart, std::byte{0x5a});
  for (std::size_t r = 0; r < results.size(); ++r) {
    const std::int64_t bytes = results[r].shape().ByteSize();
    if (bytes == 0 || std::memcmp(results[r].data(), second_results[r].data(), bytes) == 0) continue;
    const std::byte* first_difference =
        std::mismatch(results[r].data(), results[r].data() + bytes, second_results[r].data()).first;
    throw std::runtime_error(fmt::format(
        "result {}, {}: the element at offset {} is unwritten, or depends on alignment or on bytes outside the inputs",
        r, results[r].shape().ToString(), (first_difference - results[r].data()) / SizeOf(results[r].shape().type())));
  }
  return results;
}

std::vector<Literal> RunGuarded(const Module& module, const CompileOptions& options,
                                const std::vector<Literal>& inputs) {
  return RunGuarded(Compile(module, options), inputs);
}

::testing::AssertionResult Near(const Literal& actual, const Literal& expected, Tolerance tolerance) {
  const Shape& shape = actual.shape();
  if (!shape.EqualIgnoringLayout(expected.shape())) {
    return ::testing::AssertionFailure() << shape.ToString() << ", but expected " << expected.shape().ToString();
  }
  const Literal expected_in_layout = reference::ConvertToLayout(shape, expected);
  for (std::int64_t i = 0, count = shape.ElementCount(); i < count; ++i) {
    if (reference::ReadBits(actual, i) == reference::ReadBits(expected_in_layout, i)) continue;
    const reference::Real a = reference::ToReal(reference::Read(actual, i), shape.type());
    const reference::Real b = reference::ToReal(reference::Read(expected_in_layout, i), shape.type());
    const reference::Real max_error =
        IsFloat(shape.type()) && std::isfinite(b) ? std::fmax(tolerance.absolute, tolerance.relative * std::abs(b)) : 0;
    if (std::abs(a - b) <= max_error || (std::isnan(a) && std::isnan(b))) continue;
    return ::testing::AssertionFailure() << fmt::format(
               "the element at offset {} is {}, but expected {}\nactual {}\nexpected {}", i, a, b, actual.ToString(),
               expected.ToString());
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult Produces(const Module& module, const CompileOptions& options,
                                    const std::vector<Literal>& inputs, const std::vector<Literal>& expected,
                                    Tolerance tolerance) {
  const std::vector<Literal> results = RunGuarded(module, options, inputs);
  if (results.size() != expected.size()) {
    return ::testing::AssertionFailure() << results.size() << " results, but expected " << expected.size();
  }
  for (std::size_t r = 0; r < results.size(); ++r) {
    if (auto comparison = Near(results[r], expected[r], tolerance); !comparison)
      return comparison << "\nin result " << r;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult MatchesReference(const Module& module, const CompileOptions& options,
                                            const std::vector<Literal>& inputs) {
  const std::optional<std::string> mismatch = FindMismatch(module, inputs, RunGuarded(module, options, inputs));
  if (!mismatch) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << *mismatch << "\n" << module.ToString();
}

::testing::AssertionResult MatchesReference(const Module& module, const CompileOptions& options) {
  return MatchesReference(module, options, RandomInputs(module));
}

}  // namespace test
}  // namespace shapejit
