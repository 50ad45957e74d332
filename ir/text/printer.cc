#include "ir/text/printer.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "ir/scalar.h"
#include "ir/text/attributes.h"
#include "ir/text/scanner.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

std::string SanitizeName(std::string name) {
  std::ranges::replace_if(name, [](char c) { return !IsWordCharacter(c); }, '_');
  const bool has_invalid_start = name.empty() || IsDigit(name[0]) || name[0] == '-' || name[0] == '.';
  return has_invalid_start ? '_' + name : name;
}

// A different name for each instruction or computation.
std::vector<std::string> MakeUniqueNames(const auto& items) {
  std::vector<std::string> names;
  std::unordered_map<std::string, int> last_suffix;
  for (const auto& item : items) {
    const std::string base = SanitizeName(item.name);
    std::string name = base;
    while (!last_suffix.emplace(name, 0).second) name = fmt::format("{}.{}", base, ++last_suffix[base]);
    names.push_back(std::move(name));
  }
  return names;
}

std::string FormatElement(Type type, std::uint64_t bits) {
  std::string text = FormatScalar(type, bits);
  if (!text.ends_with("nan")) return text;
  const std::uint64_t payload = bits & MantissaMask(type);
  const bool is_default_payload = payload == MantissaMask(type) / 2 + 1;
  return is_default_payload ? text : fmt::format("{}({:#x})", text, payload);
}

void AppendElements(const Literal& literal, int dimension, std::int64_t& offset, std::string& text) {
  const Shape& shape = literal.shape();
  if (dimension == shape.rank()) {
    text += FormatElement(shape.type(), LoadBits(literal.data(), offset++, SizeOf(shape.type())));
    return;
  }
  text += '{';
  for (std::int64_t i = 0; i < shape.dims()[dimension]; ++i) {
    if (i > 0) text += ", ";
    AppendElements(literal, dimension + 1, offset, text);
  }
  text += '}';
}

// What goes in the brackets after the opcode.
void AppendArguments(const Instruction& instruction, const std::vector<std::string>& names, std::string& text) {
  if (instruction.opcode == Opcode::kParameter) {
    text += std::to_string(instruction.index);
  } else if (instruction.opcode == Opcode::kConstant && instruction.shape.ElementCount() == 0) {
    text += "{}";
  } else if (instruction.opcode == Opcode::kConstant) {
    std::int64_t offset = 0;
    AppendElements(instruction.literal, 0, offset, text);
  }
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (i > 0) text += ", ";
    text += names[instruction.operands[i]];
  }
}

void AppendAttributes(const Instruction& instruction, const std::vector<std::string>& computations, std::string& text) {
  for (const AttributeInfo* attribute : GetAttributeTable().GetAttributes(instruction.opcode)) {
    const Callee* const callee = std::get_if<Callee>(&attribute->storage);
    const std::string value =
        callee != nullptr ? computations[instruction.callees[callee->index]] : FormatAttribute(*attribute, instruction);
    if (!value.empty()) text += fmt::format(", {}={}", attribute->name, value);
  }
}

void AppendBody(const Computation& computation, const std::vector<std::string>& computations, std::string& text) {
  const std::vector<std::string> names = MakeUniqueNames(computation.instructions);
  for (int i = 0; i < std::ssize(names); ++i) {
    const Instruction& instruction = computation.instructions[i];
    text += fmt::format("  {}{} = {} {}(", i == computation.root ? "ROOT " : "", names[i], instruction.shape.ToString(),
                        NameOf(instruction.opcode));
    AppendArguments(instruction, names, text);
    text += ')';
    AppendAttributes(instruction, computations, text);
    text += '\n';
  }
}

}  // namespace

std::string PrintModule(const Module& module) {
  std::string text = fmt::format("HloModule {}, entry_computation_layout={{(", SanitizeName(module.name));
  for (std::size_t i = 0; i < module.parameter_shapes.size(); ++i) {
    text += (i > 0 ? ", " : "") + module.parameter_shapes[i].ToString();
  }
  text += fmt::format(")->{}}}\n", module.result_shape.ToString());
  const std::vector<std::string> names = MakeUniqueNames(module.computations);
  for (int i = 0; i < std::ssize(names); ++i) {
    text += fmt::format("\n{}{} {{\n", i == module.entry ? "ENTRY " : "", names[i]);
    AppendBody(module.computations[i], names, text);
    text += "}\n";
  }
  return text;
}

}  // namespace shapejit::ir
