#include "jit/x86/disassemble.h"

#include <Zydis/Zydis.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "shapejit/cache.h"

namespace shapejit::jit {
namespace {

ZydisFormatter MakeFormatter() {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, 4);
  return formatter;
}

// Returns where the code ends: after the first `ret` or `jmp` that no branch passes, or at bytes that are not code.
std::size_t AppendCode(std::span<const std::byte> binary, std::string& text) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  const ZydisFormatter formatter = MakeFormatter();
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  std::array<char, 256> line;

  std::size_t offset = 0;
  ZyanU64 last_branch_target = 0;
  while (offset < binary.size() &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, &binary[offset], binary.size() - offset, &instruction,
                                             operands.data()))) {
    ZydisFormatterFormatInstruction(&formatter, &instruction, operands.data(), instruction.operand_count_visible,
                                    line.data(), line.size(), offset, nullptr);
    text += fmt::format("{:04x}  {}\n", offset, line.data());
    if (ZyanU64 target = 0; instruction.raw.imm[0].is_relative != 0 &&
                            ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction, operands.data(), offset, &target))) {
      last_branch_target = std::max(last_branch_target, target);
    }
    offset += instruction.length;
    const bool falls_through = instruction.mnemonic != ZYDIS_MNEMONIC_RET && instruction.mnemonic != ZYDIS_MNEMONIC_JMP;
    if (!falls_through && last_branch_target < offset) break;
  }
  return offset;
}

// Single bytes up to a multiple of four, then rows of 32-bit words that end where vectors do.
void AppendData(std::span<const std::byte> binary, std::size_t offset, std::string& text) {
  constexpr std::size_t kRowBytes = 32;
  while (offset < binary.size()) {
    const bool words = offset % 4 == 0 && binary.size() - offset >= 4;
    const std::size_t width = words ? 4 : 1;
    const std::size_t row = words ? kRowBytes : 4;
    const std::size_t end = std::min(binary.size(), (offset / row + 1) * row);
    text += fmt::format("{:04x}  {}", offset, words ? "dd" : "db");
    for (; offset + width <= end; offset += width) {
      std::uint32_t value = 0;
      std::memcpy(&value, &binary[offset], width);
      text += fmt::format(" {:0{}x}", value, 2 * width);
    }
    text += '\n';
  }
}

}  // namespace

std::string Disassemble(std::span<const std::byte> binary) {
  std::string text;
  AppendData(binary, AppendCode(binary, text), text);
  return text;
}

}  // namespace shapejit::jit

namespace shapejit {

std::string ListingOf(const CacheEntry& entry) {
  return entry.source.empty() ? jit::Disassemble(entry.binary) : entry.source;
}

}  // namespace shapejit
