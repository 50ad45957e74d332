#include "ir/text/unsupported.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/text/scanner.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

// clang-format off
// Names from NumPy and MLIR and common abbreviations, each with its HLO spelling.
using Spelling = std::pair<std::string_view, std::string_view>;
constexpr auto kOtherSpellings = std::to_array<Spelling>({
    {"exp", "exponential"}, {"expm1", "exponential-minus-one"}, {"log1p", "log-plus-one"}, {"sin", "sine"},
    {"cos", "cosine"}, {"sub", "subtract"}, {"mul", "multiply"}, {"div", "divide"}, {"rem", "remainder"},
    {"pow", "power"}, {"neg", "negate"}, {"max", "maximum"}, {"min", "minimum"}, {"concat", "concatenate"},
    {"float16", "f16"}, {"bfloat16", "bf16"}, {"float32", "f32"}, {"float64", "f64"}, {"bool", "pred"},
    {"int8", "s8"}, {"int16", "s16"}, {"int32", "s32"}, {"int64", "s64"}, {"i8", "s8"}, {"i16", "s16"}, {"i32", "s32"},
    {"i64", "s64"}, {"uint8", "u8"}, {"uint16", "u16"}, {"uint32", "u32"}, {"uint64", "u64"},
});
// clang-format on

[[noreturn]] void ThrowUnknownName(std::string_view description, std::string_view name, std::string_view advice) {
  const auto* const other = std::ranges::find(kOtherSpellings, name, &Spelling::first);
  ThrowError(ErrorCode::kUnsupported, "the {} {} is not supported{}", description, Quote(name),
             other == kOtherSpellings.end() ? std::string(advice) : fmt::format("; HLO spells it '{}'", other->second));
}

}  // namespace

void ThrowUnknownOpcode(std::string_view name) {
  ThrowUnknownName("op", name, name.contains('_') ? "; HLO joins words with '-'" : "");
}

void ThrowUnknownType(std::string_view name) {
  if (name == "c64" || name == "c128")
    ThrowError(ErrorCode::kUnsupported, "the complex type {} is not supported", name);
  ThrowUnknownName("element type", name, "; the types are pred, s8 to s64, u8 to u64, f16, bf16, f32 and f64");
}

}  // namespace shapejit::ir
