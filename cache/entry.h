#pragma once

// The name and the bytes of one entry's file. docs/cache.md gives the format.

#include <array>
#include <cstddef>
#include <cstdint>
#include <expected>
#include <span>
#include <string>
#include <string_view>

#include "shapejit/cache.h"

namespace shapejit::cache {

inline constexpr std::uint32_t kEntryFormat = 1;
inline constexpr std::string_view kEntrySuffix = ".kernel";
inline constexpr std::size_t kIdDigits = 32;

// The label's fields, in the order in which a file has them.
inline constexpr std::array kLabelFields = {&CacheLabel::op,     &CacheLabel::shapes, &CacheLabel::layouts,
                                            &CacheLabel::window, &CacheLabel::target, &CacheLabel::producer};

// The views point into the caller's memory.
struct Entry {
  std::string_view key;
  CacheLabel label;
  std::string_view listing;
  std::span<const std::byte> binary;
};

enum class DecodeError : std::uint8_t { kTooShort, kNotAnEntry, kChecksum, kOtherFormat, kLengths, kMisnamed };

std::string_view DescribeDecodeError(DecodeError decode_error);

std::string EncodeEntry(const Entry& entry);
// The entry points into `contents`.
std::expected<Entry, DecodeError> DecodeEntry(std::string_view contents);
// Also checks that `file_name` is the name of the entry's key.
std::expected<Entry, DecodeError> DecodeEntry(std::string_view file_name, std::string_view contents);

std::string ComputeEntryName(std::string_view key);
// Whether `name` is an id followed by `suffix`. The cache removes no other file.
bool IsIdWithSuffix(std::string_view name, std::string_view suffix);

// Whether two entries are likely to hold one kernel, for different targets, generators or schedules.
bool AreRelated(std::string_view name, std::string_view other_name);

}  // namespace shapejit::cache
