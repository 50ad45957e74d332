#include "python/invocation.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "python/interpreter.h"
#include "python/numpy_array.h"
#include "runtime/cuda/memory.h"
#include "shapejit/device.h"

namespace shapejit::python {
namespace {

using ops::kHost;

std::string DescribeDevice(int device) { return device == kHost ? "the CPU" : fmt::format("GPU {}", device); }

// std::nullopt if the framework does not expose its stream. It then exports its arrays for the default one.
std::optional<void*> GetCurrentStream(nb::handle framework, int device) {
  const nb::object stream = CallPython(framework.attr("stream"), nb::int_(device));
  if (stream.is_none()) return std::nullopt;
  return PyLong_AsVoidPtr(nb::int_(stream).ptr());
}

// Its owner may be destroyed with the GIL held, so the free is deferred. It is never null, as DLPack consumers expect.
std::shared_ptr<void> AllocateDeviceMemory(int device, std::size_t bytes, const void* host_contents = nullptr) {
  const ScopedGilRelease gil_release;
  const cuda::Device::Scope scope(cuda::Device::Get(device));
  std::shared_ptr<void> memory =
      cuda::AllocateMemory(scope, std::max<std::size_t>(bytes, 1), cuda::FreeMode::kDeferred);
  if (host_contents != nullptr && bytes > 0) cuda::CopyToDevice(scope, memory.get(), host_contents, bytes, nullptr);
  return memory;
}

// True unless each dimension, from the smallest stride up, steps over all that the earlier ones span.
bool MayOverlapItself(const ops::View& view) {
  if (std::ranges::contains(view.dims, 0)) return false;
  for (int d = 0; d < view.rank(); ++d) {
    if (view.dims[d] == 1) continue;
    std::int64_t inner_span = 0;
    for (int inner = 0; inner < view.rank(); ++inner) {
      const std::int64_t step = std::abs(view.strides[inner]);
      if (inner != d && step <= std::abs(view.strides[d])) inner_span += step * (view.dims[inner] - 1);
    }
    if (std::abs(view.strides[d]) <= inner_span) return true;
  }
  return false;
}

[[noreturn]] void ThrowValueError(const std::string& message) { throw nb::value_error(message.c_str()); }

}  // namespace

Executable CompileWithoutGil(const Module& module, const CompileOptions& options) {
  const ScopedGilRelease gil_release;
  return Compile(module, options);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing stack_ would cost more than the rest.
Invocation::Invocation(std::size_t max_input_count, nb::handle out) : has_out_(!out.is_none()) {
  inputs_.reserve(max_input_count);
  if (!has_out_) return;
  const bool is_sequence = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
  const std::size_t count = is_sequence ? nb::len(out) : 1;
  outs_.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    results_.push_back(is_sequence ? nb::object(out[i]) : nb::borrow(out));
    UpdateResultFramework(
        outs_.emplace_back(results_.back(), ArgumentName{"out= for result", static_cast<int>(i)}, Access::kWrite));
  }
}

const ops::View& Invocation::Add(nb::handle value, ArgumentName role, std::optional<Type> number_type) {
  UpdateResultFramework(inputs_.emplace_back(value, role, Access::kRead, number_type));
  return inputs_.back().view;
}

// Selects the framework of the first array on a GPU, or else the first that is not NumPy's.
void Invocation::UpdateResultFramework(const Argument& argument) {
  if (!argument.framework.is_valid()) return;
  if (result_framework_.is_valid() && (result_device_ != kHost || argument.view.device == kHost)) return;
  result_framework_ = argument.framework;
  result_device_ = argument.view.device;
}

void Invocation::UploadHostInputs(const Executable& executable) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    ops::View& view = inputs_[i].view;
    if (view.device != kHost) continue;
    inputs_[i].is_uploaded = true;
    const Literal dense(executable.parameter_shapes()[i]);
    CopyElements(dense, view);
    const int device = executable.options().device;
    uploads_.push_back(AllocateDeviceMemory(device, dense.shape().ByteSize(), dense.data()));
    view = {uploads_.back().get(), dense.shape(), device};
    must_synchronize_ = true;
  }
}

bool Invocation::NeedsRowMajorResults() const {
  return result_framework_.is_valid() && nb::cast<bool>(result_framework_.attr("needs_row_major"));
}

