#include <algorithm>

#include "reference/scalar.h"
#include "tests/support/program_writer.h"
#include "tests/support/values.h"

namespace shapejit::test {
namespace {

using B = Builder;

// Rounds `y`, an elementary function of small integers, to integers. The offset keeps each value far from a tie, so
// that rounding errors do not change the result.
void AddQuantizedValue(ProgramWriter& writer, Op y) {
  B& b = writer.builder();
  writer.AddValue({b.Floor(b.Clamp(-20, y, 20) + 0.3717), 21});
}

// Returns `x` as the argument of such a function. It widens a half, whose result may or may not be rounded, and adds 0
// to remove negative zeros.
Op MakeSmallArgument(ProgramWriter& writer, const Value& x, double bound) {
  return writer.LimitMagnitude(reference::IsHalf(x.type()) ? writer.ConvertValue(x, Type::kF32) : x, bound).op + 0;
}

void AddFunction(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const auto function =
      random.Pick({&B::Acos, &B::Acosh, &B::Asin, &B::Asinh, &B::Atanh, &B::Cbrt,  &B::Cos,      &B::Cosh,
                   &B::Erf,  &B::Exp,   &B::Exp,  &B::Expm1, &B::Log,   &B::Log1p, &B::Logistic, &B::Rsqrt,
                   &B::Sin,  &B::Sinh,  &B::Sqrt, &B::Tan,   &B::Tanh,  &B::Exp2,  &B::Log2});
  if (random.OneIn(4)) return writer.AddApproximateResult((b.*function)(x.has_known_bits ? x.op : x.op + 0));
  AddQuantizedValue(writer, (b.*function)(MakeSmallArgument(writer, x, 50)));
}

void AddUnary(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  if (x.type() == Type::kPred) return writer.AddValue({b.Not(x.op)});
  if (!IsFloat(x.type())) {
    const auto op = IsSigned(x.type()) && random.OneIn(3) ? random.Pick({&B::Abs, &B::Sign})
                                                          : random.Pick({&B::Clz, &B::Neg, &B::Not, &B::Popcnt});
    return writer.AddValue({(b.*op)(x.op)});
  }
  if (random.OneIn(10)) return writer.AddValue({b.IsFinite(x.op)});
  if (random.OneIn(10)) {
    const auto exponent_bits = static_cast<int>(random.DrawBetween(2, 12));
    return writer.AddValue(
        {b.ReducePrecision(x.op, exponent_bits, static_cast<int>(random.DrawBetween(1, 25))), 2 * x.bound});
  }
  if (random.OneIn(2)) return AddFunction(writer, x);
  const auto op = random.Pick({&B::Abs, &B::Ceil, &B::Floor, &B::Neg, &B::RoundAway, &B::RoundEven, &B::Sign});
  writer.AddValue({(b.*op)(x.op), std::fmax(x.bound, 1)});
}

void AddBitcast(ProgramWriter& writer, const Value& x) {
  const Type type = writer.random().Pick(kAllTypes);
  if (IsFloat(x.type()) && !x.has_known_bits) return;
  const int size_ratio = SizeOf(type) / SizeOf(x.type());
  if (size_ratio > 1 && (x.rank() == 0 || x.dims().back() != size_ratio)) return;
  writer.AddValue({writer.builder().BitcastConvert(x.op, type), INFINITY, true});
}

Op AddRandomComparison(ProgramWriter& writer, const Value& x, const Value& y) {
  RandomGenerator& random = writer.random();
  if (IsFloat(x.type()) && random.OneIn(4)) {
    const auto weak = random.Pick(
        {&B::EqWeakOrder, &B::NeWeakOrder, &B::LtWeakOrder, &B::LeWeakOrder, &B::GtWeakOrder, &B::GeWeakOrder});
    return (writer.builder().*weak)(x.op, y.op, {});
  }
  const auto compare = IsFloat(x.type()) && x.has_known_bits && y.has_known_bits && random.OneIn(2)
                           ? random.Pick({&B::EqTotalOrder, &B::NeTotalOrder, &B::LtTotalOrder, &B::LeTotalOrder,
                                          &B::GtTotalOrder, &B::GeTotalOrder})
                           : random.Pick({&B::Eq, &B::Ne, &B::Lt, &B::Le, &B::Gt, &B::Ge});
  return (writer.builder().*compare)(x.op, y.op, {});
}

void AddFloatArithmetic(ProgramWriter& writer, Value x, Value y) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const double limit = GetExactIntegerLimit(x.type());
  if (random.OneIn(12)) {
    const auto function = random.Pick({&B::Atan2, &B::Pow});
    const Op first = MakeSmallArgument(writer, x, 7);
    return AddQuantizedValue(writer, (b.*function)(first, MakeSmallArgument(writer, y, 7), {}));
  }
  if (random.OneIn(12)) {
    const Op result = b.Fma(x.op, y.op, writer.PickOperand(x.type(), x.dims()).op);
    return reference::IsHalf(x.type()) ? writer.AddUnroundedResult(result) : writer.AddValue({result});
  }
  if (random.OneIn(12)) return writer.AddValue({b.Rem(x.op, y.op), y.bound < INFINITY ? x.bound : INFINITY});
  if (random.OneIn(4)) {
    // On any floats these round once. But a half may stay in f32, and a product may fuse with a sum.
    const auto op = random.Pick({&B::Add, &B::Sub, &B::Mul, &B::Div});
    const Op result = (b.*op)(x.op, op == &B::Div && !y.has_known_bits ? b.Abs(y.op) : y.op, {});
    return reference::IsHalf(x.type()) || op == &B::Mul ? writer.AddUnroundedResult(result) : writer.AddValue({result});
  }
  const auto op = random.Pick({&B::Add, &B::Sub, &B::Mul});
  x = writer.LimitMagnitude(x, op == &B::Mul ? std::sqrt(limit) : limit / 2);
  y = writer.LimitMagnitude(y, op == &B::Mul ? std::sqrt(limit) : limit / 2);
  writer.AddValue({(b.*op)(x.op, y.op, {}), op == &B::Mul ? x.bound * y.bound : x.bound + y.bound});
}

}  // namespace

