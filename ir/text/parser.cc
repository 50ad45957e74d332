#include "ir/text/parser.h"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "ir/limits.h"
#include "ir/module_builder.h"
#include "ir/text/attributes.h"
#include "ir/text/debug_tables.h"
#include "ir/text/omitted_shape.h"
#include "ir/text/requirements.h"
#include "ir/text/scanner.h"
#include "ir/text/unsupported.h"
#include "ir/text/values.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

using Names = std::pmr::unordered_map<std::string_view, int>;
// Bit i stands for attribute i of one opcode, in the order of AttributeTable::GetAttributes.
using AttributeMask = std::uint64_t;
constexpr int kBeingDefined = -1;
constexpr std::string_view kInlineComputationName = "inline";

class Parser {
 public:
  explicit Parser(std::string_view text) : scanner_(text) {}

  Module Parse();
  std::string FormatErrorLocation() const { return scanner_.FormatErrorLocation(); }

 private:
  bool AcceptKeyword(std::string_view keyword);
  Shape ReadShape() { return ir::ReadShape(scanner_, saw_tiles_); }
  std::string_view ReadDefinedName(std::string_view description);
  void RejectMlir();
  bool IsInstructionNext();
  void ReadSingleInstruction();
  void ReadHeader();
  void ReadEntryLayout(Module& module);
  void ReadProgramShape(std::string_view source, bool has_names, std::vector<Shape>& parameters, Shape& result);
  void ReadComputation();
  int ReadBody(std::string_view name);
  void CheckSignature(const Computation& computation);
  void ReadDeclaration(Shape& shape, std::string_view source, std::string_view description);
  int ReadInstruction(Names& names);
  int ReadDefinitionWithContext(std::string_view name, std::size_t start, Names& names);
  int ReadDefinition(std::string_view name, std::size_t start, Names& names);
  Opcode ReadOpcode();
  void ReadConstant(Instruction& constant);
  int ReadOperand(Names& names);
  AttributeMask ReadAttributes(Instruction& instruction);
  int ReadCallee();
  [[noreturn]] void RethrowWithContext(const Error& error, std::size_t definition) const;

  Scanner scanner_;
  ModuleBuilder builder_;
  DebugTables debug_tables_;
  std::pmr::monotonic_buffer_resource arena_;
  Names computations_{&arena_};
  std::string_view module_name_ = "module";
  std::string_view open_computation_;
  std::optional<int> entry_;  // The one marked ENTRY.
  std::optional<int> last_computation_;
  std::optional<std::size_t> entry_layout_offset_;
  bool saw_tiles_ = false;
  bool has_implicit_parameters_ = false;  // An undefined operand with a shape is a new parameter.
  int implicit_parameter_count_ = 0;
  int nesting_depth_ = 0;  // Of the definitions being read.
};

// Instructions and computations may also have a keyword as their name.
bool Parser::AcceptKeyword(std::string_view keyword) {
  if (scanner_.Peek() != keyword[0]) return false;
  const std::size_t start = scanner_.GetOffset();
  if (scanner_.AcceptWord() == keyword && scanner_.Peek() != '=' && scanner_.Peek() != '{' && scanner_.Peek() != '(') {
    return true;
  }
  scanner_.Seek(start);
  return false;
}

// "name" or "name:"
std::string_view Parser::ReadDefinedName(std::string_view description) {
  const std::size_t start = scanner_.GetOffset();
  const std::string_view name = scanner_.ReadName(description);
  scanner_.Accept(':');
  scanner_.SetErrorOffset(start);
  return name;
}

void Parser::RejectMlir() {
  const std::size_t start = scanner_.GetOffset();
  const std::string_view word = scanner_.AcceptWord();
  const bool is_bytecode = word == "ML" && scanner_.GetUnreadText().starts_with("\xEFR");
  if (word == "module" || word == "func.func" || is_bytecode || (word.empty() && scanner_.Accept("#loc"))) {
    scanner_.SetErrorOffset(start);
    ThrowError(
        ErrorCode::kUnsupported,
        "this is StableHLO, not HLO text; get HLO from JAX with jax.jit(f).lower(*args).as_text(dialect=\"hlo\")");
  }
  scanner_.Seek(start);
}

