#pragma once

// Access to files of machine code. Permissions are checked on open descriptors, so that a file cannot be replaced
// between check and use.
// Failures throw Error.

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace shapejit::cache {

// Far above any kernel. It bounds the allocation that a corrupt file or bundle can cause.
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{256} << 20;

struct FileInfo {
  std::string name;
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point modified;
  bool is_regular = false;
};

struct File {
  FileInfo info;
  std::string contents;
};

// An open directory that only trusted users can write: this user, root, and its owner with Owner::kTrusted.
class TrustedDirectory {
 public:
  enum class Owner : std::uint8_t { kCurrentUser, kTrusted };

  // Returns nullopt if it does not exist.
  static std::optional<TrustedDirectory> Open(const std::string& path, Owner owner);
  std::optional<TrustedDirectory> OpenChild(const char* name) const;

  // These create the directory if it does not exist. A new directory is private, and a child is as readable as its
  // parent.
  static TrustedDirectory Create(const std::string& path);
  TrustedDirectory CreateChild(const char* name) const;

  // Returns nullopt if it does not exist. Throws unless it is a regular file that only trusted users can write.
  std::optional<File> Read(const std::string& name, bool mark_used = false) const;
  std::vector<std::string> ListNames() const;
  std::optional<FileInfo> Stat(const std::string& name) const;
  // Returns false if `name` does not exist.
  bool Remove(const std::string& name) const;

  int fd() const { return fd_.get(); }
  mode_t file_mode() const;  // For new files.
  std::string GetPath(std::string_view name) const;

 private:
  TrustedDirectory(Descriptor fd, std::string path, std::optional<uid_t> trusted_owner);
  void CheckWriters(const struct stat& status, std::string_view name) const;

  Descriptor fd_;
  std::string path_;
  uid_t trusted_owner_;
  mode_t mode_;
};

}  // namespace shapejit::cache
