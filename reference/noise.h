#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "reference/scalar.h"

namespace shapejit::reference {

// Random rounding errors, somewhat larger than a correct kernel makes. Their effect on a result bounds the error that
// such a kernel may have.
class Noise {
 public:
  // Seed 0 adds no noise.
  explicit Noise(std::uint64_t seed) : enabled_(seed != 0), random_(seed) {}

  bool enabled() const { return enabled_; }

  // A term of a sum, which a kernel holds in at least f32.
  Real PerturbTerm(Real x, Type type) {
    if (!enabled_) return x;
    const Real epsilon = type == Type::kF64 ? 0x1p-52 : 0x1p-23;
    return x * (1 + kMaxErrorUlps * epsilon * SampleUniform());
  }

  // A result that is about to be rounded to `type`. One that the type holds exactly stays as it is.
  Real PerturbResult(Real x, Type type) {
    if (!enabled_ || !std::isfinite(x) || Round(x, type) == x) return x;
    // A kernel may or may not round a half to its type, so either neighbour stands for it.
    if (IsHalf(type)) return x + std::copysign(Ulp(x, type) / 2, SampleUniform());
    return PerturbTerm(x, type);
  }

 private:
  static constexpr int kMaxErrorUlps = 8;  // Twice what an elementary function is allowed.

  Real SampleUniform() { return static_cast<Real>(static_cast<std::int64_t>(random_())) * 0x1p-63; }

  bool enabled_;
  std::mt19937_64 random_;
};

}  // namespace shapejit::reference
