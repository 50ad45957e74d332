#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "shapejit/shape.h"

namespace shapejit::test {

inline constexpr std::array kAllTypes{Type::kPred, Type::kS8,  Type::kS16, Type::kS32, Type::kS64,
                                      Type::kU8,   Type::kU16, Type::kU32, Type::kU64, Type::kF16,
                                      Type::kBF16, Type::kF32, Type::kF64};

// Returns the bit patterns of the edge cases of `type`: zeros, NaNs, subnormals, the limits of every narrower type,
// rounding ties and shift counts.
const std::vector<std::uint64_t>& GetEdgeBits(Type type);

}  // namespace shapejit::test
