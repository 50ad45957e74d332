// Modules and numbers that are far larger than usual.
#include "ir/limits.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <memory>

#include "shapejit/builder.h"
#include "shapejit/error.h"
#include "tests/support/harness.h"

namespace shapejit::test {
namespace {

constexpr std::int64_t kHuge = ir::kMaxElements / 4;
constexpr std::int64_t kPast32Bits = (std::int64_t{1} << 32) + 77;

// Returns `size` zero bytes that take no memory until they are written.
std::shared_ptr<std::uint8_t[]> MapSparseBytes(std::int64_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::uint8_t*>(pages), [size](void* start) { munmap(start, size); }};
}

class LimitsTest : public TargetTest {
 protected:
  CompileOptions options() const { return {.target = target(), .cache = false}; }

  void ExpectResult(const Builder& b, Op root, const Literal& input, const std::vector<double>& expected) const {
    const Module module = b.Build(root);
    EXPECT_EQ(RunGuarded(module, options(), {input})[0].ToDoubles(), expected) << module.ToString().substr(0, 2000);
  }

  void ExpectWindowSums(const WindowSpec& window, const std::vector<double>& expected) const {
    const Literal input = Literal::Vector<float>({1, 2, 4, 8, 16});
    const Combiner in_order = [](Builder&, Op sum, Op x) { return sum - -x; };
    for (const Combiner& reducer : {Combiner::Add(), in_order}) {
      Builder b;
      ExpectResult(b, b.ReduceWindow(b.Parameter(input.shape()), 0, reducer, window), input, expected);
    }
  }
};
SHAPEJIT_TEST_ON(LimitsTest, GetCompiledTargets());

// These pass sparse host memory of many gigabytes, which only a CPU can read.
class SparseMemoryTest : public LimitsTest {};
SHAPEJIT_TEST_ON(SparseMemoryTest, (std::vector{Target::kAvx2, Target::kAvx512}));

TEST_P(SparseMemoryTest, StridesPast32Bits) {
  const Literal input = Literal::Random(Shape(Type::kU8, {20, 37}), 1);
  const auto memory = MapSparseBytes(20 * kPast32Bits);
  Builder b;
  const Op x = b.Parameter(input.shape());
  const Op start = b.Convert(b.Reduce(x, 0, Combiner::Max(), {0, 1}), Type::kS32);
  const Module module = b.Build(
      b.Tuple({b.Transpose(x, {1, 0}), b.Reduce(x, 0, Combiner::Add(), {0}), b.Reduce(x, 0, Combiner::Add(), {1}),
               b.ReduceWindow(x, 0, Combiner::Max(), {.size = {3, 3}, .padding = Padding::kSame}),
               b.ReduceWindow(x, 0, Combiner::Add(), {.size = {20, 1}, .padding = ExplicitPadding{{19, 0}, {0, 0}}}),
               b.DynamicSlice(x, {start, start}, {2, 30}),
               b.Gather(x, b.Iota(Shape(Type::kS32, {20}), 0),
                        {.offset_dims = {0},
                         .collapsed_slice_dims = {0},
                         .start_index_map = {0},
                         .index_vector_dim = 1,
                         .slice_sizes = {1, 37}})}));
  const std::vector<Literal> expected = Compile(module, {.target = Target::kReference}).Run({input});
  for (const std::int64_t stride : {kPast32Bits, -kPast32Bits, kPast32Bits / 2, kPast32Bits / 16}) {
    std::uint8_t* origin = memory.get() + (stride < 0 ? -19 * stride : 0);
    for (int row = 0; row < 20; ++row)
      std::copy_n(&input.Elements<std::uint8_t>()[row * 37], 37, origin + (row * stride));
    std::vector<Literal> results;
    std::vector<void*> outputs;
    for (const Shape& shape : module.ResultShapes()) outputs.push_back(results.emplace_back(shape).data());
    Compile(module, {.target = target(), .parameter_strides = {{stride, 1}}})
        .Run(std::array<const void*, 1>{origin}, outputs);
    EXPECT_TRUE(results == expected) << "with a stride of " << stride;
  }
}

TEST_P(SparseMemoryTest, AnAxisPast32Bits) {
  const auto memory = MapSparseBytes(kPast32Bits);
  memory[kPast32Bits - 1] = 5;
  memory[kPast32Bits - 3] = 7;
  Builder b;
  const Op x = b.Parameter(Shape(Type::kU8, {kPast32Bits}));
  const Op indices = b.Iota(Shape(Type::kS64, {kPast32Bits}), 0);
  const Op tail = b.Slice(b.Convert(x, Type::kS64) + indices, {kPast32Bits - 3}, {kPast32Bits});
  const Op sparse = b.ReduceWindow(b.Reverse(x, {0}), 0, Combiner::Add(), {.size = {3}, .strides = {kPast32Bits / 3}});
  const Op combined = b.Concatenate({tail - static_cast<double>(kPast32Bits), b.Convert(sparse, Type::kS64)}, 0);
  Literal result(combined.shape());
  Compile(b.Build(combined), options())
      .Run(std::array<const void*, 1>{memory.get()}, std::array<void*, 1>{result.data()});
  EXPECT_EQ(result.ToDoubles(), (std::vector<double>{4, -2, 4, 12, 0, 0}));
}

TEST_P(LimitsTest, AReductionPast32Bits) {
  if (IsSlow(target())) GTEST_SKIP() << "2^32 elements take too long on the simulated GPU";
  Builder b;
  const Literal three = Literal::Scalar<std::uint8_t>(3);
  const Op x = b.Broadcast(b.Parameter(three.shape()), {kPast32Bits});
  ExpectResult(b, b.Reduce(x, 0, Combiner::Add(), {0}), three, {3 * kPast32Bits % 256});
}

TEST_P(LimitsTest, HugeWindows) {
  ExpectWindowSums({.size = {kHuge}, .padding = ExplicitPadding{{kHuge - 1, 0}}}, {1, 3, 7, 15, 31});
  ExpectWindowSums({.size = {kHuge}, .padding = ExplicitPadding{{0, kHuge - 1}}}, {31, 30, 28, 24, 16});
  ExpectWindowSums({.size = {kHuge}, .padding = Padding::kSame}, {31, 31, 31, 31, 31});
  ExpectWindowSums({.size = {kHuge}, .padding = ExplicitPadding{{kHuge - 1, kHuge - 1}}, .window_dilations = {3}}, {});
  ExpectWindowSums({.size = {kHuge}, .padding = ExplicitPadding{{kHuge - 3, 1}}}, {7, 15, 31, 31});
  ExpectWindowSums({.size = {kHuge}}, {});
}

TEST_P(LimitsTest, HugeStridesAndDilations) {
  ExpectWindowSums({.size = {2}, .strides = {kHuge}}, {3});
  ExpectWindowSums({.size = {2}, .strides = {kHuge}, .padding = ExplicitPadding{{kHuge, kHuge}}}, {0, 3, 0});
  ExpectWindowSums({.size = {2}, .padding = ExplicitPadding{{kHuge, -3}}, .window_dilations = {kHuge}}, {1, 2});
  ExpectWindowSums({.size = {1}, .strides = {kHuge / 2}, .base_dilations = {kHuge / 4}}, {1, 4, 16});
  ExpectWindowSums({.size = {2}, .strides = {kHuge / 4}, .base_dilations = {kHuge / 4}}, {1, 2, 4, 8});
  ExpectWindowSums({.size = {2}, .strides = {(kHuge / 4) - 1}, .base_dilations = {kHuge / 4}}, {1, 2, 0, 0, 0});
  ExpectWindowSums({.size = {3}, .padding = ExplicitPadding{{-kHuge + 2, 1}}, .base_dilations = {kHuge / 4}}, {16, 16});
}

TEST_P(LimitsTest, HugePadding) {
  const Literal input = Literal::Vector<float>({1, 2, 4});
  Builder b;
  const Op x = b.Parameter(input.shape());
  const Op padded = b.Pad(x, 9, {{kHuge, kHuge}});
  ExpectResult(b, b.Slice(padded, {kHuge - 1}, {kHuge + 4}), input, {9, 1, 2, 4, 9});
  ExpectResult(b, b.Slice(padded, {1}, padded.shape().dims(), {kHuge}), input, {9, 2, 9});
  ExpectResult(b, b.Pad(x, 9, {{-kHuge, kHuge}}), input, {9, 9, 9});
  ExpectResult(b, b.Pad(x, 9, {{-kHuge, -kHuge}}, {kHuge}), input, {9, 2, 9});
}

TEST_P(LimitsTest, HugeStridesOfUnitAxesDoNotOverflow) {
  const Literal input = Literal::Random(Shape(Type::kS32, {3, 70'000}), 1);
  Builder b;
  Op x = b.Parameter(input.shape());
  const Op pooled = b.ReduceWindow(x, 0, Combiner::Add(), {.size = {2, 1}, .strides = {kHuge, 1}});
  for (int i = 0; i < 3; ++i) x = b.Slice(x, {0, 0}, x.shape().dims(), {kHuge, 1});
  EXPECT_TRUE(MatchesReference(b.Build(b.Tuple({x, pooled})), options(), {input}));
}

TEST_P(LimitsTest, AHugeSelectAndScatterWindow) {
  const Literal input = Literal::Vector<float>({1, 4, 2});
  Builder b;
  const Op x = b.Parameter(input.shape());
  const WindowSpec window{.size = {kHuge}, .padding = Padding::kSame};
  ExpectResult(b, b.SelectAndScatter(x, x, 0, Combiner::Ge(), Combiner::Add(), window), input, {0, 7, 0});
  const Op one = b.Slice(x, {2}, {3});
  ExpectResult(b, b.SelectAndScatter(x, one, 0, Combiner::Ge(), Combiner::Add(), {.size = {2}, .strides = {kHuge}}),
               input, {0, 2, 0});
  const Op none = b.Slice(x, {0}, {0});
  ExpectResult(b, b.SelectAndScatter(x, none, 1, Combiner::Ge(), Combiner::Add(), {.size = {4}, .strides = {kHuge}}),
               input, {1, 1, 1});
}

TEST_P(LimitsTest, RejectsOverflowingOffsetsAndUnboundedWork) {
  Builder b;
  const Op x = b.Parameter(Shape(Type::kF32, {3, 70'000}));
  const auto expect_rejected = [&](Op root, const char* cause) {
    EXPECT_THAT([&] { Compile(b.Build(root), options()); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)));
  };
  WindowSpec window{.size = {2, 1}, .strides = {kHuge, 1}, .padding = ExplicitPadding{{kHuge, kHuge}, {0, 0}}};
  const Op pooled = b.ReduceWindow(x, 0, Combiner::Add(), window);
  expect_rejected(pooled, "exceeds 2^55 in magnitude");
  expect_rejected(b.SelectAndScatter(x, pooled, 0, Combiner::Ge(), Combiner::Add(), window), "almost all padding");
  window.size[0] = kHuge;
  expect_rejected(b.ReduceWindow(x, 0, Combiner::Add(), window), "almost all padding");
}

// These have 100,000 instructions each.
class LongModuleTest : public ::testing::Test {
 protected:
  void SetUp() override { SHAPEJIT_SKIP_UNLESS_AVAILABLE(Target::kAvx2); }
  std::vector<Literal> Run(Op root, Target target = Target::kCpu) const {
    return Compile(b_.Build(root), {.target = target, .cache = false}).Run({Literal::Vector<int>({0, 5, 2})});
  }
  void ExpectMatchesReference(Op root) const { EXPECT_TRUE(Run(root) == Run(root, Target::kReference)); }
  Op AddOffset(int i) { return x_ + i; }  // Three instructions.

  static constexpr int kInstructions = 100'000;
  Builder b_;
  Op x_ = b_.Parameter(Shape(Type::kS32, {3}));
};

TEST_F(LongModuleTest, AChain) {
  Op y = x_;
  for (int i = 0; i < kInstructions / 2; ++i) y = b_.Not(y) + x_;
  ExpectMatchesReference(y);
}

TEST_F(LongModuleTest, AChainOfDataMovement) {
  Op y = x_;
  for (int i = 0; i < kInstructions / 3; ++i) y = b_.Reshape(b_.Reverse(b_.Reshape(y, {1, 3}), {1}), {3});
  ExpectMatchesReference(y);
}

TEST_F(LongModuleTest, AChainThatUsesEachValueTwice) {
  Op y = x_;
  for (int i = 0; i < kInstructions / 3; ++i) y = b_.Xor(y, b_.Reverse(y, {0})) + x_;
  ExpectMatchesReference(y);
}

TEST_F(LongModuleTest, AChainOfReduces) {
  Op y = x_;
  for (int i = 0; i < kInstructions / 7; ++i) y = x_ - b_.Reduce(y, 1, Combiner::Add(), {0});
  ExpectMatchesReference(y);
}

TEST_F(LongModuleTest, ManyReducesThatAreAllLive) {
  std::vector<Op> sums;
  for (int i = 0; i < kInstructions / 10; ++i) sums.push_back(b_.Reduce(AddOffset(i), 0, Combiner::Add(), {0}));
  Op y = x_;
  for (const Op sum : sums) y = y - sum;
  for (const Op sum : sums) y = b_.Xor(y, sum);
  ExpectMatchesReference(y);
}

TEST_F(LongModuleTest, AWideTuple) {
  std::vector<Op> elements;
  for (int i = 0; i < kInstructions / 5; ++i) elements.push_back(AddOffset(i));
  const Op tuple = b_.Tuple(elements);
  Op y = x_;
  for (int i = 0; i < std::ssize(elements); ++i) y = y - b_.GetTupleElement(tuple, i);
  const double count = static_cast<double>(elements.size());
  EXPECT_EQ(Run(y)[0].Get({0}), -count * (count - 1) / 2);
}

TEST_F(LongModuleTest, ManyResults) {
  std::vector<Op> results;
  for (int i = 0; i < kInstructions / 3; ++i) results.push_back(AddOffset(i / 2));
  const std::vector<Literal> actual = Run(b_.Tuple(results));
  for (int i = 0; i < std::ssize(actual); ++i) ASSERT_EQ(actual[i].Get({2}), 2 + (i / 2));
}

TEST_F(LongModuleTest, AWideConcatenate) {
  std::vector<Op> parts;
  for (int i = 0; i < kInstructions / 3; ++i) parts.push_back(AddOffset(i));
  ExpectMatchesReference(b_.Concatenate(parts, 0));
}

}  // namespace
}  // namespace shapejit::test
