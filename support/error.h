#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "shapejit/error.h"

namespace shapejit {

// "1 operand", "2 operands"
std::string FormatCount(std::uint64_t count, std::string_view noun);

[[noreturn]] void ThrowFormatted(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void ThrowError(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  ThrowFormatted(code, format, fmt::make_format_args(args...));
}

// Throws kInvalidArgument.
template <typename... Args>
[[noreturn]] void ThrowError(fmt::format_string<Args...> format, Args&&... args) {
  ThrowFormatted(ErrorCode::kInvalidArgument, format, fmt::make_format_args(args...));
}

}  // namespace shapejit
