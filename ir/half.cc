#include "ir/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shapejit::ir {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;
constexpr std::uint64_t kDoubleHiddenBit = std::uint64_t{1} << kDoubleMantissaBits;
constexpr std::uint64_t kDoubleInfinity = std::uint64_t{0x7ff} << kDoubleMantissaBits;

// Integer arithmetic throughout, so that the caller's rounding mode does not matter.
template <int kMantissaBits>
struct Float16 {
  static constexpr int kMaxExponent = (1 << (15 - kMantissaBits)) - 1;
  static constexpr int kBias = kMaxExponent / 2;
  static constexpr int kDroppedBits = kDoubleMantissaBits - kMantissaBits;
  static constexpr std::uint64_t kInfinity = std::uint64_t{kMaxExponent} << kMantissaBits;

  static double Widen(std::uint64_t bits) {
    const std::uint64_t sign = (bits >> 15) << 63;
    const int exponent = static_cast<int>(bits >> kMantissaBits) & kMaxExponent;
    const std::uint64_t mantissa = bits & ((1U << kMantissaBits) - 1);
    if (exponent == 0) {
      const double magnitude = std::ldexp(static_cast<double>(mantissa), 1 - kBias - kMantissaBits);
      return sign != 0 ? -magnitude : magnitude;
    }
    const std::uint64_t wide_exponent = exponent == kMaxExponent ? 0x7ff : exponent - kBias + kDoubleBias;
    return std::bit_cast<double>(sign | wide_exponent << kDoubleMantissaBits | mantissa << kDroppedBits);
  }

  static std::uint16_t Narrow(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    return static_cast<std::uint16_t>((bits >> 63) << 15 | NarrowMagnitude(bits << 1 >> 1));
  }

  static std::uint64_t NarrowMagnitude(std::uint64_t bits) {
    const std::uint64_t mantissa = bits & (kDoubleHiddenBit - 1);
    if (bits > kDoubleInfinity) return kInfinity | 1U << (kMantissaBits - 1) | mantissa >> kDroppedBits;
    const int exponent = static_cast<int>(bits >> kDoubleMantissaBits) - kDoubleBias + kBias;
    const int shift = kDroppedBits + std::max(0, 1 - exponent);  // Subnormals keep fewer bits.
    if (shift > kDoubleMantissaBits + 1) return 0;
    const std::uint64_t significand = kDoubleHiddenBit | mantissa;
    const std::uint64_t just_under_half = (std::uint64_t{1} << (shift - 1)) - 1;
    const std::uint64_t rounded = (significand + just_under_half + (significand >> shift & 1)) >> shift;
    // The hidden bit, and a carry out of the mantissa, each add one to the exponent.
    return std::min(kInfinity, (static_cast<std::uint64_t>(std::max(0, exponent - 1)) << kMantissaBits) + rounded);
  }
};

}  // namespace

double F16ToDouble(std::uint16_t bits) { return Float16<10>::Widen(bits); }
double Bf16ToDouble(std::uint16_t bits) { return Float16<7>::Widen(bits); }
std::uint16_t DoubleToF16(double value) { return Float16<10>::Narrow(value); }
std::uint16_t DoubleToBf16(double value) { return Float16<7>::Narrow(value); }

}  // namespace shapejit::ir
