#pragma once

#include <xmmintrin.h>

namespace shapejit {

// Kernels, and the constants that are parsed and folded for them, need rounding to nearest, subnormals, and no traps.
// The destructor restores the caller's MXCSR.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    if (!IsStandard()) _mm_setcsr(kStandard);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() {
    if (!IsStandard()) _mm_setcsr(saved_mode_);
  }

 private:
  static constexpr unsigned kStandard = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  bool IsStandard() const { return (saved_mode_ & ~kStatusFlags) == kStandard; }

  unsigned saved_mode_ = _mm_getcsr();
};

}  // namespace shapejit