Module Parser::Parse() {
  RejectMlir();
  if (AcceptKeyword("HloModule")) {
    ReadHeader();
  } else if (IsInstructionNext()) {
    ReadSingleInstruction();
  }
  for (debug_tables_.Read(scanner_); !scanner_.AtEnd(); debug_tables_.Read(scanner_)) ReadComputation();
  if (!last_computation_) ThrowError("the module has no computation");
  // A dump that was truncated after a reducer has no ENTRY either. Its entry_computation_layout then does not match.
  Module module = std::move(builder_).Finish(std::string(module_name_), entry_.value_or(*last_computation_));
  if (entry_layout_offset_) ReadEntryLayout(module);
  return module;
}

// Whether the text begins "ROOT name", "name =" or with a shape. Reads nothing.
bool Parser::IsInstructionNext() {
  if (IsShapeNext(scanner_)) return true;
  const std::size_t start = scanner_.GetOffset();
  const bool is_root = AcceptKeyword("ROOT");
  scanner_.Accept('%');
  const bool is_instruction = is_root || (!scanner_.AcceptWord().empty() && scanner_.Peek() == '=');
  scanner_.Seek(start);
  return is_instruction;
}

// The whole text is one instruction, such as "f32[2] add(f32[2] a, f32[2] b)". Its operands are the parameters.
void Parser::ReadSingleInstruction() {
  has_implicit_parameters_ = true;
  Names names(&arena_);
  AcceptKeyword("ROOT");
  const int root =
      IsShapeNext(scanner_) ? ReadDefinitionWithContext("root", scanner_.GetOffset(), names) : ReadInstruction(names);
  if (!scanner_.AtEnd()) scanner_.ThrowExpected("the end of the text, since the instruction is not in a computation");
  last_computation_ = builder_.CloseComputation("main", root);
}

// Shapes in the header and in signatures are read after the instructions that they describe. That way an unsupported
// type is rejected at an instruction, whose metadata has the Python source line.
void Parser::ReadHeader() {
  module_name_ = ReadDefinedName("the module's name");
  while (scanner_.Accept(',')) {
    const std::string_view name = scanner_.ReadWord("an attribute of the module");
    scanner_.Expect('=', "after the attribute's name");
    if (name == "entry_computation_layout") entry_layout_offset_ = scanner_.GetOffset();
    if (name == "input_output_alias") {
      CheckInputOutputAlias(scanner_);
    } else {
      scanner_.SkipValue();
    }
  }
}

// Reads a shape that must equal `shape` apart from layout, and gives `shape` its layout.
void Parser::ReadDeclaration(Shape& shape, std::string_view source, std::string_view description) {
  const std::size_t start = scanner_.GetOffset();
  Shape declared = ReadShape();
  scanner_.SetErrorOffset(start);
  if (!declared.EqualIgnoringLayout(shape)) {
    ThrowError("{} gives {} as {}, but it is {}", source, description, declared.ToString(), shape.ToString());
  }
  shape = std::move(declared);
}

void Parser::ReadEntryLayout(Module& module) {
  scanner_.Seek(*entry_layout_offset_);
  scanner_.Expect('{', "to open entry_computation_layout");
  ReadProgramShape(entry_ ? "entry_computation_layout"
                          : "no computation is marked ENTRY, so the last is the entry; entry_computation_layout",
                   /*has_names=*/false, module.parameter_shapes, module.result_shape);
  scanner_.Expect('}', "to close entry_computation_layout");
}

// "(x: f32[2], y: f32[]) -> f32[2]"
void Parser::ReadProgramShape(std::string_view source, bool has_names, std::vector<Shape>& parameters, Shape& result) {
  scanner_.Expect('(', "to open the parameters");
  std::size_t count = 0;
  scanner_.ReadList(')', "to close the parameters", [&] {
    if (has_names) {
      scanner_.ReadName("a parameter's name");
      scanner_.Expect(':', "after the parameter's name");
    }
    if (count < parameters.size()) {
      ReadDeclaration(parameters[count], source, "a parameter");
    } else {
      ReadShape();
    }
    ++count;
  });
  const bool omits_parameters = has_names && count == 0;  // A signature may be "() -> f32[2]".
  if (count != parameters.size() && !omits_parameters) {
    ThrowError("{} has {}, but the computation has {}", source, FormatCount(count, "parameter"), parameters.size());
  }
  if (!scanner_.Accept("->")) scanner_.ThrowExpected("'->' before the result's shape");
  ReadDeclaration(result, source, "the result");
}

void Parser::CheckSignature(const Computation& computation) {
  std::vector<Shape> parameters;
  parameters.reserve(computation.parameters.size());
  for (const int parameter : computation.parameters) parameters.push_back(computation.instructions[parameter].shape);
  Shape result = computation.instructions[computation.root].shape;
  ReadProgramShape("the signature", /*has_names=*/true, parameters, result);
}

