#include "ir/module.h"
#include "shapejit/array.h"

namespace shapejit::ops {
namespace {

Shape MakeRowMajor(const Shape& shape) {
  if (!shape.is_tuple()) return {shape.type(), shape.dims()};
  std::vector<Shape> elements;
  for (const Shape& element : shape.elements()) elements.push_back(MakeRowMajor(element));
  return Shape::Tuple(std::move(elements));
}

}  // namespace

Module WithRowMajorResults(const Module& module) {
  Shape result = MakeRowMajor(module.ir().result_shape);
  if (result == module.ir().result_shape) return module;
  auto changed = std::make_shared<ir::Module>(module.ir());
  changed->result_shape = std::move(result);
  return Module(std::move(changed));
}

}  // namespace shapejit::ops
