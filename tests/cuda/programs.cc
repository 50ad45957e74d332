#include "tests/cuda/programs.h"

#include <fmt/core.h>

namespace shapejit::test {

Module Program(std::string_view lines) {
  return Module::Parse(R"(HloModule test
add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) }
max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] maximum(a, b) }
half_and_add {
  a = f32[] parameter(0) b = f32[] parameter(1) half = f32[] constant(0.5)
  h = f32[] multiply(a, half) ROOT r = f32[] add(h, b)
}
argmax {
  a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] parameter(3)
  greater = pred[] compare(a, b), direction=GT
  nan = pred[] compare(a, a), direction=NE
  wins = pred[] or(greater, nan)
  equal = pred[] compare(a, b), direction=EQ
  earlier = pred[] compare(i, j), direction=LT
  tie = pred[] and(equal, earlier)
  first = pred[] or(wins, tie)
  value = f32[] select(wins, a, b) index = s32[] select(first, i, j)
  ROOT r = (f32[], s32[]) tuple(value, index)
}
ENTRY main {
  zero = f32[] constant(0)
  lowest = f32[] constant(-inf)
)" + std::string(lines) +
                       "\n}");
}

Module ColumnSums(int rows, int columns) {
  return Program(
      fmt::format("x = f32[{0},{1}] parameter(0) ROOT y = f32[{1}] reduce(x, zero), dimensions={{0}}, to_apply=add",
                  rows, columns));
}

std::string MakeSoftmaxLines(int rows, int columns) {
  return fmt::format(R"(x = f32[{0},{1}] parameter(0)
    top = f32[{0}] reduce(x, lowest), dimensions={{1}}, to_apply=max
    tops = f32[{0},{1}] broadcast(top), dimensions={{0}}
    shifted = f32[{0},{1}] subtract(x, tops) e = f32[{0},{1}] exponential(shifted)
    sum = f32[{0}] reduce(e, zero), dimensions={{1}}, to_apply=add
    sums = f32[{0},{1}] broadcast(sum), dimensions={{0}}
    ROOT y = f32[{0},{1}] divide(e, sums))",
                     rows, columns);
}

std::string MakeNormGradientLines(int rows, int columns) {
  return fmt::format(R"(x = f32[{0},{1}] parameter(0) dy = f32[{0},{1}] parameter(1)
    product = f32[{0},{1}] multiply(x, dy)
    dot = f32[{0}] reduce(product, zero), dimensions={{1}}, to_apply=add
    dots = f32[{0},{1}] broadcast(dot), dimensions={{0}}
    projection = f32[{0},{1}] multiply(x, dots) dx = f32[{0},{1}] subtract(dy, projection)
    dscale = f32[{1}] reduce(product, zero), dimensions={{0}}, to_apply=add
    ROOT y = (f32[{0},{1}], f32[{1}]) tuple(dx, dscale))",
                     rows, columns);
}

std::string MakeCumsumLines(int rows, int columns, int axis) {
  const std::string window = axis == 0 ? fmt::format("size={}x1 pad={}_0x0_0", rows, rows - 1)
                                       : fmt::format("size=1x{} pad=0_0x{}_0", columns, columns - 1);
  return fmt::format(
      "x = f32[{0},{1}] parameter(0) ROOT y = f32[{0},{1}] reduce-window(x, zero), window={{{2}}}, to_apply=add", rows,
      columns, window);
}

std::string MakeSquareWindowLines(int rows, int columns, int size, std::string_view combiner) {
  return fmt::format(
      "x = f32[{0},{1}] parameter(0) ROOT y = f32[{0},{1}] reduce-window(x, {4}), "
      "window={{size={2}x{2} pad={3}_{3}x{3}_{3}}}, to_apply={5}",
      rows, columns, size, size / 2, combiner == "add" ? "zero" : "lowest", combiner);
}

}  // namespace shapejit::test
