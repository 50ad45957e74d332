#include "codegen/x86/vector/library.h"

#include <algorithm>
#include <array>

#include "codegen/x86/vector/divide.h"

// The opcode, the name in glibc's libmvec, and the vector ABI's letter for each argument.
// clang-format off
#define SHAPEJIT_LIBMVEC(X)                                                                                      \
  X(kAcos, acos, v) X(kAcosh, acosh, v) X(kAsin, asin, v) X(kAsinh, asinh, v) X(kAtan2, atan2, vv)                \
  X(kAtanh, atanh, v) X(kCbrt, cbrt, v) X(kCos, cos, v) X(kCosh, cosh, v) X(kErf, erf, v) X(kExp, exp, v)         \
  X(kExpm1, expm1, v) X(kLog, log, v) X(kLog1p, log1p, v) X(kPower, pow, vv) X(kSin, sin, v) X(kSinh, sinh, v)    \
  X(kTan, tan, v) X(kTanh, tanh, v) X(kExp2, exp2, v) X(kLog2, log2, v)
// clang-format on

// Only their addresses are taken, so the signatures do not matter.
#define SHAPEJIT_DECLARE(opcode, name, arguments)                               \
  extern "C" void name##_f32x8() __asm__("_ZGVdN8" #arguments "_" #name "f");   \
  extern "C" void name##_f32x16() __asm__("_ZGVeN16" #arguments "_" #name "f"); \
  extern "C" void name##_f64x4() __asm__("_ZGVdN4" #arguments "_" #name);       \
  extern "C" void name##_f64x8() __asm__("_ZGVeN8" #arguments "_" #name);
SHAPEJIT_LIBMVEC(SHAPEJIT_DECLARE)
#undef SHAPEJIT_DECLARE

namespace shapejit::codegen::x86 {
namespace {

struct LibraryEntry {
  Opcode opcode;
  Type type;
  std::array<const void*, 2> functions;  // By Isa.
};

template <typename A, typename B>
LibraryEntry MakeEntry(Opcode opcode, Type type, A* avx2, B* avx512) {
  return {opcode, type, {reinterpret_cast<const void*>(avx2), reinterpret_cast<const void*>(avx512)}};
}

template <typename T>
LibraryEntry MakeDivisionEntry(Type type) {
  return MakeEntry(IsFloat(type) ? Opcode::kRemainder : Opcode::kDivide, type, ScalarizedOps<T, 32>::Divide,
                   ScalarizedOps<T, 64>::Divide);
}

const auto& GetEntries() {
#define SHAPEJIT_ENTRIES(opcode, name, arguments)                     \
  MakeEntry(Opcode::opcode, Type::kF32, name##_f32x8, name##_f32x16), \
      MakeEntry(Opcode::opcode, Type::kF64, name##_f64x4, name##_f64x8),
  static const std::array kEntries{SHAPEJIT_LIBMVEC(SHAPEJIT_ENTRIES) MakeDivisionEntry<float>(Type::kF32),
                                   MakeDivisionEntry<double>(Type::kF64), MakeDivisionEntry<std::int64_t>(Type::kS64),
                                   MakeDivisionEntry<std::uint64_t>(Type::kU64)};
#undef SHAPEJIT_ENTRIES
  return kEntries;
}

std::vector<const void*> BuildTable(Isa isa) {
  std::vector<const void*> table;
  for (const LibraryEntry& entry : GetEntries()) table.push_back(entry.functions[static_cast<int>(isa)]);
  return table;
}

}  // namespace

std::optional<int> FindLibraryFunction(Opcode opcode, Type type) {
  const auto& entries = GetEntries();
  const auto* entry =
      std::ranges::find_if(entries, [&](const LibraryEntry& e) { return e.opcode == opcode && e.type == type; });
  return entry == entries.end() ? std::nullopt : std::optional(static_cast<int>(entry - entries.begin()));
}

const void* const* GetLibraryTable(Isa isa) {
  static const std::array kTables{BuildTable(Isa::kAvx2), BuildTable(Isa::kAvx512)};
  return kTables[static_cast<int>(isa)].data();
}

}  // namespace shapejit::codegen::x86
