#include "jit/x86/disassemble.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace shapejit::jit {
namespace {

std::string DisassembleBytes(const std::vector<std::uint8_t>& bytes) {
  return Disassemble(std::as_bytes(std::span(bytes)));
}

TEST(DisassembleTest, ConstantsFollowTheFinalReturn) {
  EXPECT_EQ(DisassembleBytes(
                {0x62, 0xf2, 0x7d, 0x48, 0x18, 0x05, 0x02, 0, 0, 0, 0xc3, 0xcc, 0, 0, 0x80, 0x3f, 0xc3, 0, 0, 0}),
            "0000  vbroadcastss zmm0, dword ptr [0x000c]\n"
            "000a  ret\n"
            "000b  db cc\n"
            "000c  dd 3f800000 000000c3\n");
}

TEST(DisassembleTest, CodeContinuesPastAReturnThatABranchSkips) {
  EXPECT_EQ(DisassembleBytes({0x74, 0x01, 0xc3, 0x90, 0xc3, 0x90}),
            "0000  jz 0x0003\n0002  ret\n0003  nop\n0004  ret\n0005  db 90\n");
}

TEST(DisassembleTest, UndecodableBytesAreShownAsData) {
  EXPECT_EQ(DisassembleBytes({}), "");
  EXPECT_EQ(DisassembleBytes({0x90, 0x62}), "0000  nop\n0001  db 62\n");
}

}  // namespace
}  // namespace shapejit::jit
