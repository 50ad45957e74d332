#include "runtime/device_arguments.h"

#include <fmt/core.h>

#include "reference/interpreter.h"
#include "runtime/engine.h"
#include "shapejit/error.h"

namespace shapejit {

DeviceArguments::DeviceArguments(const Executable& executable, const std::vector<Literal>& inputs)
    : executable_(executable) {
  for (const Literal& input : reference::ArrangeInputs(executable.parameter_shapes(), inputs)) {
    if (executable.options().parameter_strides[inputs_.size()] != input.shape().Strides()) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("parameter {} was compiled for strides of its own, so it takes a pointer, not a Literal",
                              inputs_.size()));
    }
    inputs_.push_back(UploadLiteral(input));
  }
  for (const Shape& shape : executable.result_shapes()) outputs_.push_back(UploadLiteral(results_.emplace_back(shape)));
}

void* DeviceArguments::UploadLiteral(const Literal& literal) {
  return buffers_.emplace_back(executable_.engine().Upload(literal)).get();
}

std::vector<Literal> DeviceArguments::DownloadResults() {
  executable_.engine().Wait();
  for (std::size_t i = 0; i < results_.size(); ++i) executable_.engine().Download(outputs_[i], results_[i]);
  return results_;
}

}  // namespace shapejit
