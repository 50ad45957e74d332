// Ops that have a unique correct result, at every pair of edge values.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "reference/interpreter.h"
#include "reference/scalar.h"
#include "shapejit/builder.h"
#include "tests/support/harness.h"
#include "tests/support/random_generator.h"
#include "tests/support/values.h"

namespace shapejit::test {
namespace {

using B = Builder;
using Binary = Op (B::*)(Operand, Operand, const Dims&);

Literal MakeLiteralFromBits(Type type, const std::vector<std::uint64_t>& bits) {
  Literal literal(Shape(type, {std::ssize(bits)}));
  for (std::int64_t i = 0; i < std::ssize(bits); ++i) reference::WriteBits(literal, i, bits[i]);
  return literal;
}

Literal MakeEdgeValues(Type type) { return MakeLiteralFromBits(type, GetEdgeBits(type)); }

// The reference drops a NaN's payload when it computes, which a total-order comparison would detect.
Literal CanonicalizeNans(Literal literal) {
  for (std::int64_t i = 0; i < literal.shape().ElementCount(); ++i)
    reference::Write(literal, i, reference::Read(literal, i));
  return literal;
}

// Returns the edge values, then every value of a type of up to 16 bits, or random values of a wider type.
Literal MakeEdgeAndSampleValues(Type type) {
  std::vector<std::uint64_t> bits = GetEdgeBits(type);
  RandomGenerator random(1);
  const int count = type == Type::kPred ? 0 : SizeOf(type) == 1 ? 256 : SizeOf(type) == 2 ? 65536 : 3000;
  for (int i = 0; i < count; ++i) {
    bits.push_back(SizeOf(type) <= 2 ? i : random.DrawBits() >> (IsFloat(type) ? 0 : random.DrawBelow(64)));
  }
  return MakeLiteralFromBits(type, bits);
}

// Compares bit patterns, so the sign of a zero matters. All NaNs are equal.
::testing::AssertionResult HasSameBits(const Literal& actual, const Literal& expected) {
  for (std::int64_t i = 0, count = expected.shape().ElementCount(); i < count; ++i) {
    const std::uint64_t a = reference::ReadBits(actual, i);
    const std::uint64_t b = reference::ReadBits(expected, i);
    if (a == b || (std::isnan(reference::Read(actual, i).real) && std::isnan(reference::Read(expected, i).real)))
      continue;
    return ::testing::AssertionFailure() << fmt::format("{} at {} is {:#x}, not {:#x}", expected.shape().ToString(), i,
                                                        a, b);
  }
  return ::testing::AssertionSuccess();
}

std::vector<Binary> ListExactBinaryOps(Type type) {
  std::vector<Binary> ops{&B::Add, &B::Mul, &B::Eq, &B::Ne, &B::Lt, &B::Le, &B::Gt, &B::Ge};
  if (type != Type::kPred) ops.insert(ops.end(), {&B::Sub, &B::Div, &B::Rem});
  if (IsFloat(type)) {
    ops.insert(ops.end(), {&B::EqTotalOrder, &B::LtTotalOrder, &B::GeTotalOrder, &B::EqWeakOrder, &B::LtWeakOrder,
                           &B::GeWeakOrder});
    return ops;
  }
  ops.insert(ops.end(), {&B::And, &B::Or, &B::Xor, &B::Max, &B::Min});
  if (type != Type::kPred)
    ops.insert(ops.end(), {&B::MulHi, &B::Pow, &B::ShiftLeft, &B::ShiftRightArithmetic, &B::ShiftRightLogical});
  return ops;
}

class ElementwiseTest : public TargetTest {
 protected:
  // The simulated GPU omits u8, s16 and u32, whose widths and signedness the other integers cover.
  std::vector<Type> GetTestedTypes() const {
    using enum Type;
    if (IsSlow(target())) return {kPred, kS8, kU16, kS32, kS64, kU64, kF16, kBF16, kF32, kF64};
    return {kAllTypes.begin(), kAllTypes.end()};
  }

  // The simulated GPU has the time for the full inputs of only the three types that differ most.
  bool UsesFullInputs(Type type) const {
    return !IsSlow(target()) || type == Type::kS8 || type == Type::kU64 || type == Type::kBF16;
  }
  Literal MakeUnaryInput(Type type) const {
    return UsesFullInputs(type) ? MakeEdgeAndSampleValues(type) : MakeEdgeValues(type);
  }
  // Without full inputs, it has every `stride`th edge value. The tests use all pairs or triples of these.
  Literal MakeOperandValues(Type type, int stride) const {
    auto bits = GetEdgeBits(type) | std::views::stride(UsesFullInputs(type) || !IsFloat(type) ? 1 : stride);
    return CanonicalizeNans(MakeLiteralFromBits(type, {std::from_range, bits}));
  }

