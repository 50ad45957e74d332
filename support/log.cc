#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace shapejit {
namespace {

static_assert(static_cast<int>(LogLevel::kTrace) == SPDLOG_LEVEL_TRACE &&
              static_cast<int>(LogLevel::kWarning) == SPDLOG_LEVEL_WARN);

// Kept out of spdlog's registry, which belongs to the host program, and never destroyed, so that it outlives its users.
spdlog::logger& GetLogger() {
  static spdlog::logger* const logger = [] {
    auto* new_logger = new spdlog::logger("shapejit", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    const char* level = std::getenv("SHAPEJIT_LOG");
    const std::string name = level == nullptr ? "" : level;
    // spdlog parses an unknown name as `off`, which would hide the warnings.
    const spdlog::level::level_enum parsed_level = spdlog::level::from_str(name);
    new_logger->set_level(parsed_level == spdlog::level::off && name != "off" ? spdlog::level::warn : parsed_level);
    new_logger->set_pattern("%n: %l: %v");
    return new_logger;
  }();
  return *logger;
}

}  // namespace

bool IsLogEnabled(LogLevel level) { return GetLogger().should_log(static_cast<spdlog::level::level_enum>(level)); }

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args) {
  if (IsLogEnabled(level)) GetLogger().log(static_cast<spdlog::level::level_enum>(level), fmt::vformat(format, args));
}

}  // namespace shapejit
