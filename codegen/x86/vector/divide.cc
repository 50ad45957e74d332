// Compiled once for each instruction set. Under a mere target attribute, Clang would pass the vectors on the stack.
// Nothing inline may be called here, or the linker could keep this file's copy of it for every CPU.

#include "codegen/x86/vector/divide.h"

#include <cstdint>
#include <type_traits>

namespace shapejit::codegen::x86 {

template <typename T, int kBytes>
auto ScalarizedOps<T, kBytes>::Divide(Vector a, Vector b) -> Vector {
  for (unsigned lane = 0; lane < kBytes / sizeof(T); ++lane) {
    if constexpr (std::is_same_v<T, float>) {
      a[lane] = __builtin_fmodf(a[lane], b[lane]);
    } else if constexpr (std::is_same_v<T, double>) {
      a[lane] = __builtin_fmod(a[lane], b[lane]);
    } else {
      a[lane] /= b[lane];
    }
  }
  return a;
}

template struct ScalarizedOps<float, SHAPEJIT_VECTOR_BYTES>;
template struct ScalarizedOps<double, SHAPEJIT_VECTOR_BYTES>;
template struct ScalarizedOps<std::int64_t, SHAPEJIT_VECTOR_BYTES>;
template struct ScalarizedOps<std::uint64_t, SHAPEJIT_VECTOR_BYTES>;

}  // namespace shapejit::codegen::x86
