#include <algorithm>

#include "reference/interpreter.h"
#include "runtime/engines.h"

namespace shapejit {
namespace {

Literal ReadStrided(const Shape& shape, const void* origin, const Dims& strides) {
  Literal literal = reference::MakeRowMajorZeros(shape);
  const int size = SizeOf(shape.type());
  reference::ForEachIndex(shape.dims(), [&](const Dims& index, std::int64_t offset) {
    const std::byte* element = static_cast<const std::byte*>(origin) + reference::Offset(index, strides) * size;
    std::copy_n(element, size, literal.data() + offset * size);
  });
  return literal;
}

class ReferenceEngine final : public Engine {
 public:
  ReferenceEngine(const ir::Module& module, std::vector<Dims> strides) : module_(module), strides_(std::move(strides)) {
    for (const Shape& parameter : module.parameter_shapes) shapes_.append_range(parameter.Leaves());
  }

  void Run(const void* const* inputs, void* const* outputs, void* /*stream*/) const override {
    std::vector<Literal> arguments(shapes_.size());
    for (std::size_t i = 0; i < shapes_.size(); ++i) arguments[i] = ReadStrided(shapes_[i], inputs[i], strides_[i]);
    for (const Literal& result : reference::Evaluate(module_, arguments)) {
      std::copy_n(result.data(), result.shape().ByteSize(), static_cast<std::byte*>(*outputs++));
    }
  }

 private:
  const ir::Module& module_;
  std::vector<Dims> strides_;
  std::vector<Shape> shapes_;
};

}  // namespace

std::unique_ptr<Engine> MakeReferenceEngine(const ir::Module& module, const CompileOptions& options) {
  return std::make_unique<ReferenceEngine>(module, options.parameter_strides);
}

}  // namespace shapejit
