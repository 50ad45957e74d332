// Float products as (mantissa, exponent) pairs. A mantissa has a magnitude in [1, 2), or is zero, infinite or NaN.
// Those three absorb any exponent, so they need no case of their own. For example, 6 * 0.375 is (1.5, 2) * (1.5, -2),
// which is (2.25, 0), and (1.125, 1) once normalised.
#include "codegen/lower/products.h"

#include <cmath>
#include <ranges>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/reducer.h"

namespace shapejit::codegen {
namespace {

// In simple vector instructions, as Tensor::cost is.
constexpr int kSplitCost = 6;
constexpr int kScaleCost = 12;

struct FloatFormat {
  explicit FloatFormat(Type type)
      : bits_type(GetSignedType(SizeOf(type))),
        fraction_bits(type == Type::kF64 ? 52 : 23),
        bias(type == Type::kF64 ? 1023 : 127),
        exponent_mask(GetHighestBits(type)) {}

  Type bits_type;
  int fraction_bits;
  int bias;
  std::uint64_t exponent_mask;
};

Expr IsBelowNormal(Expr x) { return Abs(x) < std::ldexp(1.0, 1 - FloatFormat(x.type()).bias); }

// Multiplies a subnormal `x` by 2^fraction_bits, which makes it normal.
Expr ScaleSubnormal(Expr x) {
  return x * Select(IsBelowNormal(x), x.Number(std::ldexp(1.0, FloatFormat(x.type()).fraction_bits)), x.Number(1));
}

Expr ExtractMantissa(Expr x) {
  const FloatFormat format(x.type());
  const Expr bits = ScaleSubnormal(x).As(format.bits_type);
  const Expr mantissa = (bits & bits.Bits(~format.exponent_mask)) | bits.Bits(ToBits(x.type(), 1));
  return Select((Abs(x) > 0) & (Abs(x) < INFINITY), mantissa.As(x.type()), x);
}

Expr ExtractExponent(Expr x) {
  const FloatFormat format(x.type());
  const Expr bits = ScaleSubnormal(x).As(format.bits_type);
  const Expr biased =
      (bits & bits.Bits(format.exponent_mask)).Op(Opcode::kShiftRightLogical, bits.Bits(format.fraction_bits));
  return biased - Select(IsBelowNormal(x), bits.Number(format.bias + format.fraction_bits), bits.Number(format.bias));
}

// Returns mantissa * 2^exponent. Two normal factors reach every float, and only the second multiplication rounds.
Expr ScaleMantissa(Expr mantissa, Expr exponent) {
  const FloatFormat format(mantissa.type());
  const Expr clamped =
      Min(Max(exponent, exponent.Number(2 * (1 - format.bias))), exponent.Number(2 * format.bias)).To(format.bits_type);
  const auto make_power = [&](Expr n) { return ((n + format.bias) << format.fraction_bits).As(mantissa.type()); };
  const Expr half = clamped >> 1;
  return mantissa * make_power(half) * make_power(clamped - half);
}

// The narrowest type, of at least the float's width, in which the exponents of `max_length` elements cannot wrap.
Type ChooseExponentType(Type type, std::int64_t max_length) {
  const FloatFormat format(type);
  return max_length < INT32_MAX / (format.bias + format.fraction_bits + 1) ? format.bits_type : Type::kS64;
}

// Appends a slot for the exponent of the product in `slot`.
Reducer AddExponentSlot(const Reducer& reducer, std::size_t slot, Type exponent_type) {
  Reducer scaled = ConcatenateReducers(reducer, MakeBinaryReducer(Opcode::kAdd, exponent_type, 1));
  const Expr product(scaled.graph, scaled.results[slot]);
  const Expr exponent(scaled.graph, scaled.results.back());
  const Expr carries = Abs(product) >= 2;
  scaled.results[slot] = Select(carries, product * 0.5, product);
  scaled.results.back() = Select(carries, exponent + 1, exponent);
  return scaled;
}

}  // namespace

Values LowerWithScaledProducts(Tensors& tensors, const ReductionSpec& spec, std::int64_t max_length,
                               const std::function<Values(const ReductionSpec&)>& lower) {
  const Reducer& reducer = *spec.reducer;
  const auto slots = std::views::iota(0UZ, reducer.identity.size());
  const auto found =
      std::ranges::find_if(slots, [&](std::size_t slot) { return reducer.IsFloatOp(slot, Opcode::kMultiply); });
  if (found == slots.end()) return lower(spec);

  const std::size_t slot = *found;
  const Type type = tensors.GetType(spec.inputs[slot]);
  const Type exponent_type = ChooseExponentType(type, max_length);
  const auto split = [&](Values values) {
    if (values.empty()) return values;
    values.push_back(
        tensors.Map(exponent_type, {values[slot]}, kSplitCost, [=](Graph& graph, std::span<const NodeId> x) -> NodeId {
          return ExtractExponent({graph, x[0]}).To(exponent_type);
        }));
    values[slot] = tensors.Map(type, {values[slot]}, kSplitCost, [](Graph& graph, std::span<const NodeId> x) -> NodeId {
      return ExtractMantissa({graph, x[0]});
    });
    return values;
  };
  // The recursion handles the other products of a tuple.
  Values results = LowerWithScaledProducts(
      tensors,
      {std::make_shared<Reducer>(AddExponentSlot(reducer, slot, exponent_type)), split(spec.inputs), split(spec.inits)},
      max_length, lower);
  results[slot] = tensors.Map(
      type, {results[slot], results.back()}, kScaleCost,
      [](Graph& graph, std::span<const NodeId> x) -> NodeId { return ScaleMantissa({graph, x[0]}, {graph, x[1]}); });
  results.pop_back();
  return results;
}

}  // namespace shapejit::codegen
