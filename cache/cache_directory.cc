#include "cache/cache_directory.h"

#include <algorithm>
#include <array>

#include "cache/entry.h"
#include "shapejit/error.h"

namespace shapejit::cache {
namespace {

constexpr std::size_t kMaxRecordNameLength = 100;

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxRecordNameLength && name.front() != '.' &&
         std::ranges::all_of(name, [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
                  c == '.';
         });
}

}  // namespace

const char* GetSubdirectoryName(Subdirectory subdirectory) {
  return std::array{"kernels", "tuning", "staging"}[static_cast<std::size_t>(subdirectory)];
}

bool IsValidFileName(Subdirectory subdirectory, std::string_view name) {
  if (subdirectory == Subdirectory::kTuning) return IsPlainName(name);
  return IsIdWithSuffix(name, subdirectory == Subdirectory::kKernels ? kEntrySuffix : PartialFile::kSuffix);
}

std::vector<FileInfo> ScanFiles(const TrustedDirectory& directory, Subdirectory subdirectory) {
  std::vector<FileInfo> files;
  for (const std::string& name : directory.ListNames()) {
    if (!IsValidFileName(subdirectory, name)) continue;
    if (auto file = directory.Stat(name); file && file->is_regular) files.push_back(std::move(*file));
  }
  return files;
}

std::vector<CacheDirectory> CacheDirectory::GetAll(const CacheOptions& options) {
  std::vector<CacheDirectory> directories;
  if (!options.directory.empty()) directories.push_back(GetWritable(options));
  for (const auto& directory : options.read_only_directories) directories.emplace_back(directory, /*read_only=*/true);
  return directories;
}

CacheDirectory CacheDirectory::GetWritable(const CacheOptions& options) {
  if (options.directory.empty()) {
    throw Error(ErrorCode::kUnavailable, "there is no cache directory: set SHAPEJIT_CACHE_DIR or HOME");
  }
  return {options.directory, /*read_only=*/false};
}

std::optional<TrustedDirectory> CacheDirectory::Open(Subdirectory subdirectory) const {
  // Listing a read-only directory trusts its owner, who is often a colleague or a build account.
  const auto root = TrustedDirectory::Open(
      path_, read_only_ ? TrustedDirectory::Owner::kTrusted : TrustedDirectory::Owner::kCurrentUser);
  return root ? root->OpenChild(GetSubdirectoryName(subdirectory)) : std::nullopt;
}

TrustedDirectory CacheDirectory::Write(Subdirectory subdirectory, const std::string& name,
                                       std::string_view contents) const {
  if (read_only_ || !IsValidFileName(subdirectory, name)) {
    throw Error(ErrorCode::kInternal, "'" + name + "' may not be written to " + path_);
  }
  const TrustedDirectory root = TrustedDirectory::Create(path_);
  const TrustedDirectory staging = root.CreateChild(GetSubdirectoryName(Subdirectory::kStaging));
  TrustedDirectory destination = root.CreateChild(GetSubdirectoryName(subdirectory));
  PartialFile file(staging.fd(), destination.file_mode(), destination.GetPath(name));
  file.Append(contents);
  // An entry torn by a power failure fails its checksum and is recompiled. A record costs a whole search, so sync it.
  if (subdirectory == Subdirectory::kTuning) file.Sync();
  file.Publish(destination.fd(), name);
  return destination;
}

}  // namespace shapejit::cache
