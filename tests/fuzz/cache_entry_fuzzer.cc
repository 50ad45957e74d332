// Whatever DecodeEntry accepts must encode back to the same bytes.

#include <fuzzer/FuzzedDataProvider.h>
#include <xxhash.h>

#include <cstdlib>
#include <cstring>

#include "cache/entry.h"

namespace shapejit::cache {
namespace {

constexpr std::size_t kChecksumOffset = 8;
constexpr std::size_t kChecksumEnd = 24;

void Decode(const std::string& contents) {
  const auto entry = DecodeEntry(contents);
  if (!entry) return;
  if (DecodeEntry("", contents) || !DecodeEntry(ComputeEntryName(entry->key), contents)) std::abort();
  if (EncodeEntry(*entry) != contents) std::abort();
}

// No fuzzer guesses a checksum, so each input is also tried with the correct one.
void DecodeWithBothChecksums(std::string contents) {
  Decode(contents);
  if (contents.size() < kChecksumEnd) return;
  const XXH128_hash_t checksum = XXH3_128bits(&contents[kChecksumEnd], contents.size() - kChecksumEnd);
  std::memcpy(&contents[kChecksumOffset], &checksum, sizeof checksum);
  Decode(contents);
}

// The input as the parts of a valid entry, with one byte changed.
std::string MakeMutatedEntry(FuzzedDataProvider input) {
  const std::string key = input.ConsumeRandomLengthString();
  Entry entry{.key = key};
  for (const auto field : kLabelFields) entry.label.*field = input.ConsumeRandomLengthString();
  std::string contents = EncodeEntry(entry);
  char& byte = contents[input.ConsumeIntegralInRange<std::size_t>(0, contents.size() - 1)];
  byte = static_cast<char>(byte ^ input.ConsumeIntegral<char>());
  return contents;
}

}  // namespace
}  // namespace shapejit::cache

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shapejit::cache::DecodeWithBothChecksums({data, data + size});
  shapejit::cache::DecodeWithBothChecksums(shapejit::cache::MakeMutatedEntry({data, size}));
  return 0;
}
