#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shapejit::ir {

// Letters, digits, '_', '.' and '-'.
inline bool IsWordCharacter(char c) {
  static constexpr auto kTable = [] {
    std::array<bool, 256> table{};
    for (int i = 0; i < 26; ++i) table['a' + i] = table['A' + i] = true;
    for (const char other : std::string_view("0123456789_.-")) table[other] = true;
    return table;
  }();
  return kTable[static_cast<unsigned char>(c)];
}

inline bool IsQuote(char c) { return c == '"' || c == '\''; }

inline bool IsDigit(char c) { return '0' <= c && c <= '9'; }

// A cursor over HLO text. Every read first skips spaces and comments.
//
// Errors are thrown without a source location. The scanner tracks the error offset, which is the start of the latest
// read unless SetErrorOffset moved it, and ParseModule adds its location to the message.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // The next character, or '\0' at the end.
  char Peek() {
    if (GetCurrentByte() <= ' ' || GetCurrentByte() == '/') SkipSpace();
    error_offset_ = position_;
    return static_cast<char>(GetCurrentByte());
  }
  bool AtEnd() { return GetOffset() == text_.size(); }
  // Where the next token starts.
  std::size_t GetOffset() {
    Peek();
    return position_;
  }
  void Seek(std::size_t offset) { position_ = offset; }
  // The unread text, from right after the latest read.
  std::string_view GetUnreadText() const { return text_.substr(position_); }

  bool Accept(char c) {
    if (Peek() != c) return false;
    ++position_;
    return true;
  }
  bool Accept(std::string_view symbol);
  // `purpose` ends the sentence "expected ')' ...".
  void Expect(char c, std::string_view purpose) {
    if (!Accept(c)) ThrowExpectedCharacter(c, purpose);
  }

  // Empty if no word is next.
  std::string_view AcceptWord();
  std::string_view ReadWord(std::string_view description);
  // A word without its optional '%'.
  std::string_view ReadName(std::string_view description);
  std::int64_t ReadInteger(std::string_view description);
  // A word that may also hold '+'.
  std::string_view ReadNumberText();
  // Reads an attribute's value without parsing it: a word, a string, or anything in matching brackets.
  std::string_view SkipValue();
  // Reads up to and including the bracket that closes one already read.
  void SkipToClosingBracket();

  // Reads "item, item, ..." and `close`. The opening bracket is already read. The last item may have a comma too.
  template <typename ReadItem>
  void ReadList(char close, std::string_view purpose, ReadItem read_item) {
    do {
      if (Accept(close)) return;
      read_item();
    } while (Accept(','));
    Expect(close, purpose);
  }

  [[noreturn]] void ThrowExpected(std::string_view description);
  void SetErrorOffset(std::size_t offset) { error_offset_ = offset; }
  // "LINE:COLUMN"
  std::string FormatErrorLocation() const;

 private:
  // Signed, so that the bytes of a non-ASCII space compare below ' '.
  signed char GetCurrentByte() const {
    return position_ < text_.size() ? static_cast<signed char>(text_[position_]) : '\0';
  }
  void SkipSpace();
  bool SkipComment();
  void SkipString();
  [[noreturn]] void ThrowExpectedCharacter(char c, std::string_view purpose);

  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t error_offset_ = 0;
};

// Text from the input, quoted, shortened and made safe to print.
std::string Quote(std::string_view text);

}  // namespace shapejit::ir
