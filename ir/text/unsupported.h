#pragma once

#include <string_view>

// XLA keeps adding ops and types, so a name that is not in the tables is kUnsupported, never malformed. The message
// corrects a common misspelling.
namespace shapejit::ir {

[[noreturn]] void ThrowUnknownOpcode(std::string_view name);
[[noreturn]] void ThrowUnknownType(std::string_view name);

}  // namespace shapejit::ir
