#include <array>
#include <cmath>
#include <numbers>

#include "codegen/kernel/expression.h"
#include "codegen/x86/vector/legalize.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {
namespace {

struct ReducedArgument {
  Expr n;
  Expr n_bits;  // n + 127 as an integer, in the low bits.
  Expr r;
};

// x = n * period + r. Without `exact`, r is off by n / 2^29 periods.
ReducedArgument ReduceArgument(Expr x, double period, bool exact) {
  // Adding this rounds to an integer, and leaves that, plus the exponent bias, in the low bits.
  constexpr double kRoundingBias = 0x1.8p23 + 127;
  constexpr double kHighFraction = 0x1.62e4p-1 / std::numbers::ln2;  // Leaves few enough bits to multiply exactly.
  const double high = static_cast<float>(period * kHighFraction);
  const Expr shifted = Fma(x, x.Number(1 / period), x.Number(kRoundingBias));
  const Expr n = shifted - kRoundingBias;
  const Expr r = exact ? Fma(n, x.Number(high - period), Fma(n, x.Number(-high), x)) : Fma(n, x.Number(-period), x);
  return {n, shifted.As(Type::kS32), r};
}

// e^r = 1 + r + r^2 * series(r), for |r| <= ln 2 / 2. These are minimax fits of the relative error, in e^r and in e^r -
// 1.
constexpr std::array kExpSeries{8.312477853e-03, 4.189055079e-02, 1.666711631e-01, 4.999922882e-01};
constexpr std::array kExpm1Series{1.388251019e-03, 8.366580439e-03, 4.166720178e-02, 1.666654318e-01, 4.999999814e-01};

// Returns factor * series(argument_scale * x). Both are powers of two, so they scale the coefficients exactly.
Expr EvaluatePolynomial(std::span<const double> series, Expr x, double argument_scale = 1, double factor = 1) {
  const auto coefficient = [&](std::size_t i) {
    return x.Number(series[i] * factor * std::pow(argument_scale, series.size() - 1 - i));
  };
  Expr sum = coefficient(0);
  for (std::size_t i = 1; i < series.size(); ++i) sum = Fma(sum, x, coefficient(i));
  return sum;
}

Expr MakePowerOfTwo(Expr exponent) { return (exponent << 23).As(Type::kF32); }

}  // namespace

Expr ExpandExpF32(Expr x, Isa isa) {
  // Beyond these the result is 0 or infinity anyway. AVX-512's scaling reaches infinity by itself, from any
  // positive number or NaN.
  x = Max(x, x.Number(-104));
  if (isa == Isa::kAvx512) {
    const auto [n, n_bits, r] = ReduceArgument(x, std::numbers::ln2, /*exact=*/true);
    return Abs(Fma(Fma(EvaluatePolynomial(kExpSeries, r), r, x.Number(1)), r, x.Number(1))).Op(Opcode::kScale, n);
  }
  // 2^n itself may be subnormal or infinite, so this squares exp(x / 2). That doubles the error, hence the longer
  // series.
  const auto [n, n_bits, r] = ReduceArgument(Min(x, x.Number(89)), 2 * std::numbers::ln2, /*exact=*/true);
  const Expr root = Fma(Fma(EvaluatePolynomial(kExpm1Series, r, 0.5, 0.25), r, x.Number(0.5)), r, x.Number(1)) *
                    MakePowerOfTwo(n_bits);
  return root * root;
}

// With e = (exp(2|x|) - 1) / 2, tanh |x| is e / (e + 1), which cancels nowhere.
Expr ExpandTanhF32(Expr x) {
  const auto [n, n_bits, r] = ReduceArgument(Min(Abs(x), x.Number(10)), std::numbers::ln2 / 2, /*exact=*/false);
  const Expr scale = MakePowerOfTwo(n_bits);
  const Expr e =
      Fma(Fma(EvaluatePolynomial(kExpm1Series, r, 2, 2), r * r, r), scale, Fma(scale, x.Number(0.5), x.Number(-0.5)));
  return CopySign(e / (e + 1), x);
}

}  // namespace shapejit::codegen::x86
