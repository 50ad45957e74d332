#pragma once

#include <string>
#include <string_view>

#include "shapejit/module.h"

namespace shapejit::test {

// A module whose entry computation has these lines. They may apply the f32 reducers `add`, `max`, `half_and_add` (which
// must run in order) and `argmax`, and use the constants `zero` and `lowest`.
Module Program(std::string_view lines);

// f32[rows,columns] to its column sums. Long columns take two kernels, with scratch between.
Module ColumnSums(int rows, int columns);

// These return lines for Program.
std::string MakeSoftmaxLines(int rows, int columns);
// The gradients of a scaled row normalization with respect to the input and the scale.
std::string MakeNormGradientLines(int rows, int columns);
// A cumulative sum along `axis`.
std::string MakeCumsumLines(int rows, int columns, int axis);
// A square window of `size` taps along each axis, padded to the input's shape. `combiner` is "add" or "max".
std::string MakeSquareWindowLines(int rows, int columns, int size, std::string_view combiner);

}  // namespace shapejit::test
