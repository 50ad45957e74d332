#include <array>
#include <cstddef>

#include "ir/opcode.h"
#include "ir/scalar.h"
#include "shapejit/shape.h"

namespace shapejit {
namespace {

struct TypeInfo {
  std::string_view name;
  int size;
  ir::TypeSet family;
};

// In the order of the enum.
constexpr std::array<TypeInfo, 13> kTypes = {{
    {"pred", 1, ir::kPredTypes},
    {"s8", 1, ir::kSignedTypes},
    {"s16", 2, ir::kSignedTypes},
    {"s32", 4, ir::kSignedTypes},
    {"s64", 8, ir::kSignedTypes},
    {"u8", 1, ir::kUnsignedTypes},
    {"u16", 2, ir::kUnsignedTypes},
    {"u32", 4, ir::kUnsignedTypes},
    {"u64", 8, ir::kUnsignedTypes},
    {"f16", 2, ir::kFloatTypes},
    {"bf16", 2, ir::kFloatTypes},
    {"f32", 4, ir::kFloatTypes},
    {"f64", 8, ir::kFloatTypes},
}};

const TypeInfo& GetTypeInfo(Type type) { return kTypes[static_cast<std::size_t>(type)]; }

}  // namespace

std::string_view NameOf(Type type) { return GetTypeInfo(type).name; }
int SizeOf(Type type) { return GetTypeInfo(type).size; }
bool ir::IsIn(Type type, TypeSet set) { return (shapejit::GetTypeInfo(type).family & set) != 0; }
bool IsFloat(Type type) { return ir::IsIn(type, ir::kFloatTypes); }
bool IsSigned(Type type) { return ir::IsIn(type, ir::kSignedTypes); }
bool IsUnsigned(Type type) { return ir::IsIn(type, ir::kUnsignedTypes); }

std::optional<Type> TypeNamed(std::string_view name) {
  for (std::size_t i = kTypes.size(); i-- > 0;) {  // Floats are the most common.
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

}  // namespace shapejit
