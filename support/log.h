#pragma once

#include <fmt/core.h>

#include <cstdint>

namespace shapejit {

enum class LogLevel : std::uint8_t { kTrace, kDebug, kInfo, kWarning };

// Messages go to standard error. SHAPEJIT_LOG names the lowest level shown; the default is `warning`.
bool IsLogEnabled(LogLevel level);
void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void Log(LogLevel level, fmt::format_string<const Args&...> format, const Args&... args) {
  LogFormatted(level, format, fmt::make_format_args(args...));
}

template <typename... Args>
void LogDebug(fmt::format_string<const Args&...> format, const Args&... args) {
  Log(LogLevel::kDebug, format, args...);
}

template <typename... Args>
void LogWarning(fmt::format_string<const Args&...> format, const Args&... args) {
  Log(LogLevel::kWarning, format, args...);
}

}  // namespace shapejit
