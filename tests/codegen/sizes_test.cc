// Code generation has many size thresholds: vector widths, unrolling, peeled borders, window algorithms and split
// reductions. These tests enumerate the sizes on both sides, so they stay valid when a threshold moves.
#include <cmath>
#include <functional>
#include <string>

#include "reference/interpreter.h"
#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/support/reducers.h"

namespace shapejit::test {
namespace {

constexpr std::array kTypeOfEachSize{Type::kU8, Type::kS16, Type::kF32, Type::kS64};

// Returns every size up to `last`, then those around each power of two up to `max_power`.
Dims ListSizes(std::int64_t last, std::int64_t max_power = 0) {
  Dims sizes;
  for (std::int64_t size = 1; size <= last; ++size) sizes.push_back(size);
  for (std::int64_t power = 1; power <= max_power; power *= 2) {
    if (power > last + 1) sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  return sizes;
}

WindowSpec MakeWindowAlong(int axis, std::int64_t size, std::int64_t low, std::int64_t high, std::int64_t stride = 1) {
  WindowSpec window{.size = {1, 1}, .strides = {1, 1}};
  ExplicitPadding padding(2);
  window.size[axis] = size;
  window.strides[axis] = stride;
  padding[axis] = {low, high};
  window.padding = padding;
  return window;
}

Dims OrientDims(int axis, std::int64_t length, std::int64_t width) {
  return axis == 0 ? Dims{length, width} : Dims{width, length};
}

auto MakeWindowSum(const WindowSpec& window) {
  return [=](Builder& b, Op x) { return b.ReduceWindow(x, 1, Combiner::Add(), window); };
}

auto MakeSum(int axis) {
  return [=](Builder& b, Op x) { return b.Reduce(x, 1, Combiner::Add(), {axis}); };
}

struct CaseSchedule {
  std::string plan;  // Knobs that every target has.
  std::string x86;
};

class SizesTest : public TargetTest {
 protected:
  // Compares the op that `body` builds with the reference. The inputs are small integers, so sums are exact.
  ::testing::AssertionResult IsExact(Type type, const Dims& dims, const std::function<Op(Builder&, Op)>& body,
                                     const CaseSchedule& knobs = {}) {
    const Shape shape(type, dims);
    const bool is_gpu = target() == Target::kCuda;
    if (IsSlow(target()) && shape.ElementCount() > kMaxSimulatedElements) return ::testing::AssertionSuccess();
    if (is_gpu && case_count_++ % gpu_case_stride_ != 0) return ::testing::AssertionSuccess();

    Builder b;
    const Module module = b.Build(body(b, b.Parameter(shape)));
    const std::vector inputs{
        Literal::FromDoubles(shape, Literal::Random(Shape(Type::kU8, dims), 1, 0, 16).ToDoubles())};
    const std::string schedule = is_gpu ? knobs.plan : knobs.plan + " " + knobs.x86;
    auto result = Produces(module, {.target = target(), .cache = is_gpu, .schedule = schedule}, inputs,
                           reference::Evaluate(module.ir(), inputs));
    if (!result) result << "\nwith the schedule '" << schedule << "'\n" << module.ToString();
    return result;
  }

  static constexpr std::int64_t kMaxSimulatedElements = 50'000;
  // A CUDA kernel takes far longer to compile, so a GPU runs only one case in this many. A prime visits every variant
  // of a test's inner loops.
  int gpu_case_stride_ = 47;

 private:
  int case_count_ = 0;
};
SHAPEJIT_TEST_ON(SizesTest, GetCompiledTargets());

TEST_P(SizesTest, WindowSizes) {
  for (const std::int64_t size : ListSizes(66, 256)) {
    for (const auto& [axis, width] : {std::pair(1, 2), std::pair(0, 3), std::pair(0, 17)}) {
      const Dims dims = OrientDims(axis, size + 75, width);
      ASSERT_TRUE(IsExact(Type::kF32, dims, MakeWindowSum(MakeWindowAlong(axis, size, size / 2, size - 1))));
      ASSERT_TRUE(IsExact(Type::kU8, dims, MakeWindowSum(MakeWindowAlong(axis, size, 0, 0, 1 + (size % 3)))));
    }
  }
}

TEST_P(SizesTest, WindowsOfSeveralBlocks) {
  for (const std::int64_t size : ListSizes(40, 128)) {
    for (const auto& [axis, width] : {std::pair(1, 2), std::pair(0, 17), std::pair(0, 0)}) {
      const WindowSpec window = MakeWindowAlong(axis, size, size / 3, size - 1, 1 + (size % 5 / 4));
      ASSERT_TRUE(IsExact(Type::kF32, OrientDims(axis, (2 * size) + 50, width), MakeWindowSum(window),
                          {"pass_taps=3 scan_taps=1 minor_scan_taps=1 scan_block_bytes=1"}));
    }
  }
}

TEST_P(SizesTest, RectangularWindows) {
  for (const std::int64_t rows : ListSizes(6)) {
    for (const std::int64_t columns : ListSizes(6)) {
      for (const auto& [stride, channels] : {std::pair(1, 1), std::pair(2, 1), std::pair(2, 3), std::pair(1, 16)}) {
        const WindowSpec window{.size = {rows, columns, 1}, .strides = {stride, stride, 1}, .padding = Padding::kSame};
        ASSERT_TRUE(IsExact(Type::kF32, {13, 37, channels}, MakeWindowSum(window)));
      }
    }
  }
}

TEST_P(SizesTest, LargeBaseDilationsOfTwoAxes) {
  WindowSpec window{.size = {12, 3}, .strides = {300'000, 300'000}, .padding = ExplicitPadding{{8, 7}, {1, 1}}};
  window.base_dilations = {300'000, 300'000};
  ASSERT_TRUE(IsExact(Type::kF32, {8, 4}, MakeWindowSum(window)));
}

TEST_P(SizesTest, BorderWidths) {
  for (const std::int64_t border : ListSizes(20, 512)) {
    for (const int axis : {0, 1}) {
      ASSERT_TRUE(IsExact(Type::kF32, {11, 21}, MakeWindowSum(MakeWindowAlong(axis, border + 1, border, border / 2)),
                          {"pass_taps=1024"}));
      ASSERT_TRUE(IsExact(Type::kS16, {11, 21}, [&](Builder& b, Op x) {
        return b.Pad(x, 99, std::get<ExplicitPadding>(MakeWindowAlong(axis, 1, border, border + 1).padding));
      }));
    }
  }
}

// With more borders the loops are partitioned coarsely, and then not at all.
TEST_P(SizesTest, NumbersOfBorders) {
  gpu_case_stride_ = 3;
  for (const std::int64_t rank : ListSizes(6)) {
    const WindowSpec window{.size = Dims(rank, 3), .padding = ExplicitPadding(rank, {2, 2})};
    ASSERT_TRUE(IsExact(Type::kF32, Dims(rank, 3), MakeWindowSum(window), {"pass_taps=1024"}));
  }
  for (const std::int64_t shift_count : {2, 6, 7, 8, 15, 40}) {
    ASSERT_TRUE(IsExact(Type::kF32, {45, 90}, [&](Builder& b, Op x) {
      Op sum = x;
      for (std::int64_t i = 1; i <= shift_count; ++i) sum = sum + b.Pad(x, 3, {{i, -i}, {-2 * i, 2 * i}});
      return sum;
    }));
  }
}

// If all were fused, each would double the size of the loop nest.
TEST_P(SizesTest, InteriorPadsOfManyPhases) {
  gpu_case_stride_ = 1;
  ASSERT_TRUE(IsExact(Type::kF32, {9, 9}, [](Builder& b, Op x) {
    Op sum = b.Pad(x, 0, {{7, 0}, {0, 7}}, {2, 1});
    for (std::int64_t i = 0; i < 49; ++i) sum = sum + b.Pad(x, 1, {{i / 7, 7 - (i / 7)}, {i % 7, 7 - (i % 7)}}, {2, 1});
    return sum;
  }));
  ASSERT_TRUE(IsExact(Type::kF32, {64}, [](Builder& b, Op x) {
    for (int i = 0; i < 40; ++i) x = b.Pad(x, i, {{-20, -43}}, {1});
    return x;
  }));
}

TEST_P(SizesTest, ReducedLengths) {
  for (const std::int64_t length : ListSizes(40, 8192)) {
    for (const std::int64_t width : {1, 3, 8, 17}) {
      for (const int axis : {0, 1}) ASSERT_TRUE(IsExact(Type::kF32, OrientDims(axis, length, width), MakeSum(axis)));
    }
  }
}

TEST_P(SizesTest, NumbersOfReducedRowsAndColumns) {
  for (const Type type : kTypeOfEachSize) {
    for (const std::int64_t width : ListSizes(34, 128)) {
      for (const int axis : {0, 1}) {
        for (const std::int64_t length : {5, 131})
          ASSERT_TRUE(IsExact(type, OrientDims(axis, length, width), MakeSum(axis)));
      }
    }
  }
}

// On x86 their accumulators are on the stack, for part of a row at a time, and in cascaded levels.
TEST_P(SizesTest, ColumnReductionsOfWideRows) {
  const std::string unsplit = "chunk_bytes=100000000 tile_bytes=100000000";
  for (const std::int64_t width : {63, 64, 65, 255, 256, 257, 1023, 1024, 1025}) {
    for (const std::int64_t length : {16, 17, 63, 64, 257}) {
      ASSERT_TRUE(IsExact(Type::kF32, {length, width}, MakeSum(0), {unsplit}));
      if (length * width > 20'000) continue;
      ASSERT_TRUE(
          IsExact(Type::kF32, {length, width}, MakeWindowSum(MakeWindowAlong(0, length, length - 1, 0)), {unsplit}));
    }
  }
  ASSERT_TRUE(IsExact(Type::kF32, {2100, 33}, MakeSum(0), {unsplit, "unroll=1 fold_rows=1"}));
  ASSERT_TRUE(IsExact(Type::kF32, {2100, 33}, MakeWindowSum(MakeWindowAlong(0, 2100, 0, 2099)),
                      {unsplit, "unroll=1 fold_rows=1"}));
}

TEST_P(SizesTest, LongChainsOfArithmetic) {
  for (const std::int64_t step_count : {5, 7, 8, 12, 40}) {
    const auto chain = [&](Builder& b, Op x) {
      Op y = x;
      for (std::int64_t step = 0; step < step_count; ++step)
        y = b.Abs((x - y) * 2) * 0.5 + static_cast<double>(step % 3);
      return y;
    };
    for (const std::int64_t width : {63, 64, 255, 256, 257, 513}) {
      for (const char* schedule : {"", "link_cycles=5"})
        ASSERT_TRUE(IsExact(Type::kF32, {width}, chain, {.x86 = schedule}));
    }
  }
}

TEST_P(SizesTest, ArgMaxLengths) {
  for (const std::int64_t length : ListSizes(18, 1024)) {
    for (const int axis : {0, 1}) {
      ASSERT_TRUE(IsExact(Type::kF32, OrientDims(axis, length, 5), [&](Builder& b, Op x) {
        const Op indices = b.Iota(x.shape().WithType(Type::kS32), axis);
        return b.ReduceMany({x, indices}, {-HUGE_VAL, 0.0}, MakeArgExtremeReducer(Type::kF32, Type::kS32, true),
                            {axis});
      }));
    }
  }
}

TEST_P(SizesTest, ScanLengths) {
  for (const std::int64_t length : ListSizes(34, 256)) {
    for (const auto& [axis, width] : {std::pair(1, 5), std::pair(0, 2), std::pair(0, 3), std::pair(0, 9)}) {
      const Dims dims = OrientDims(axis, length, width);
      const Type type = kTypeOfEachSize[(length + width) % 4];
      ASSERT_TRUE(IsExact(Type::kF32, dims, MakeWindowSum(MakeWindowAlong(axis, length, length - 1, 0))));
      ASSERT_TRUE(IsExact(type, dims, MakeWindowSum(MakeWindowAlong(axis, length, 0, length - 1))));
    }
  }
}

TEST_P(SizesTest, SplitReductions) {
  for (const std::int64_t length : ListSizes(0, 512)) {
    for (const char* schedule : {"chunk_bytes=1 wanted_scan_tiles=16", "chunk_bytes=256 run_bytes=16 wanted_tiles=2"}) {
      for (const auto& [axis, width] : {std::pair(1, 1), std::pair(1, 3), std::pair(0, 9)}) {
        const Dims dims = OrientDims(axis, length, width);
        ASSERT_TRUE(IsExact(Type::kF32, dims, MakeSum(axis), {schedule}));
        ASSERT_TRUE(IsExact(Type::kF32, dims, MakeWindowSum(MakeWindowAlong(axis, length, length - 1, 0)), {schedule}));
      }
    }
  }
}

// This test and the next two cover every shuffle sequence for every element size.
TEST_P(SizesTest, Transposes) {
  for (const Type type : kTypeOfEachSize) {
    for (const std::int64_t side : ListSizes(18, 64)) {
      for (const int axis : {0, 1}) {
        ASSERT_TRUE(IsExact(type, OrientDims(axis, side, 67), [](Builder& b, Op x) { return b.Transpose(x, {1, 0}); }));
      }
    }
  }
}

TEST_P(SizesTest, StridedLoadsAndStores) {
  for (const Type type : kTypeOfEachSize) {
    for (const std::int64_t stride : ListSizes(18, 64)) {
      ASSERT_TRUE(IsExact(type, {70 * stride}, [&](Builder& b, Op x) {
        const Op strided = b.Slice(x, {stride / 2}, x.shape().dims(), {stride});
        return b.Tuple({strided, b.Reverse(strided, {0}), b.Pad(strided, 99, {{1, 0}}, {stride - 1})});
      }));
    }
  }
}

TEST_P(SizesTest, ShortRows) {
  for (const Type type : kTypeOfEachSize) {
    for (const std::int64_t row : ListSizes(18, 64)) {
      ASSERT_TRUE(IsExact(type, {43, row},
                          [&](Builder& b, Op x) {
                            const Op first_row = b.Slice(x, {0, 0}, {1, row});
                            const Op first_column = b.Slice(x, {0, 0}, {43, 1});
                            return b.Tuple({b.Reverse(x, {0}), b.Reverse(x, {1}), x + first_row, x + first_column,
                                            b.Concatenate({x, first_column, x}, 1)});
                          },
                          {.x86 = row % 2 == 0 ? "stream_bytes=1" : ""}));
    }
  }
}

}  // namespace
}  // namespace shapejit::test
