#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "shapejit/cache.h"
#include "shapejit/error.h"

namespace shapejit {
namespace {

// Empty if unset. A set-user-ID program must not let its caller choose where machine code comes from.
std::string_view GetEnvironmentVariable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

[[noreturn]] void ThrowParseError(std::string_view text, std::string_view expected) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format("'{}' is not {}", text, expected));
}

std::uint64_t ParseCount(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) ThrowParseError(text, "a non-negative integer");
  return count;
}

bool ParseBoolean(std::string_view text) {
  if (text != "0" && text != "1") ThrowParseError(text, "0 or 1");
  return text == "1";
}

template <typename T>
void OverrideFromEnvironment(T& option, const char* name, T (*parse)(std::string_view)) {
  try {
    if (const std::string_view text = GetEnvironmentVariable(name); !text.empty()) option = parse(text);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", name, error.what()));
  }
}

std::filesystem::path GetDefaultDirectory() {
  if (const auto configured = GetEnvironmentVariable("SHAPEJIT_CACHE_DIR"); !configured.empty()) return configured;
  // The XDG specification requires relative paths to be ignored.
  if (const auto xdg = GetEnvironmentVariable("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return std::filesystem::path(xdg) / "shapejit";
  if (const auto home = GetEnvironmentVariable("HOME"); home.starts_with('/'))
    return std::filesystem::path(home) / ".cache/shapejit";
  return {};
}

std::vector<std::filesystem::path> ParsePathList(std::string_view text) {
  std::vector<std::filesystem::path> paths;
  while (!text.empty()) {
    const std::string_view path = text.substr(0, text.find(':'));
    if (!path.empty()) paths.emplace_back(path);
    text.remove_prefix(std::min(path.size() + 1, text.size()));
  }
  return paths;
}

}  // namespace

std::uint64_t ParseByteSize(std::string_view text) {
  constexpr std::string_view kExpected = "a size such as 4096, 500M or 1.5GiB";
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) ThrowParseError(text, kExpected);

  std::string unit;
  for (const unsigned char c : std::string_view(end, text.end())) {
    if (c != ' ') unit += static_cast<char>(std::toupper(c));
  }
  if (!unit.empty() && unit != "B") {
    const std::size_t power = std::string_view("KMGT").find(unit.front());
    unit.erase(0, 1);
    if (power == std::string_view::npos || !(unit.empty() || unit == "B" || unit == "IB"))
      ThrowParseError(text, kExpected);
    number *= static_cast<double>(std::uint64_t{1024} << (10 * power));
  }
  if (number >= 0 && number < 0x1p64) return static_cast<std::uint64_t>(number);
  ThrowParseError(text, kExpected);
}

CacheOptions CacheOptions::FromEnvironment() {
  CacheOptions options{.directory = GetDefaultDirectory()};
  OverrideFromEnvironment(options.read_only_directories, "SHAPEJIT_CACHE_READ_ONLY_DIRS", ParsePathList);
  OverrideFromEnvironment(options.max_bytes, "SHAPEJIT_CACHE_MAX_SIZE", ParseByteSize);
  OverrideFromEnvironment(options.max_entries, "SHAPEJIT_CACHE_MAX_ENTRIES", ParseCount);
  OverrideFromEnvironment(options.max_memory_bytes, "SHAPEJIT_CACHE_MAX_MEMORY", ParseByteSize);
  OverrideFromEnvironment(options.forbid_compile, "SHAPEJIT_CACHE_FORBID_COMPILE", ParseBoolean);
  return options;
}

}  // namespace shapejit
