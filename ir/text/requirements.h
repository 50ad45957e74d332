#pragma once

#include "ir/module.h"
#include "ir/text/scanner.h"

// Attributes that demand something of the generated code. Each function reads an attribute's value, and throws
// kUnsupported unless all generated code meets the demand. So the module need not record it.
namespace shapejit::ir {

// "{ {0}: (0, {}, may-alias), {1}: (1, {}) }"
void CheckInputOutputAlias(Scanner& scanner);

// "{mode=highest}" or "{tolerance={atol=0,rtol=0,ulps=4}}", on an `opcode` whose operand has `type`.
void CheckResultAccuracy(Scanner& scanner, Opcode opcode, Type type);

}  // namespace shapejit::ir
