#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace shapejit::jit {

// An x86 kernel in Intel syntax, one instruction a line with its offset, and then its constant pool in hexadecimal.
std::string Disassemble(std::span<const std::byte> binary);

}  // namespace shapejit::jit