  void ExpectExact(const Builder& b, Op root, const std::vector<Literal>& inputs) const {
    const Module module = b.Build(root);
    const std::vector<Literal> actual = RunGuarded(module, {.target = target(), .cache = false}, inputs);
    const std::vector<Literal> expected = reference::Evaluate(module.ir(), inputs);
    for (std::size_t r = 0; r < expected.size(); ++r) {
      ASSERT_TRUE(HasSameBits(actual[r], expected[r])) << "in result " << r << " of\n"
                                                       << module.ToString().substr(0, 4000);
    }
  }
};
SHAPEJIT_TEST_ON(ElementwiseTest, GetCompiledTargets());

TEST_P(ElementwiseTest, EveryConversion) {
  for (const Type from : GetTestedTypes()) {
    const Literal input = MakeUnaryInput(from);
    Builder b;
    const Op x = b.Parameter(input.shape());
    std::vector<Op> results;
    for (const Type to : kAllTypes) results.push_back(b.Convert(x, to));
    ExpectExact(b, b.Tuple(results), {input});
  }
}

TEST_P(ElementwiseTest, EveryConversionOfAConstant) {
  if (IsSlow(target())) GTEST_SKIP() << "too many kernels for the simulated GPU";
  for (const Type from : GetTestedTypes()) {
    for (const Type to : kAllTypes) {
      Builder b;
      std::vector<Op> parts;
      for (const std::uint64_t bits : GetEdgeBits(from))
        parts.push_back(b.Convert(b.Constant(MakeLiteralFromBits(from, {bits})), to));
      ExpectExact(b, b.Concatenate(parts, 0), {});
    }
  }
}

TEST_P(ElementwiseTest, UnaryOps) {
  for (const Type type : GetTestedTypes()) {
    if (type == Type::kPred) continue;
    const Literal input = MakeUnaryInput(type);
    Builder b;
    const Op x = b.Parameter(input.shape());
    std::vector<Op> results{b.Neg(x)};
    if (!IsUnsigned(type)) results.insert(results.end(), {b.Abs(x), b.Sign(x)});
    if (IsFloat(type)) {
      results.insert(results.end(),
                     {b.Ceil(x), b.Floor(x), b.RoundAway(x), b.RoundEven(x), b.IsFinite(x), b.Sqrt(x),
                      b.ReducePrecision(x, 5, 10), b.ReducePrecision(x, 8, 7), b.ReducePrecision(x, 4, 3),
                      b.ReducePrecision(x, 1, 0), b.ReducePrecision(x, 11, 30)});
    } else {
      results.insert(results.end(), {b.Not(x), b.Clz(x), b.Popcnt(x)});
    }
    ExpectExact(b, b.Tuple(results), {input});
  }
}

TEST_P(ElementwiseTest, BinaryOps) {
  for (const Type type : GetTestedTypes()) {
    const Literal input = SizeOf(type) == 1 ? MakeEdgeAndSampleValues(type) : MakeOperandValues(type, 2);
    const Dims square(2, input.shape().dims()[0]);
    Builder b;
    const Op values = b.Parameter(input.shape());
    const Op x = b.Broadcast(values, square, {0});
    const Op y = b.Broadcast(values, square, {1});
    std::vector<Op> results;
    for (const Binary op : ListExactBinaryOps(type)) results.push_back((b.*op)(x, y, {}));
    // Adding zero hides which zero was chosen.
    if (IsFloat(type)) results.insert(results.end(), {b.Max(x, y) + 0, b.Min(x, y) + 0, b.Clamp(y, x, 1) + 0});
    ExpectExact(b, b.Tuple(results), {input});
  }
}

TEST_P(ElementwiseTest, FmaOfEdgeValues) {
  for (const Type type : GetTestedTypes()) {
    if (!IsFloat(type)) continue;
    const Literal input = MakeOperandValues(type, 7);
    const Dims cube(3, input.shape().dims()[0]);
    Builder b;
    const Op values = b.Parameter(input.shape());
    const auto broadcast_along = [&](std::int64_t dimension) { return b.Broadcast(values, cube, {dimension}); };
    ExpectExact(b, b.Fma(broadcast_along(0), broadcast_along(1), broadcast_along(2)), {input});
  }
}

// A pred is true for any nonzero byte, and its bits are 0 or 1.
TEST_P(ElementwiseTest, BitcastsToAndFromPred) {
  RandomGenerator random(3);
  for (const Type type : GetTestedTypes()) {
    if (type == Type::kPred) continue;
    Literal input(Shape(type, {37}));
    Literal expected(input.shape());
    for (std::int64_t i = 0; i < input.shape().ByteSize(); ++i) {
      input.data()[i] = static_cast<std::byte>(random.Pick({0, 0, 1, 2, 128, 255}));
      expected.data()[i] = static_cast<std::byte>(input.data()[i] != std::byte{0});
    }
    Builder to_pred;
    const Module to_module = to_pred.Build(to_pred.BitcastConvert(to_pred.Parameter(input.shape()), Type::kPred));
    Literal flags(to_module.ResultShapes()[0]);
    std::copy_n(input.data(), input.shape().ByteSize(), flags.data());
    Builder from_pred;
    const Module from_module = from_pred.Build(from_pred.BitcastConvert(from_pred.Parameter(flags.shape()), type));
    for (const auto& [module, operand] : {std::pair(to_module, input), std::pair(from_module, flags)}) {
      for (const Literal& actual :
           {RunGuarded(module, options(), {operand})[0], reference::Evaluate(module.ir(), {operand})[0]}) {
        EXPECT_TRUE(std::equal(actual.data(), actual.data() + actual.shape().ByteSize(), expected.data()))
            << module.ToString();
      }
    }
  }
}

// Ops with a constant operand have their own simplifications.
TEST_P(ElementwiseTest, BinaryOpsWithAConstant) {
  if (IsSlow(target())) GTEST_SKIP() << "too many kernels for the simulated GPU";
  RandomGenerator random(2);
  for (const Type type : GetTestedTypes()) {
    const Literal input = CanonicalizeNans(MakeEdgeValues(type));
    std::vector<Literal> constants;
    for (const double value : {0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 16.0, 0x1p-14, HUGE_VAL, -HUGE_VAL}) {
      constants.push_back(Literal::Filled(input.shape(), value));
    }
    for (int i = 0; i < 4; ++i) {
      constants.push_back(
          MakeLiteralFromBits(type, std::vector(GetEdgeBits(type).size(), random.Pick(GetEdgeBits(type)))));
    }
    for (const Literal& constant : constants) {
      Builder b;
      const Op x = b.Parameter(input.shape());
      const Op c = b.Constant(CanonicalizeNans(constant));
      std::vector<Op> results;
      for (const Binary op : ListExactBinaryOps(type))
        results.insert(results.end(), {(b.*op)(x, c, {}), (b.*op)(c, x, {})});
      ExpectExact(b, b.Tuple(results), {input});
    }
  }
}

TEST_P(ElementwiseTest, DataMovementKeepsTheBitsOfEveryNan) {
  for (const Type type : GetTestedTypes()) {
    const Literal input = MakeEdgeValues(type);
    Builder b;
    const Op x = b.Parameter(input.shape());
    const Op last = b.Reshape(b.Slice(b.Reverse(x, {0}), {0}, {1}), {});
    const Op rows =
        b.Broadcast(b.Concatenate({x, b.Pad(x, last, {{2, 1}}, {1})}, 0), {5, 3 * input.shape().dims()[0] + 2}, {1});
    EXPECT_TRUE(MatchesReference(b.Build(b.Transpose(rows, {1, 0})), options(), {input}));
  }
}

TEST_P(ElementwiseTest, SumsOfNegativeZerosKeepTheSign) {
  const Literal zeros = Literal::Filled(Shape(Type::kF32, {19, 70}), -0.0);
  for (const double init : {0.0, -0.0}) {
    Builder b;
    const Op x = b.Parameter(zeros.shape());
    const auto window = [&](WindowSpec spec) { return b.ReduceWindow(x, init, Combiner::Add(), spec); };
    ExpectExact(b,
                b.Tuple({b.Reduce(x, init, Combiner::Add(), {0}), b.Reduce(x, init, Combiner::Add(), {1}),
                         window({.size = {3, 3}, .padding = Padding::kSame}), window({.size = {1, 60}}),
                         window({.size = {1, 70}, .padding = ExplicitPadding{{0, 0}, {69, 0}}})}),
                {zeros});
  }
}

}  // namespace
}  // namespace shapejit::test
