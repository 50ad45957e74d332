#include "ir/text/debug_tables.h"

#include <algorithm>

#include "support/error.h"

namespace shapejit::ir {
namespace {

// The text after "key=", or an empty string.
std::string_view FindTextAfterKey(std::string_view text, std::string_view key) {
  for (std::size_t position = text.find(key); position != std::string_view::npos;
       position = text.find(key, position + 1)) {
    const std::string_view rest = text.substr(position + key.size());
    if (rest.starts_with('=') && (position == 0 || !IsWordCharacter(text[position - 1]))) return rest.substr(1);
  }
  return {};
}

std::string_view FindNumberField(std::string_view text, std::string_view key) {
  const std::string_view rest = FindTextAfterKey(text, key);
  return rest.substr(0, rest.find_first_not_of("0123456789"));
}

std::string_view GetLeadingName(std::string_view text) {
  if (text.starts_with('%')) text.remove_prefix(1);
  return {text.begin(), std::ranges::find_if_not(text, IsWordCharacter)};
}

// The contents of the string that `text` starts with, without control characters.
std::string Unquote(std::string_view text) {
  std::string contents;
  for (std::size_t i = 1; i < text.size() && IsQuote(text[0]) && text[i] != text[0]; ++i) {
    if (text[i] == '\\' && i + 1 < text.size() && (text[i + 1] == '\\' || IsQuote(text[i + 1]))) ++i;
    if (static_cast<unsigned char>(text[i]) >= ' ') contents += text[i];
  }
  return contents;
}

}  // namespace

DebugTables::Table* DebugTables::FindTable(std::string_view name) {
  if (name == "FileNames") return &file_names_;
  if (name == "FunctionNames") return &function_names_;
  if (name == "FileLocations") return &file_locations_;
  return name == "StackFrames" ? &stack_frames_ : nullptr;
}

void DebugTables::Read(Scanner& scanner) {
  while (true) {
    const std::size_t start = scanner.GetOffset();
    Table* const table = FindTable(scanner.AcceptWord());
    if (table == nullptr || scanner.Peek() == '{' || scanner.Peek() == '(') {  // A computation.
      scanner.Seek(start);
      return;
    }
    while (IsDigit(scanner.Peek())) {
      const std::string_view id = scanner.AcceptWord();
      table->emplace_back(id, scanner.SkipValue());
    }
  }
}

// Dumps have one instruction on each line, and callees before their callers.
std::string DebugTables::FindSourceLine(std::string_view rest, std::string_view computation) const {
  std::string_view callee;
  for (bool is_first = true; !rest.empty(); is_first = false) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (is_first || GetLeadingName(FindTextAfterKey(line, "to_apply")) == callee ||
        GetLeadingName(FindTextAfterKey(line, "calls")) == callee) {
      if (std::string source = FindSourceInMetadata(line); !source.empty()) return source;
      callee = computation;
    } else if (const std::string_view name = GetLeadingName(line);
               !name.empty()) {  // Only a computation is not indented.
      computation = name;
    }
  }
  return {};
}

std::string DebugTables::FindSourceInMetadata(std::string_view instruction) const {
  const auto find_row = [](const Table& table, std::string_view id) {
    const auto found = std::ranges::find(table, id, &Table::value_type::first);
    return found == table.end() ? std::string_view() : found->second;
  };
  std::string file = Unquote(FindTextAfterKey(instruction, "source_file"));
  std::string_view line = FindNumberField(instruction, "source_line");
  if (file.empty()) {
    const std::string_view frame = find_row(stack_frames_, FindNumberField(instruction, "stack_frame_id"));
    const std::string_view location = find_row(file_locations_, FindNumberField(frame, "file_location_id"));
    file = Unquote(find_row(file_names_, FindNumberField(location, "file_name_id")));
    line = FindNumberField(location, "line");
  }
  return file.empty() || line.empty() ? file : fmt::format("{}:{}", file, line);
}

}  // namespace shapejit::ir
