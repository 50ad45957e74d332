#pragma once

namespace shapejit::codegen::x86 {

// The ops for which x86 has no vector instruction: the remainder of floats, and the quotient of 64-bit integers.
template <typename T, int kBytes>
struct ScalarizedOps {
  typedef T Vector __attribute__((vector_size(kBytes)));  // NOLINT(modernize-use-using)

  // Only for generated code to call.
  static Vector Divide(Vector a, Vector b);
};

}  // namespace shapejit::codegen::x86
