// An import either fails and writes nothing, or writes only valid entries and plainly named records inside the cache.

#include <fuzzer/FuzzedDataProvider.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "cache/bundle.h"
#include "cache/entry.h"
#include "shapejit/error.h"

namespace shapejit::cache {
namespace {

namespace fs = std::filesystem;

// Few mutations of raw bytes get past tar's checksums and ours, so most inputs describe the members instead.
void WriteMembers(const fs::path& bundle, FuzzedDataProvider& input) {
  WriteBundle(bundle, [&](const MemberFn& add) {
    while (input.remaining_bytes() > 0) {
      const Subdirectory subdirectory =
          input.PickValueInArray({Subdirectory::kKernels, Subdirectory::kTuning, Subdirectory::kStaging});
      const std::string name = input.ConsumeRandomLengthString();
      const std::string contents = input.ConsumeRandomLengthString();
      add(subdirectory, input.ConsumeBool() ? ComputeEntryName(name) : name,
          input.ConsumeBool() ? EncodeEntry({.key = name, .listing = contents}) : contents);
    }
  });
}

void Import(const fs::path& scratch, const std::uint8_t* data, std::size_t size) {
  const fs::path bundle = scratch / "bundle";
  const fs::path directory = scratch / "a/b/cache";
  const CacheManager manager({.directory = directory, .max_bytes = 1 << 20, .max_entries = 8});
  try {
    // A real bundle, gzipped or not, starts with one of these bytes, and so serves as a seed.
    if (size > 0 && (data[0] == 0x1f || data[0] == 'f')) {
      std::ofstream(bundle) << std::string(data, data + size);
    } else {
      FuzzedDataProvider input(data, size);
      WriteMembers(bundle, input);
    }
    manager.Import(bundle);
  } catch (const Error&) {
    if (fs::exists(scratch / "a")) std::abort();
    return;
  }
  if (!manager.Verify().damaged.empty()) std::abort();
  for (const auto& item : fs::recursive_directory_iterator(scratch)) {
    if (item.is_directory() || item.path() == bundle) continue;
    if (item.is_symlink() || item.path().parent_path().parent_path() != directory) std::abort();
  }
}

}  // namespace
}  // namespace shapejit::cache

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto scratch = std::filesystem::temp_directory_path() / ("shapejit-fuzz-" + std::to_string(getpid()));
  std::filesystem::create_directory(scratch);
  shapejit::cache::Import(scratch, data, size);
  std::filesystem::remove_all(scratch);
  return 0;
}
