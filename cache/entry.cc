#include "cache/entry.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace shapejit::cache {
namespace {

constexpr std::string_view kMagic = "shapejit";
constexpr std::size_t kSectionCount = kLabelFields.size() + 3;
constexpr std::size_t kKernelDigits = 8;

// Every format must start with the first three members, so that any release can tell another format from corruption.
struct Header {
  std::array<char, kMagic.size()> magic;
  XXH128_hash_t checksum;  // Covers the rest of the file.
  std::uint32_t format;
  std::array<std::uint32_t, kSectionCount> lengths;
};
static_assert(sizeof(Header) == 64 && std::endian::native == std::endian::little);

XXH128_hash_t ComputeChecksum(std::string_view contents) {
  contents.remove_prefix(offsetof(Header, format));
  return XXH3_128bits(contents.data(), contents.size());
}

std::string_view GetKernelText(std::string_view key) {
  while (key.starts_with("target ") || key.starts_with("generator ") || key.starts_with("schedule ")) {
    key.remove_prefix(std::min(key.find('\n'), key.size() - 1) + 1);
  }
  return key;
}

}  // namespace

std::string_view DescribeDecodeError(DecodeError decode_error) {
  switch (decode_error) {
    case DecodeError::kTooShort:
      return "it is shorter than a header";
    case DecodeError::kNotAnEntry:
      return "it lacks the magic number of an entry";
    case DecodeError::kChecksum:
      return "its checksum is wrong";
    case DecodeError::kOtherFormat:
      return "it has the format of another release";
    case DecodeError::kLengths:
      return "its sections do not add up to its size";
    case DecodeError::kMisnamed:
      return "it holds the entry of another key";
  }
  return {};
}

std::string EncodeEntry(const Entry& entry) {
  Header header{.format = kEntryFormat};
  std::ranges::copy(kMagic, header.magic.begin());
  std::string contents(sizeof header, '\0');
  auto* length = header.lengths.begin();
  const auto append = [&](std::string_view section) {
    *length++ = static_cast<std::uint32_t>(section.size());
    contents += section;
  };
  append(entry.key);
  for (const auto field : kLabelFields) append(entry.label.*field);
  append(entry.listing);
  append({reinterpret_cast<const char*>(entry.binary.data()), entry.binary.size()});

  std::memcpy(contents.data(), &header, sizeof header);
  header.checksum = ComputeChecksum(contents);
  std::memcpy(contents.data(), &header, sizeof header);
  return contents;
}

std::expected<Entry, DecodeError> DecodeEntry(std::string_view contents) {
  Header header;
  if (contents.size() < sizeof header) return std::unexpected(DecodeError::kTooShort);
  if (!contents.starts_with(kMagic)) return std::unexpected(DecodeError::kNotAnEntry);
  std::memcpy(&header, contents.data(), sizeof header);
  if (XXH128_isEqual(header.checksum, ComputeChecksum(contents)) == 0) return std::unexpected(DecodeError::kChecksum);
  if (header.format != kEntryFormat) return std::unexpected(DecodeError::kOtherFormat);

  contents.remove_prefix(sizeof header);
  std::uint64_t total = 0;
  for (const std::uint32_t length : header.lengths) total += length;
  if (total != contents.size()) return std::unexpected(DecodeError::kLengths);

  const auto* length = header.lengths.begin();
  const auto take = [&] {
    const std::string_view section = contents.substr(0, *length++);
    contents.remove_prefix(section.size());
    return section;
  };
  Entry entry{.key = take()};
  for (const auto field : kLabelFields) entry.label.*field = take();
  entry.listing = take();
  entry.binary = std::as_bytes(std::span(contents));
  return entry;
}

std::expected<Entry, DecodeError> DecodeEntry(std::string_view file_name, std::string_view contents) {
  std::expected<Entry, DecodeError> entry = DecodeEntry(contents);
  if (entry && ComputeEntryName(entry->key) != file_name) return std::unexpected(DecodeError::kMisnamed);
  return entry;
}

// The last digits hash the kernel alone, so that a miss finds related entries by name. The format seeds the rest, so
// that releases that share a directory do not overwrite each other.
std::string ComputeEntryName(std::string_view key) {
  const XXH128_hash_t whole = XXH3_128bits_withSeed(key.data(), key.size(), kEntryFormat);
  const std::string_view kernel = GetKernelText(key);
  return fmt::format("{:016x}{:08x}{:08x}{}", whole.high64, static_cast<std::uint32_t>(whole.low64),
                     static_cast<std::uint32_t>(XXH3_64bits(kernel.data(), kernel.size())), kEntrySuffix);
}

bool IsIdWithSuffix(std::string_view name, std::string_view suffix) {
  return name.find_first_not_of("0123456789abcdef") == kIdDigits && name.substr(kIdDigits) == suffix;
}

bool AreRelated(std::string_view name, std::string_view other_name) {
  return name != other_name && other_name.ends_with(name.substr(kIdDigits - kKernelDigits));
}

}  // namespace shapejit::cache