bool Invocation::NeedsSignedSums() const {
  if (!outs_.empty() && outs_[0].view.type == Type::kU64) return false;
  return result_framework_.is_valid() && nb::cast<bool>(result_framework_.attr("needs_signed_sums"));
}

nb::object Invocation::Run(const Executable& executable, bool release_gil) {
  const std::vector<Shape>& shapes = executable.result_shapes();
  if (has_out_ && outs_.size() != shapes.size()) {
    throw nb::type_error(fmt::format("there are {} results, but out= has {}", shapes.size(), outs_.size()).c_str());
  }
  if (executable.options().target == Target::kCuda) {
    device_ = executable.options().device;
    const std::optional<void*> stream =
        result_device_ == device_ ? GetCurrentStream(result_framework_, device_) : std::nullopt;
    stream_ = stream.value_or(nullptr);
    must_synchronize_ |= !stream;
  }

  std::pmr::vector<const void*> input_pointers(inputs_.size(), &arena_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    JoinStreams(inputs_[i]);
    input_pointers[i] = inputs_[i].view.data;
  }
  std::pmr::vector<void*> output_pointers(shapes.size(), &arena_);
  results_.reserve(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) output_pointers[i] = PrepareOutput(i, shapes[i]);

  if (device_ != kHost) {
    RunOnGpu(executable, input_pointers, output_pointers);
  } else {
    std::optional<ScopedGilRelease> gil_release;
    if (release_gil) gil_release.emplace();
    executable.Run(input_pointers, output_pointers);
  }
  FinishOutputs();

  if (shapes.size() == 1) return std::move(results_[0]);
  nb::object tuple = TakeReference(PyTuple_New(std::ssize(shapes)));
  for (Py_ssize_t i = 0; i < std::ssize(shapes); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, results_[i].release().ptr());
  return tuple;
}

// The GIL is released around the driver's calls, which may wait for a host function that needs it.
void Invocation::RunOnGpu(const Executable& executable, std::span<const void* const> inputs,
                          std::span<void* const> outputs) {
  // The framework's allocator can reuse the memory that it has cached, and frees in the order of stream_.
  nb::object workspace_owner;
  std::span<std::byte> workspace;
  if (const std::size_t bytes = executable.workspace_bytes(); bytes > 0 && result_device_ == device_) {
    workspace_owner = CallPython(result_framework_.attr("allocate_workspace"), nb::int_(bytes), nb::int_(device_));
    if (!workspace_owner.is_none())
      workspace = {static_cast<std::byte*>(PyLong_AsVoidPtr(nb::int_(workspace_owner[1]).ptr())), bytes};
  }
  const ScopedGilRelease gil_release;
  if (workspace.empty()) {
    executable.Run(inputs, outputs, stream_);
  } else {
    executable.Run(inputs, outputs, workspace, stream_);
  }
  if (must_synchronize_) Synchronize(device_, stream_);
  for (OutputCopy& copy : output_copies_) copy.downloaded = std::exchange(copy.written, {}).ToLiteral();
}

void Invocation::JoinStreams(const Argument& argument) {
  if (argument.view.device != device_) {
    ThrowValueError(fmt::format("{} is on {}, but the code runs on {}", argument.role.ToString(),
                                DescribeDevice(argument.view.device), DescribeDevice(device_)));
  }
  if (device_ == kHost || argument.is_uploaded || !argument.framework.is_valid() ||
      argument.framework.is(result_framework_))
    return;
  void* const framework_stream = GetCurrentStream(argument.framework, device_).value_or(nullptr);
  const ScopedGilRelease gil_release;
  OrderStreams(device_, framework_stream, stream_);
  must_synchronize_ = true;  // Its framework could reuse the memory while the kernel still uses it.
}

