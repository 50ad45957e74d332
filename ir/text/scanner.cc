#include "ir/text/scanner.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace shapejit::ir {

void Scanner::SkipSpace() {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // Text pasted from a web page has these.
  while (true) {
    const signed char c = GetCurrentByte();
    if (c == ' ' || ('\t' <= c && c <= '\r')) {
      ++position_;
    } else if (c < 0 && GetUnreadText().starts_with(kNoBreakSpace)) {
      position_ += kNoBreakSpace.size();
    } else if (c != '/' || !SkipComment()) {
      return;
    }
  }
}

bool Scanner::SkipComment() {
  if (GetUnreadText().starts_with("//")) {
    position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
    return true;
  }
  if (!GetUnreadText().starts_with("/*")) return false;
  const std::size_t end = text_.find("*/", position_ + 2);
  SetErrorOffset(position_);
  if (end == std::string_view::npos) ThrowError("this block comment is never closed");
  position_ = end + 2;
  return true;
}

void Scanner::SkipString() {
  for (std::size_t i = position_ + 1; i < text_.size(); i += text_[i] == '\\' ? 2 : 1) {
    if (text_[i] != text_[position_]) continue;
    position_ = i + 1;
    return;
  }
  SetErrorOffset(position_);
  ThrowError("this string is never closed");
}

bool Scanner::Accept(std::string_view symbol) {
  Peek();
  if (!GetUnreadText().starts_with(symbol)) return false;
  position_ += symbol.size();
  return true;
}

std::string_view Scanner::AcceptWord() {
  const std::size_t start = GetOffset();
  std::size_t end = start;
  while (end < text_.size() && IsWordCharacter(text_[end])) ++end;
  position_ = end;
  return text_.substr(start, end - start);
}

std::string_view Scanner::ReadWord(std::string_view description) {
  const std::string_view word = AcceptWord();
  if (word.empty()) ThrowExpected(description);
  return word;
}

std::string_view Scanner::ReadName(std::string_view description) {
  Accept('%');
  return ReadWord(description);
}

std::int64_t Scanner::ReadInteger(std::string_view description) {
  const char* const start = text_.data() + GetOffset();
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(start, text_.data() + text_.size(), value);
  if (error == std::errc::result_out_of_range) ThrowError("{} does not fit in 64 bits", Quote({start, end}));
  if (error != std::errc()) ThrowExpected(description);
  position_ += end - start;
  return value;
}

std::string_view Scanner::ReadNumberText() {
  const std::size_t start = GetOffset();
  while (IsWordCharacter(static_cast<char>(GetCurrentByte())) || GetCurrentByte() == '+') ++position_;
  if (position_ == start) ThrowExpected("a number");
  return text_.substr(start, position_ - start);
}

std::string_view Scanner::SkipValue() {
  const std::size_t start = GetOffset();
  if (IsQuote(static_cast<char>(GetCurrentByte()))) {
    SkipString();
  } else if (Accept('{') || Accept('(') || Accept('[')) {
    SkipToClosingBracket();
  } else {
    ReadName("a value");
  }
  return text_.substr(start, position_ - start);
}

void Scanner::SkipToClosingBracket() {
  const std::size_t start = position_;
  for (std::int64_t depth = 1; depth > 0;) {
    if (position_ == text_.size()) {
      SetErrorOffset(start - 1);
      ThrowError("the text ends before this bracket is closed");
    }
    const char c = text_[position_];
    if (IsQuote(c)) {
      SkipString();
    } else if (c != '/' || !SkipComment()) {
      depth += static_cast<int>(c == '{' || c == '(' || c == '[') - static_cast<int>(c == '}' || c == ')' || c == ']');
      ++position_;
    }
  }
}

void Scanner::ThrowExpected(std::string_view description) {
  if (AtEnd()) ThrowError("the text ends early: expected {}", description);
  const std::string_view word = AcceptWord();
  ThrowError("expected {}, but found {}", description, Quote(word.empty() ? GetUnreadText().substr(0, 1) : word));
}

void Scanner::ThrowExpectedCharacter(char c, std::string_view purpose) {
  ThrowExpected(fmt::format("'{}' {}", c, purpose));
}

std::string Scanner::FormatErrorLocation() const {
  const std::string_view before = text_.substr(0, error_offset_);
  const std::size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0.
  return fmt::format("{}:{}", std::ranges::count(before, '\n') + 1, error_offset_ - line_start + 1);
}

std::string Quote(std::string_view text) {
  constexpr std::size_t kMaxQuotedLength = 80;
  std::string quoted = "'";
  for (const char c : text.substr(0, kMaxQuotedLength)) {
    quoted += ' ' <= c && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return quoted + (text.size() > kMaxQuotedLength ? "...'" : "'");
}

}  // namespace shapejit::ir
