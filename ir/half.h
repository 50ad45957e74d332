#pragma once

#include <cstdint>

// The two 16-bit floats, as bits. Widening is exact. Narrowing rounds once, to nearest even, which a conversion through
// f32 would not. NaN stays NaN, with its sign and the top of its payload.
namespace shapejit::ir {

double F16ToDouble(std::uint16_t bits);
double Bf16ToDouble(std::uint16_t bits);
std::uint16_t DoubleToF16(double value);
std::uint16_t DoubleToBf16(double value);

}  // namespace shapejit::ir