void Parser::ReadComputation() {
  const bool is_entry = AcceptKeyword("ENTRY");
  if (is_entry && entry_) ThrowError("a second computation is marked ENTRY");
  const std::size_t start = scanner_.GetOffset();
  const std::string_view name = ReadDefinedName("a computation");
  if (computations_.contains(name)) ThrowError("two computations are named {}", Quote(name));

  const std::size_t signature = scanner_.GetOffset();
  const bool has_signature = scanner_.Peek() == '(';
  if (has_signature) {
    scanner_.SkipValue();
    if (!scanner_.Accept("->")) scanner_.ThrowExpected("'->' before the result's shape");
    SkipShape(scanner_);
  }
  open_computation_ = name;
  const int root = ReadBody(name);
  const std::size_t end = scanner_.GetOffset();
  scanner_.SetErrorOffset(start);
  const int index = builder_.CloseComputation(std::string(name), root);
  computations_.emplace(name, index);
  last_computation_ = index;
  if (is_entry) entry_ = index;
  if (has_signature) {
    scanner_.Seek(signature);
    CheckSignature(builder_.computation(index));
    scanner_.Seek(end);
  }
  while (scanner_.Accept(',')) {  // execution_thread="main"
    scanner_.ReadWord("an attribute of the computation");
    scanner_.Expect('=', "after the attribute's name");
    scanner_.SkipValue();
  }
}

// Returns the root: the instruction marked so, or else the last.
int Parser::ReadBody(std::string_view name) {
  if (!scanner_.Accept('{')) scanner_.ThrowExpected(fmt::format("'{{' to open the body of {}", Quote(name)));
  Names names(&arena_);
  std::optional<int> root;
  std::optional<int> last;
  while (!scanner_.Accept('}')) {
    const bool is_root = AcceptKeyword("ROOT");
    if (is_root && root) {
      ThrowError("a second instruction is marked ROOT; the first is '{}'", builder_.open_instructions()[*root].name);
    }
    last = ReadInstruction(names);
    if (is_root) root = last;
  }
  if (!last) ThrowError("the computation {} has no instructions", Quote(name));
  return root.value_or(*last);
}

int Parser::ReadInstruction(Names& names) {
  const std::size_t start = scanner_.GetOffset();
  const std::string_view name = ReadDefinedName("an instruction, or '}' to close the computation");
  const auto [slot, is_new] = names.emplace(name, kBeingDefined);
  if (!is_new) ThrowError("two instructions are named {}", Quote(name));
  scanner_.Expect('=', "after the instruction's name");
  int& index = slot->second;  // Unlike the iterator, it survives a rehash.
  return index = ReadDefinitionWithContext(name, start, names);
}

int Parser::ReadDefinitionWithContext(std::string_view name, std::size_t start, Names& names) {
  const std::size_t definition = scanner_.GetOffset();
  const bool is_outermost = nesting_depth_ == 0;
  try {
    return ReadDefinition(name, start, names);
  } catch (const Error& error) {
    if (is_outermost && error.code() == ErrorCode::kUnsupported) RethrowWithContext(error, definition);
    throw;
  }
}

// Adds the Python source line to `error`, and the opcode if that is unsupported as well as the shape before it.
void Parser::RethrowWithContext(const Error& error, std::size_t definition) const {
  Scanner lookahead = scanner_;
  lookahead.Seek(definition);
  const std::string source = debug_tables_.FindSourceLine(lookahead.GetUnreadText(), open_computation_);
  if (IsShapeNext(lookahead)) SkipShape(lookahead);
  const std::string_view opcode = lookahead.AcceptWord();
  std::string message = error.what();
  if (lookahead.Peek() == '(' && !opcode.empty() && !ParseOpcode(opcode) && !message.contains(Quote(opcode))) {
    message += fmt::format(", and neither is the op {}", Quote(opcode));
  }
  throw Error(error.code(), source.empty() ? message : fmt::format("{} (made at {})", message, source));
}

Opcode Parser::ReadOpcode() {
  const std::size_t start = scanner_.GetOffset();
  const std::string_view word = scanner_.ReadWord("a shape or an opcode");
  const std::optional<Opcode> opcode = ParseOpcode(word);
  if (!opcode && TypeNamed(word)) scanner_.Expect('[', "after the element type");
  scanner_.Expect('(', "after the opcode");
  scanner_.SetErrorOffset(start);
  if (!opcode) ThrowUnknownOpcode(word);
  if (opcode == Opcode::kBitcast && saw_tiles_) {
    ThrowError(ErrorCode::kUnsupported, "bitcast is not supported in a module with tiled layouts");
  }
  return *opcode;
}

