#include "codegen/x86/machine/instruction_ids.h"

#include <fmt/core.h>

#include "shapejit/error.h"

namespace shapejit::codegen::x86 {

void ThrowNoInstruction(Opcode opcode, Type type) {
  throw Error(ErrorCode::kInternal, fmt::format("no x86 instruction for {} on {}", NameOf(opcode), NameOf(type)));
}

Id GetIntegerInstruction(Opcode opcode, Type type) {
  const int size = SizeOf(type);
  switch (opcode) {
    case Opcode::kAdd:
      return SelectBySize(size, kIdVpaddb, kIdVpaddw, kIdVpaddd, kIdVpaddq);
    case Opcode::kSubtract:
      return SelectBySize(size, kIdVpsubb, kIdVpsubw, kIdVpsubd, kIdVpsubq);
    case Opcode::kMultiply:
      return SelectBySize(size, kIdNone, kIdVpmullw, kIdVpmulld, kIdVpmullq);
    case Opcode::kMaximum:
      return IsSigned(type) ? SelectBySize(size, kIdVpmaxsb, kIdVpmaxsw, kIdVpmaxsd, kIdVpmaxsq)
                            : SelectBySize(size, kIdVpmaxub, kIdVpmaxuw, kIdVpmaxud, kIdVpmaxuq);
    case Opcode::kMinimum:
      return IsSigned(type) ? SelectBySize(size, kIdVpminsb, kIdVpminsw, kIdVpminsd, kIdVpminsq)
                            : SelectBySize(size, kIdVpminub, kIdVpminuw, kIdVpminud, kIdVpminuq);
    case Opcode::kAbs:
      return SelectBySize(size, kIdVpabsb, kIdVpabsw, kIdVpabsd, kIdVpabsq);
    default:
      ThrowNoInstruction(opcode, type);
  }
}

}  // namespace shapejit::codegen::x86
