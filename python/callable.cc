#include "python/callable.h"

#include <fmt/core.h>

#include <chrono>

#include "python/numpy_array.h"

namespace shapejit::python {
namespace {

// Reacquiring the GIL from a busy thread takes milliseconds, which a shorter run must not pay.
constexpr auto kMinGilReleaseDuration = std::chrono::microseconds(10);
// At this count the variants are cleared; the kernel cache still has their code.
constexpr std::size_t kMaxVariants = 256;

[[noreturn]] void ThrowInputMismatch(std::size_t index, const Shape& shape, const ops::View& view) {
  const std::string message =
      fmt::format("parameter {} is {}, but got {}", index, DescribeArrayType(shape.type(), shape.dims()),
                  DescribeArrayType(view.type, view.dims));
  throw view.type != shape.type() ? nb::type_error(message.c_str()) : nb::value_error(message.c_str());
}

}  // namespace

Callable::Callable(Executable executable, CompileOptions requested_options)
    : requested_options_(std::move(requested_options)),
      declared_(std::move(executable)),
      has_row_major_results_(std::ranges::all_of(declared_.result_shapes(), &Shape::IsRowMajor)) {}

nb::object Callable::Call(std::span<PyObject* const> arguments, nb::handle out) {
  const std::vector<Shape>& parameters = declared_.parameter_shapes();
  if (arguments.size() != parameters.size()) {
    throw nb::type_error(
        fmt::format("the module takes {} inputs, but got {}", parameters.size(), arguments.size()).c_str());
  }
  const bool on_gpu = requested_options_.target == Target::kCuda;
  Invocation invocation(parameters.size(), out);
  bool has_declared_layouts = true;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = parameters[i];
    const ops::View& view = invocation.Add(arguments[i], {"parameter", static_cast<int>(i)}, shape.type());
    if (view.type != shape.type() || !std::ranges::equal(view.dims, shape.dims())) ThrowInputMismatch(i, shape, view);
    has_declared_layouts &= view.HasLayoutOf(shape) || (on_gpu && view.device == ops::kHost);
  }
  if (on_gpu) invocation.UploadHostInputs(declared_);
  const bool row_major = !has_row_major_results_ && invocation.NeedsRowMajorResults();
  if (has_declared_layouts && !row_major) return Run(invocation, declared_);
  return Run(invocation, GetVariant(invocation, row_major));
}

// The sizes of the arrays do not predict the run time: a sum over a huge iota has no large input or result.
nb::object Callable::Run(Invocation& invocation, const Executable& executable) {
  if (is_short_running_) return invocation.Run(executable, /*release_gil=*/false);
  const auto start = std::chrono::steady_clock::now();
  nb::object results = invocation.Run(executable, /*release_gil=*/true);
  is_short_running_ = std::chrono::steady_clock::now() - start < kMinGilReleaseDuration;
  return results;
}

Executable Callable::GetVariant(const Invocation& invocation, bool row_major) {
  std::pair<std::vector<Dims>, bool> key({}, row_major);
  for (const Argument& input : invocation.inputs()) key.first.push_back(input.view.strides.ToDims());
  if (const auto found = variants_.find(key); found != variants_.end()) return found->second;
  CompileOptions options = requested_options_;
  options.parameter_strides = key.first;
  Executable executable =
      CompileWithoutGil(row_major ? ops::WithRowMajorResults(declared_.module()) : declared_.module(), options);
  if (variants_.size() >= kMaxVariants) variants_.clear();
  variants_.emplace(std::move(key), executable);
  return executable;
}

}  // namespace shapejit::python