// "f32[2] add(x, y), attributes", where the shape is optional. The instruction begins at `start`. One that is written
// as an operand has no `name`, and no attributes, since a comma after it separates operands.
int Parser::ReadDefinition(std::string_view name, std::size_t start, Names& names) {
  if (++nesting_depth_ > kMaxTextNestingDepth) {
    ThrowError(ErrorCode::kResourceExhausted, "instructions nest deeper than the limit of {}", kMaxTextNestingDepth);
  }
  const bool has_shape = IsShapeNext(scanner_);
  Instruction instruction{.shape = has_shape ? ReadShape() : Shape()};
  const Opcode opcode = instruction.opcode = ReadOpcode();
  instruction.name = name.empty() ? NameOf(opcode) : name;
  if (!has_shape) CheckShapeMayBeOmitted(opcode);
  if (opcode == Opcode::kParameter) {
    instruction.index = scanner_.ReadInteger("the parameter's number");
    scanner_.Expect(')', "after the parameter's number");
  } else if (opcode == Opcode::kConstant) {
    ReadConstant(instruction);
    scanner_.Expect(')', "after the constant's value");
  } else {
    instruction.operands.reserve(2);
    scanner_.ReadList(')', "to close the operands", [&] { instruction.operands.push_back(ReadOperand(names)); });
  }
  const AttributeMask given = name.empty() ? 0 : ReadAttributes(instruction);
  scanner_.SetErrorOffset(start);
  for (const auto [i, attribute] : std::views::enumerate(GetAttributeTable().GetAttributes(opcode))) {
    if ((given >> i & 1) == 0 && attribute->IsRequiredBy(opcode)) {
      ThrowError("{}: the attribute {} is missing", NameOf(opcode), attribute->name);
    }
  }
  if (!has_shape) InferOmittedShape(builder_, instruction);
  --nesting_depth_;
  return builder_.AppendDeclared(std::move(instruction));
}

// A constant tuple becomes a tuple of constants.
void Parser::ReadConstant(Instruction& constant) {
  if (!constant.shape.is_tuple()) {
    constant.literal = ReadLiteral(scanner_, constant.shape);
    return;
  }
  constant.opcode = Opcode::kTuple;
  scanner_.Expect('(', "to open the constant tuple");
  for (const Shape& shape : constant.shape.elements()) {
    if (!constant.operands.empty()) scanner_.Expect(',', "between the tuple's elements");
    Instruction element{.name = "element", .opcode = Opcode::kConstant, .shape = shape};
    ReadConstant(element);
    constant.operands.push_back(builder_.AppendDeclared(std::move(element)));
  }
  scanner_.Expect(')', "to close the constant tuple");
}

// "x", "f32[2] %x", "%tuple#1", or an instruction such as "negate(x)" or "f32[] constant(1)".
int Parser::ReadOperand(Names& names) {
  const std::size_t start = scanner_.GetOffset();
  std::string_view name = scanner_.Peek() == '(' ? "" : scanner_.ReadName("an operand");
  std::optional<Shape> declared;
  if (name.empty() || scanner_.Peek() == '[') {
    scanner_.Seek(start);
    declared = ReadShape();
    name = scanner_.ReadName("the operand's name");
  }
  if (scanner_.Peek() == '(') {
    scanner_.Seek(start);
    return ReadDefinition("", start, names);
  }
  if (has_implicit_parameters_ && declared && !names.contains(name)) {
    names[name] = builder_.AppendDeclared({.name = std::string(name),
                                           .opcode = Opcode::kParameter,
                                           .shape = *declared,
                                           .index = implicit_parameter_count_++});
  }
  scanner_.SetErrorOffset(start);
  const auto found = names.find(name);
  if (found == names.end()) ThrowError("no earlier instruction of this computation is named {}", Quote(name));
  if (found->second == kBeingDefined) ThrowError("the instruction {} cannot be its own operand", Quote(name));
  int operand = found->second;
  while (scanner_.Accept('#')) {
    const std::int64_t index = scanner_.ReadInteger("the index of a tuple's element");
    operand = builder_.AppendInferred({.name = fmt::format("{}#{}", builder_.open_instructions()[operand].name, index),
                                       .opcode = Opcode::kGetTupleElement,
                                       .operands = {operand},
                                       .index = index});
  }
  scanner_.SetErrorOffset(start);
  const Instruction& definition = builder_.open_instructions()[operand];
  if (declared && !declared->EqualIgnoringLayout(definition.shape)) {
    ThrowError("operand {} is written as {}, but it is {}", Quote(definition.name), declared->ToString(),
               definition.shape.ToString());
  }
  return operand;
}

