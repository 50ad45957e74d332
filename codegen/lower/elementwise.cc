#include "codegen/lower/elementwise.h"

#include <cmath>
#include <cstring>

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {
namespace {

Expr AsUnsigned(Expr x) { return x.As(GetUnsignedType(SizeOf(x.type()))); }
Expr AsSigned(Expr x) { return x.As(GetSignedType(SizeOf(x.type()))); }

// Rounding to odd keeps the fact that bits were lost, so that a second rounding to fewer bits gives what one would.
// `nearest` is the value rounded to nearest, and `is_rounded_up` says that this raised its magnitude.
Expr RoundToOdd(Expr nearest, Expr is_inexact, Expr is_rounded_up) {
  const Expr bits = AsUnsigned(nearest);
  return Select(is_inexact, Select(is_rounded_up, bits - 1, bits) | 1, bits).As(nearest.type());
}

Expr RoundToOddF32(Expr x) {
  const Expr nearest = x.To(Type::kF32);
  const Expr widened = nearest.To(Type::kF64);
  return RoundToOdd(nearest, (widened < x) | (widened > x), Abs(widened) > Abs(x));
}

// a * b + c as an f32 that rounds to f16 or bf16 as the exact value does. An f32 fma could round it to a tie. In f64
// the product is exact, and Knuth's two-sum gives the error of the sum.
Expr BuildHalfFma(Expr a, Expr b, Expr c) {
  const Expr product = a.To(Type::kF64) * b.To(Type::kF64);
  const Expr addend = c.To(Type::kF64);
  const Expr sum = product + addend;
  const Expr addend_part = sum - product;
  const Expr error = (product - (sum - addend_part)) + (addend - addend_part);
  return RoundToOddF32(RoundToOdd(sum, (error < 0) | (error > 0), (error < 0) ^ (sum < 0)));
}

Expr BuildMulHi(Expr a, Expr b) {
  const Type type = a.type();
  if (SizeOf(type) < 8) {
    const Type wide = (IsSigned(type) ? GetSignedType : GetUnsignedType)(2 * SizeOf(type));
    return (AsUnsigned(a.To(wide) * b.To(wide)) >> GetBitWidth(type)).To(type);
  }
  // Long multiplication in base 2^32. No partial sum exceeds 64 bits.
  const Expr x = AsUnsigned(a);
  const Expr y = AsUnsigned(b);
  const Expr low = x.Bits(0xffffffff);
  const Expr first_cross = ((x >> 32) * (y & low)) + (((x & low) * (y & low)) >> 32);
  const Expr second_cross = ((x & low) * (y >> 32)) + (first_cross & low);
  const Expr high = (((x >> 32) * (y >> 32)) + (first_cross >> 32) + (second_cross >> 32)).As(type);
  // Read as unsigned, a negative factor is 2^64 too large, which adds the other factor to the high half.
  return IsSigned(type) ? high - Select(a < 0, b, b.Number(0)) - Select(b < 0, a, a.Number(0)) : high;
}

Expr BuildSign(Expr x) {
  if (IsFloat(x.type())) return Select((x < 0) | (x > 0), CopySign(x.Number(1), x), x);
  const Expr at_most_one = Min(x, x.Number(1));
  return IsSigned(x.type()) ? Max(at_most_one, x.Number(-1)) : at_most_one;
}

Expr BuildRoundAway(Expr x) {
  const Expr integer_part = Abs(x).Op(Opcode::kFloor);
  return CopySign(Select(Abs(x) - integer_part >= 0.5, integer_part + 1, integer_part), x);
}

// exp(-|x|) cannot overflow, so the tiny results of large negative x are preserved.
Expr BuildLogistic(Expr x) {
  const Expr decay = (-Abs(x)).Op(Opcode::kExp);
  return Select(x < 0, decay, x.Number(1)) / (decay + 1);
}

Expr BuildReducePrecision(Expr x, int exponent_bits, int mantissa_bits) {
  const Type type = x.type();
  const int type_mantissa_bits = type == Type::kF64 ? 52 : type == Type::kF32 ? 23 : type == Type::kF16 ? 10 : 7;
  const int type_exponent_bits = GetBitWidth(type) - 1 - type_mantissa_bits;
  Expr bits = AsUnsigned(x);
  if (const int dropped = type_mantissa_bits - mantissa_bits; dropped > 0) {
    const std::uint64_t last = std::uint64_t{1} << dropped;
    bits = (bits + ((bits >> dropped) & 1) + bits.Bits((last / 2) - 1)) & bits.Bits(~(last - 1));
  }
  if (exponent_bits < type_exponent_bits) {
    const std::uint64_t type_bias = (std::uint64_t{1} << (type_exponent_bits - 1)) - 1;
    const std::uint64_t bias = (std::uint64_t{1} << (exponent_bits - 1)) - 1;
    const Expr infinity = bits.Bits(GetHighestBits(type));
    const Expr exponent = bits & infinity;
    const Expr zero = bits & bits.Bits(GetSignBit(type));
    bits = Select(exponent > bits.Bits((type_bias + bias) << type_mantissa_bits), zero | infinity,
                  Select(exponent <= bits.Bits((type_bias - bias) << type_mantissa_bits), zero, bits));
  }
  return Select(IsNan(x.To(GetComputeType(type))), x, bits.As(type));
}

// Integers in the order -NaN < -inf < ... < -0 < +0 < ... < +NaN.
Expr BuildTotalOrderKey(Expr x) {
  const Expr bits = AsSigned(x);
  return Select(bits < 0, bits ^ bits.Bits(GetHighestBits(bits.type())), bits);
}

// Integers in the order -inf < ... < -0 = +0 < ... < +inf < NaN. Adding 0 turns -0 into +0.
Expr BuildWeakOrderKey(Expr x) {
  const Expr key = BuildTotalOrderKey(x + 0);
  return Select(IsNan(x), key.Bits(GetHighestBits(key.type())), key);
}

// x / 0 is -1, with remainder x. The lowest value divided by -1 is itself, with remainder 0.
Expr BuildIntegerDivide(Opcode opcode, Expr a, Expr b) {
  const std::optional<std::uint64_t> constant_bits = b.graph().GetConstantBits(b);
  if (constant_bits && *constant_bits != 0 && *constant_bits != GetAllOnes(b.type())) return a.Op(opcode, b);
  Expr traps = b == 0;
  if (IsSigned(a.type())) traps = traps | ((a == a.Bits(GetLowestBits(a.type()))) & (b == -1));
  return Select(b == 0, opcode == Opcode::kDivide ? a.Number(-1) : a, a.Op(opcode, Select(traps, b.Number(1), b)));
}

Expr BuildShift(Opcode opcode, Expr a, Expr count) {
  const int width = GetBitWidth(a.type());
  const std::optional<std::uint64_t> constant_bits = count.graph().GetConstantBits(count);
  if (constant_bits && *constant_bits < static_cast<std::uint64_t>(width)) return a.Op(opcode, count);
  const Expr unsigned_count = AsUnsigned(count);
  const Expr shifted = a.Op(opcode, Min(unsigned_count, unsigned_count.Number(width - 1)).As(a.type()));
  return opcode == Opcode::kShiftRightArithmetic ? shifted : Select(unsigned_count < width, shifted, a.Number(0));
}

Expr BuildIntegerPower(Expr base, Expr exponent) {
  const Type type = base.type();
  const std::optional<std::uint64_t> constant_bits = exponent.graph().GetConstantBits(exponent);
  Expr power = base.Number(1);
  Expr square = base;
  for (int bit = 0; bit < GetBitWidth(type); ++bit, square = square * square) {
    const std::uint64_t mask = std::uint64_t{1} << bit;
    if (constant_bits && (*constant_bits & mask) == 0) continue;
    power = constant_bits ? power * square : Select((exponent & exponent.Bits(mask)) == 0, power, power * square);
  }
  if (!IsSigned(type)) return power;
  return Select((exponent < 0) & (base != 1) & (base != -1), base.Number(0), power);
}

Expr BuildFloatDivide(Expr a, Expr b) {
  // Multiplying by the reciprocal of a power of two rounds as dividing does, and is several times faster.
  if (const std::optional<std::uint64_t> constant_bits = b.graph().GetConstantBits(b)) {
    int exponent = 0;
    const double divisor = ir::BitsToDouble(b.type(), *constant_bits);
    if (std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 100) return a * (1 / divisor);
  }
  return a / b;
}

// An op with no case here or in BuildBinary must have a kernel opcode of the same name.
Expr BuildUnary(ir::Opcode opcode, Expr x) {
  switch (opcode) {
    case ir::Opcode::kAbs:
      return IsFloat(x.type()) || IsSigned(x.type()) ? Abs(x) : x;
    case ir::Opcode::kSign:
      return BuildSign(x);
    case ir::Opcode::kIsFinite:
      return Abs(x) < INFINITY;
    case ir::Opcode::kRoundAway:
      return BuildRoundAway(x);
    case ir::Opcode::kLogistic:
      return BuildLogistic(x);
    default:
      return x.Op(FindKernelOpcode(opcode).value());
  }
}

Expr BuildBinary(ir::Opcode opcode, Expr a, Expr b) {
  if (a.type() == Type::kPred) {
    if (opcode == ir::Opcode::kAdd || opcode == ir::Opcode::kMaximum || opcode == ir::Opcode::kOr) return a | b;
    if (opcode == ir::Opcode::kMultiply || opcode == ir::Opcode::kMinimum || opcode == ir::Opcode::kAnd) return a & b;
    if (opcode == ir::Opcode::kXor) return a ^ b;
    return BuildBinary(opcode, a.To(Type::kU8), b.To(Type::kU8)) != 0;
  }
  if (IsFloat(a.type()))
    return opcode == ir::Opcode::kDivide ? BuildFloatDivide(a, b) : a.Op(FindKernelOpcode(opcode).value(), b);
  switch (opcode) {
    case ir::Opcode::kDivide:
    case ir::Opcode::kRemainder:
      return BuildIntegerDivide(FindKernelOpcode(opcode).value(), a, b);
    case ir::Opcode::kShiftLeft:
    case ir::Opcode::kShiftRightArithmetic:
    case ir::Opcode::kShiftRightLogical:
      return BuildShift(FindKernelOpcode(opcode).value(), a, b);
    case ir::Opcode::kMulHi:
      return BuildMulHi(a, b);
    case ir::Opcode::kPower:
      return BuildIntegerPower(a, b);
    default:
      return a.Op(FindKernelOpcode(opcode).value(), b);
  }
}

}  // namespace

Expr Reinterpret(Expr x, Type to) {
  if (x.type() == to) return x;
  if (x.type() == Type::kPred) return x.To(Type::kU8).As(to);
  return to == Type::kPred ? x.As(Type::kU8) != 0 : x.As(to);
}

Expr ConvertElement(Expr x, Type to) {
  if (x.type() == to) return x;
  x = x.To(GetComputeType(x.type()));
  if (to == Type::kPred) return x != 0;
  if (IsHalf(to)) {
    if (x.type() == Type::kF32 || SizeOf(x.type()) <= 2) return x.To(Type::kF32).To(to);
    return RoundToOddF32(x.type() == Type::kF64 ? x : RoundToOddF64(x)).To(to);
  }
  if (IsFloat(x.type()) && SizeOf(to) < 4) {
    const Expr wide = x.To(Type::kS32);
    const Expr above_lowest = Max(wide, wide.Number(ir::BitsToDouble(to, GetLowestBits(to))));
    return Min(above_lowest, wide.Number(ir::BitsToDouble(to, GetHighestBits(to)))).To(to);
  }
  return x.To(to);
}

int GetElementwiseCost(ir::Opcode opcode) {
  if (opcode == ir::Opcode::kFma) return 1;
  if (opcode == ir::Opcode::kClamp || opcode == ir::Opcode::kIsFinite || opcode == ir::Opcode::kSign) return 2;
  return FindKernelOpcode(opcode).transform(GetOpCost).value_or(kExpensiveOpCost);
}

Type GetElementwiseType(const FlatOp& op, std::span<const Type> operand_types) {
  const Type declared = op.instruction->shape.type();
  switch (op.instruction->opcode) {
    case ir::Opcode::kConvert:
    case ir::Opcode::kBitcastConvert:
    case ir::Opcode::kReducePrecision:
      return declared;
    case ir::Opcode::kSelect:
      return operand_types[1] == operand_types[2] ? operand_types[1] : GetComputeType(declared);
    default:
      return GetComputeType(declared);
  }
}

NodeId BuildElementwise(Graph& graph, const FlatOp& op, std::span<const NodeId> operands) {
  const ir::Instruction& instruction = *op.instruction;
  const auto get_operand = [&](std::size_t i) { return Expr(graph, operands[i]); };
  const auto get_rounded = [&](std::size_t i) { return get_operand(i).To(op.GetOperandShape(i).type()); };
  const auto get_widened = [&](std::size_t i) { return get_operand(i).To(GetComputeType(get_operand(i).type())); };
  switch (instruction.opcode) {
    case ir::Opcode::kConvert:
      return ConvertElement(get_rounded(0), instruction.shape.type());
    case ir::Opcode::kBitcastConvert:
      return Reinterpret(get_rounded(0), instruction.shape.type());
    case ir::Opcode::kReducePrecision:
      return BuildReducePrecision(get_rounded(0), instruction.exponent_bits, instruction.mantissa_bits);
    case ir::Opcode::kSelect:
      return get_operand(1).type() == get_operand(2).type() ? Select(get_operand(0), get_operand(1), get_operand(2))
                                                            : Select(get_operand(0), get_widened(1), get_widened(2));
    case ir::Opcode::kClamp:
      return BuildBinary(ir::Opcode::kMinimum, BuildBinary(ir::Opcode::kMaximum, get_widened(1), get_widened(0)),
                         get_widened(2));
    case ir::Opcode::kFma:
      return (IsHalf(instruction.shape.type()) ? BuildHalfFma : Fma)(get_widened(0), get_widened(1), get_widened(2));
    case ir::Opcode::kCompare: {
      const auto get_comparable = [&](std::size_t i) {
        if (get_operand(i).type() == Type::kPred) return get_operand(i).To(Type::kU8);
        if (instruction.order == ir::ComparisonOrder::kTotal) return BuildTotalOrderKey(get_rounded(i));
        return instruction.order == ir::ComparisonOrder::kWeak ? BuildWeakOrderKey(get_widened(i)) : get_widened(i);
      };
      const Expr left = get_comparable(0);
      return left.Compare(instruction.direction, get_comparable(1));
    }
    default:  // Every op with three operands or with attributes needs a case above.
      return operands.size() == 1 ? BuildUnary(instruction.opcode, get_widened(0))
                                  : BuildBinary(instruction.opcode, get_widened(0), get_widened(1));
  }
}

std::uint64_t GetElementBits(const Literal& literal, std::int64_t offset) {
  const int size = SizeOf(literal.shape().type());
  std::uint64_t bits = 0;
  std::memcpy(&bits, literal.data() + (offset * size), size);
  return literal.shape().type() == Type::kPred ? std::uint64_t{bits != 0} : bits;
}

}  // namespace shapejit::codegen