void Invocation::CheckOut(std::size_t index, const Shape& shape) const {
  const Argument& out = outs_[index];
  if (out.view.type != shape.type() || !std::ranges::equal(out.view.dims, shape.dims())) {
    const std::string message =
        fmt::format("result {} is {}, but out= has {}", index, DescribeArrayType(shape.type(), shape.dims()),
                    DescribeArrayType(out.view.type, out.view.dims));
    throw out.view.type != shape.type() ? nb::type_error(message.c_str()) : nb::value_error(message.c_str());
  }
  if (MayOverlapItself(out.view)) ThrowValueError(fmt::format("{} overlaps itself", out.role.ToString()));
  // Kernels read an element again after writing its neighbours, so even an exact alias would corrupt the result.
  for (const Argument& input : inputs_) {
    if (SharesMemory(out.view, input.view))
      ThrowValueError(fmt::format("{} overlaps {}", out.role.ToString(), input.role.ToString()));
  }
  for (std::size_t other = 0; other < index; ++other) {
    if (SharesMemory(out.view, outs_[other].view))
      ThrowValueError(fmt::format("{} overlaps result {}", out.role.ToString(), other));
  }
}

// Returns the address at which the kernel writes result `index`.
void* Invocation::PrepareOutput(std::size_t index, const Shape& shape) {
  const auto add_output_copy = [&](const ops::View& destination) {
    std::optional<ScopedGilRelease> gil_release;
    if (device_ != kHost) gil_release.emplace();
    return output_copies_.emplace_back(OutputCopy{ops::Array(shape, device_, stream_), destination}).written.data();
  };
  if (!has_out_) {
    void* data = AllocateResult(shape);
    return result_device_ == device_ ? data : add_output_copy({data, shape});
  }
  CheckOut(index, shape);
  const ops::View& out = outs_[index].view;
  if (out.device == kHost && (device_ != kHost || !out.HasLayoutOf(shape))) return add_output_copy(out);
  JoinStreams(outs_[index]);
  if (!out.HasLayoutOf(shape)) {
    ThrowValueError(fmt::format("out= for result {} has the strides ({}); on a GPU it needs the result's own, ({})",
                                index, fmt::join(out.strides, ", "), fmt::join(shape.Strides(), ", ")));
  }
  return const_cast<void*>(out.data);
}

void* Invocation::AllocateResult(const Shape& shape) {
  if (!result_framework_.is_valid()) return PyArray_DATA(AsArray(results_.emplace_back(AllocateNumpy(shape))));

  ops::View view(nullptr, shape, result_device_);
  void* data = nullptr;
  if (const nb::object empty = result_framework_.attr("empty"); !empty.is_none()) {
    const nb::object allocation =
        CallPython(empty, MakeTuple(view.dims), MakeTuple(view.strides), GetDtype(view.type), nb::int_(view.device));
    results_.push_back(allocation[0]);
    data = PyLong_AsVoidPtr(nb::int_(allocation[1]).ptr());
    if (view.device == kHost) ops::PreferHugePages(data, shape.ByteSize());
    return data;
  }
  nb::object owner;
  if (view.device == kHost) {
    data = ops::AllocateHost(shape.ByteSize());
    owner = nb::capsule(data, ops::FreeHost);
  } else {
    // Not from a stream's pool: the new owner may still be reading it on a stream of its own when it releases it.
    using Memory = std::shared_ptr<void>;
    auto* memory = new Memory(AllocateDeviceMemory(view.device, shape.ByteSize()));
    data = memory->get();
    owner = nb::capsule(static_cast<void*>(memory), [](void* held) noexcept { delete static_cast<Memory*>(held); });
  }
  view.data = data;
  pending_exports_.push_back({results_.size(), view});
  results_.push_back(std::move(owner));
  return data;
}

void Invocation::FinishOutputs() {
  for (const auto& [written, destination, downloaded] : output_copies_) {
    if (device_ == kHost) {
      CopyElements(destination, written);
    } else {
      CopyElements(destination, downloaded);
    }
  }
  if (pending_exports_.empty()) return;
  nb::list framework_inputs;
  for (const Argument& input : inputs_) {
    if (input.framework.is(result_framework_)) framework_inputs.append(input.source);
  }
  const bool may_narrow = allows_narrowing_ && std::ranges::none_of(inputs_, [](const Argument& input) {
                            return SizeOf(input.view.type) == 8;
                          });
  // Only now, because a framework may copy what it adopts.
  for (const auto& [index, view] : pending_exports_)
    results_[index] = ExportToFramework(result_framework_, view, results_[index], framework_inputs, may_narrow);
}

}  // namespace shapejit::python
