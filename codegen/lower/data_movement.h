#pragma once

#include "codegen/lower/tensor.h"

// The ops that copy elements without computing on them.
namespace shapejit::codegen {

Value Iota(Tensors& tensors, Type type, const Dims& dims, std::int64_t dim);
// Dimension i of `x` becomes dimension `places[i]`.
Value Broadcast(Tensors& tensors, Value x, const Dims& dims, const Dims& result_dims);
Value Transpose(Tensors& tensors, Value x, const Dims& permutation);
Value Reverse(Tensors& tensors, Value x, const Dims& reversed);
Value Slice(Tensors& tensors, Value x, const std::vector<ir::SliceDim>& slice);
Value Reshape(Tensors& tensors, Value x, const Dims& dims);
// The elements of `x`, laid out as `from` says, read as `to`.
Value LowerBitcast(Tensors& tensors, Value x, const Shape& from, const Shape& to);
Value Pad(Tensors& tensors, Value x, Value padding_value, const std::vector<ir::PadDim>& padding);
Value Concatenate(Tensors& tensors, const std::vector<Value>& parts, std::int64_t dim);

// A bitcast-convert between types of different sizes, which adds or removes a last dimension.
Value LowerWidthChangingBitcast(Tensors& tensors, Value x, const Shape& result);

Value DynamicSlice(Tensors& tensors, Value x, const std::vector<Value>& starts, const Dims& sizes);
Value DynamicUpdateSlice(Tensors& tensors, Value x, Value update, const std::vector<Value>& starts);
Value Gather(Tensors& tensors, Value x, Value indices, const ir::Instruction& gather);

}  // namespace shapejit::codegen
