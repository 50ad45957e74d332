#pragma once

#include <string>
#include <string_view>

#include "ir/attributes.h"
#include "ir/text/scanner.h"

// Parses and prints the value of an attribute, by the type of its storage. The parser and the printer handle a Callee.
namespace shapejit::ir {

// Whether the attribute `name` never affects a result and is valid on every opcode, as metadata and sharding are.
bool IsAnnotation(std::string_view name);

// Stores the next value of `scanner` in `instruction`, whose first operand has `operand_type`.
void ReadAttribute(Scanner& scanner, const AttributeInfo& attribute, Type operand_type, Instruction& instruction);

// Returns an empty string for an attribute to omit: one that no opcode requires, at its default value.
std::string FormatAttribute(const AttributeInfo& attribute, const Instruction& instruction);

}  // namespace shapejit::ir
