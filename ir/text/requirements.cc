#include "ir/text/requirements.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "ir/dims.h"
#include "ir/scalar.h"
#include "ir/text/values.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

// A result is accurate enough if it is within any one of these.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
  double ulps = 0;
};

Tolerance ReadTolerance(Scanner& scanner) {
  Tolerance tolerance;
  scanner.Expect('{', "to open the tolerance");
  while (!scanner.Accept('}')) {
    const std::string_view name = scanner.ReadWord("atol, rtol, ulps or '}'");
    double* const field = name == "atol"   ? &tolerance.atol
                          : name == "rtol" ? &tolerance.rtol
                          : name == "ulps" ? &tolerance.ulps
                                           : nullptr;
    if (field == nullptr) ThrowError("a tolerance has no field {}; it has atol, rtol and ulps", Quote(name));
    scanner.Expect('=', "after the tolerance's field");
    *field = BitsToDouble(Type::kF64, ReadElement(scanner, Type::kF64));
    scanner.Accept(',');
  }
  return tolerance;
}

// A square root is correctly rounded, and a 16-bit result is an f32 result rounded once more.
int GetMaxErrorUlps(Opcode opcode, Type type) { return opcode == Opcode::kSqrt || SizeOf(type) == 2 ? 1 : 4; }

// Whether every result is in [-1, 1], where a relative error bounds the absolute error.
bool HasUnitRange(Opcode opcode) {
  static constexpr std::array kBounded = {Opcode::kCos, Opcode::kErf, Opcode::kLogistic, Opcode::kSin, Opcode::kTanh};
  return std::ranges::contains(kBounded, opcode);
}

void CheckTolerance(const Tolerance& tolerance, Opcode opcode, Type type) {
  // In XLA, a tolerance of all zeros sets no requirement.
  if (!IsFloat(type) || (tolerance.atol == 0 && tolerance.rtol == 0 && tolerance.ulps == 0)) return;
  const int ulps = GetMaxErrorUlps(opcode, type);
  const double relative_error = ulps / static_cast<double>(MantissaMask(type) + 1);
  if (tolerance.ulps >= ulps || tolerance.rtol >= relative_error) return;
  if (HasUnitRange(opcode) && tolerance.atol >= relative_error) return;
  ThrowError(
      ErrorCode::kUnsupported,
      "result_accuracy with atol={}, rtol={} and ulps={} is not supported: {} of {} guarantees ulps={}, or rtol={}",
      tolerance.atol, tolerance.rtol, tolerance.ulps, NameOf(opcode), NameOf(type), ulps, relative_error);
}

}  // namespace

void CheckInputOutputAlias(Scanner& scanner) {
  scanner.Expect('{', "to open input_output_alias");
  scanner.ReadList('}', "to close input_output_alias", [&] {
    const Dims output = ReadIntegers(scanner);
    scanner.Expect(':', "after the output's index");
    const bool has_brackets = scanner.Accept('(');
    const std::int64_t parameter = scanner.ReadInteger("a parameter's number");
    if (!has_brackets) return;
    scanner.Expect(',', "after the parameter's number");
    ReadIntegers(scanner);
    const std::string_view kind = scanner.Accept(',') ? scanner.ReadWord("may-alias or must-alias") : "may-alias";
    if (kind == "must-alias") {
      ThrowError(
          ErrorCode::kUnsupported,
          "must-alias of output {{{}}} and parameter {} is not supported, because an output never shares an input's "
          "buffer; write may-alias, and pass a separate buffer for the output",
          fmt::join(output, ","), parameter);
    }
    if (kind != "may-alias") ThrowError("the alias kind must be may-alias or must-alias, not {}", Quote(kind));
    scanner.Expect(')', "to close the alias");
  });
}

void CheckResultAccuracy(Scanner& scanner, Opcode opcode, Type type) {
  const std::size_t start = scanner.GetOffset();
  scanner.Expect('{', "to open result_accuracy");
  scanner.ReadList('}', "to close result_accuracy", [&] {
    const std::string_view name = scanner.ReadWord("mode or tolerance");
    if (name != "mode" && name != "tolerance")
      ThrowError("result_accuracy has a mode or a tolerance, not {}", Quote(name));
    scanner.Expect('=', "after the field of result_accuracy");
    if (name == "tolerance") {
      const Tolerance tolerance = ReadTolerance(scanner);
      scanner.SetErrorOffset(start);
      return CheckTolerance(tolerance, opcode, type);
    }
    // A mode chooses among a back end's implementations, and each function has one.
    static constexpr auto kModes = std::to_array<std::string_view>({"default", "highest", "DEFAULT", "HIGHEST"});
    if (const std::string_view mode = scanner.ReadWord("a mode"); !std::ranges::contains(kModes, mode)) {
      ThrowError(ErrorCode::kUnsupported, "the result_accuracy mode {} is not supported; expected default or highest",
                 Quote(mode));
    }
  });
}

}  // namespace shapejit::ir