// A computation's name, or its body in braces.
int Parser::ReadCallee() {
  if (scanner_.Peek() == '{') {
    const std::size_t start = scanner_.GetOffset();
    const bool has_implicit_parameters = std::exchange(has_implicit_parameters_, false);
    builder_.OpenNestedComputation();
    const int root = ReadBody(kInlineComputationName);
    has_implicit_parameters_ = has_implicit_parameters;
    scanner_.SetErrorOffset(start);
    return builder_.CloseComputation(std::string(kInlineComputationName), root);
  }
  const std::string_view name = scanner_.ReadName("a computation's name");
  const auto found = computations_.find(name);
  if (found == computations_.end()) ThrowError("no earlier computation is named {}", Quote(name));
  return found->second;
}

// Returns the set of attributes that it read.
AttributeMask Parser::ReadAttributes(Instruction& instruction) {
  const auto attributes = GetAttributeTable().GetAttributes(instruction.opcode);
  const Type operand_type =
      instruction.operands.empty() ? Type::kF32 : builder_.open_instructions()[instruction.operands[0]].shape.type();
  AttributeMask seen = 0;
  bool has_order = false;
  while (scanner_.Accept(',')) {
    const std::string_view name = scanner_.ReadWord("an attribute");
    if (IsAnnotation(name)) {
      scanner_.Expect('=', "after the attribute's name");
      scanner_.SkipValue();
      continue;
    }
    if (name == "result_accuracy") {
      scanner_.Expect('=', "after the attribute's name");
      CheckResultAccuracy(scanner_, instruction.opcode, operand_type);
      continue;
    }
    const auto found = std::ranges::find(attributes, name, &AttributeInfo::name);
    if (found == attributes.end()) ThrowError("{} has no attribute {}", NameOf(instruction.opcode), Quote(name));
    const AttributeInfo& attribute = **found;
    const AttributeMask bit = AttributeMask{1} << (found - attributes.begin());
    if ((seen & bit) != 0) ThrowError("the attribute {} is given twice", name);
    seen |= bit;
    const bool is_order = std::holds_alternative<ComparisonType>(attribute.storage) ||
                          std::holds_alternative<Field<ComparisonOrder>>(attribute.storage);
    if (is_order && std::exchange(has_order, true)) ThrowError("compare takes the attribute type or order, not both");
    scanner_.Expect('=', "after the attribute's name");
    if (const Callee* const callee = std::get_if<Callee>(&attribute.storage)) {
      instruction.callees.resize(std::max(instruction.callees.size(), callee->index + 1));
      instruction.callees[callee->index] = ReadCallee();
    } else {
      ReadAttribute(scanner_, attribute, operand_type, instruction);
    }
  }
  return seen;
}

// Windows PowerShell writes UTF-16. HLO is ASCII outside its strings and comments, so nothing else is preserved.
std::string NarrowUtf16(std::string_view text, bool is_big_endian) {
  std::string narrow;
  for (std::size_t i = 2; i + 1 < text.size(); i += 2) {
    const char high = text[is_big_endian ? i : i + 1];
    const char low = text[is_big_endian ? i + 1 : i];
    narrow += high != 0 ? '?' : low == '\xA0' ? ' ' : low;
  }
  return narrow;
}

}  // namespace

void CheckTextSize(std::uint64_t bytes, std::string_view file_name) {
  if (bytes > kMaxTextBytes) {
    ThrowError(ErrorCode::kResourceExhausted, "{}:1:1: the text is longer than the limit of {} bytes", file_name,
               kMaxTextBytes);
  }
}

Module ParseModule(std::string_view text, std::string_view file_name) {
  CheckTextSize(text.size(), file_name);
  std::string narrow;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = narrow = NarrowUtf16(text, text[0] == '\xFE');
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Parser parser(text);
  try {
    return parser.Parse();
  } catch (const Error& error) {
    ThrowError(error.code(), "{}:{}: {}", file_name, parser.FormatErrorLocation(), error.what());
  }
}

}  // namespace shapejit::ir