void AddBinary(ProgramWriter& writer, Value x, Value y) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  if (random.OneIn(2)) std::swap(x, y);
  if (random.OneIn(10)) return writer.AddValue({AddRandomComparison(writer, x, y)});
  if (random.OneIn(6))
    return writer.AddValue({(b.*random.Pick({&B::Max, &B::Min}))(x.op, y.op, {}), std::max(x.bound, y.bound)});
  if (IsFloat(x.type())) return AddFloatArithmetic(writer, x, y);
  auto op = random.Pick({&B::Add, &B::And, &B::Mul, &B::Or, &B::Xor});
  if (x.type() != Type::kPred && random.OneIn(2)) {
    op = random.Pick({&B::Sub, &B::Sub, &B::Div, &B::MulHi, &B::Pow, &B::Rem, &B::ShiftLeft, &B::ShiftRightArithmetic,
                      &B::ShiftRightLogical});
  }
  writer.AddValue({(b.*op)(x.op, y.op, {})});
}

void AddElementwise(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  switch (random.DrawBelow(12)) {
    case 0:
    case 1:
      return writer.AddValue(writer.ConvertValue(x, writer.PickType()));
    case 2:
      return AddBitcast(writer, x);
    case 3: {
      const Value other = writer.PickOperand(x.type(), x.dims());
      const Op condition = random.OneIn(2) ? AddRandomComparison(writer, x, other)
                                           : writer.PickOperand(Type::kPred, random.OneIn(5) ? Dims() : x.dims()).op;
      return writer.AddValue({b.Select(condition, x.op, other.op), std::max(x.bound, other.bound)});
    }
    case 4: {
      const Value low = writer.PickOperand(x.type(), random.OneIn(2) ? Dims() : x.dims());
      const Value high = writer.PickOperand(x.type(), random.OneIn(2) ? Dims() : x.dims());
      return writer.AddValue({b.Clamp(low.op, x.op, high.op), std::max({low.bound, x.bound, high.bound})});
    }
    case 5:
    case 6:
    case 7:
      return AddUnary(writer, x);
    default:
      return AddBinary(writer, x, writer.PickOperand(x.type(), x.dims()));
  }
}

}  // namespace shapejit::test
