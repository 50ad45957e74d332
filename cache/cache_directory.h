#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/trusted_directory.h"
#include "shapejit/cache.h"

namespace shapejit::cache {

enum class Subdirectory : std::uint8_t {
  kKernels,  // Entries, and the estimate of their total size.
  kTuning,   // Tuning records. They are user data, and nothing here removes one.
  kStaging,  // Files that are still being written.
};

const char* GetSubdirectoryName(Subdirectory subdirectory);
// Whether the cache could have created `name` in `subdirectory`.
// A tuning record has a plain name: letters, digits, `-`, `_` and `.`.
bool IsValidFileName(Subdirectory subdirectory, std::string_view name);
// Returns the regular files in `directory` whose names are valid for `subdirectory`.
std::vector<FileInfo> ScanFiles(const TrustedDirectory& directory, Subdirectory subdirectory);

// One cache directory. It holds no descriptor, so it notices when the directory is deleted, recreated or given other
// permissions. Failures throw Error.
class CacheDirectory {
 public:
  CacheDirectory(std::string path, bool read_only) : path_(std::move(path)), read_only_(read_only) {}

  // In search order. The writable one, if there is one, is first.
  static std::vector<CacheDirectory> GetAll(const CacheOptions& options);
  static CacheDirectory GetWritable(const CacheOptions& options);

  const std::string& path() const { return path_; }
  bool read_only() const { return read_only_; }

  // Returns nullopt if `subdirectory` does not exist.
  std::optional<TrustedDirectory> Open(Subdirectory subdirectory) const;
  // Replaces the file `name` atomically. Creates missing directories, and returns the one that holds the file.
  TrustedDirectory Write(Subdirectory subdirectory, const std::string& name, std::string_view contents) const;

 private:
  std::string path_;
  bool read_only_;
};

}  // namespace shapejit::cache
