#pragma once

// Atomic file output: a failure leaves no incomplete file. Failures throw Error.

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "shapejit/error.h"

namespace shapejit {

// A failed system call.
class FileError : public Error {
 public:
  FileError(int error_number, const std::string& message)
      : Error(ErrorCode::kIo, message), error_number_(error_number) {}
  int error_number() const { return error_number_; }

 private:
  int error_number_;
};

// Throws a FileError: "cannot ACTION PATH: " and errno's text.
[[noreturn]] void ThrowErrno(std::string_view action, std::string_view path);

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// Whether a file may grow to `bytes`. A write past `ulimit -f` would kill the process.
bool IsFileSizeAllowed(std::uint64_t bytes);

// A temporary file that Publish renames to its final name. It is removed if it is never published.
class PartialFile {
 public:
  static constexpr std::string_view kSuffix = ".partial";

  enum class Naming : std::uint8_t {
    kTemporaryName,  // Fewer system calls, for a directory whose abandoned files are removed by other means.
    kAnonymous,      // Not even SIGKILL leaves it behind. As kTemporaryName on a file system without O_TMPFILE.
  };

  // Creates the file in `parent_path`, relative to the descriptor `directory`, which must outlive the object.
  // `destination` names the finished file in errors.
  PartialFile(int directory, mode_t mode, std::string destination, const std::filesystem::path& parent_path = {},
              Naming naming = Naming::kTemporaryName);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  int fd() const { return fd_.get(); }
  bool is_anonymous() const { return is_anonymous_; }
  void Append(std::string_view bytes);
  void Sync();
  // Gives an anonymous file its temporary name.
  void Close();
  void Publish(int directory, const std::string& name);

 private:
  int directory_;
  std::string name_;
  std::string destination_;
  Descriptor fd_;
  std::uint64_t size_ = 0;
  bool is_anonymous_ = false;
};

// A log that several processes may append to at once.
class AppendFile {
 public:
  // Opens or creates `name` under `directory_fd`, and does not follow a link. `path` names the file in errors.
  AppendFile(int directory_fd, const std::string& name, mode_t mode, std::string path, bool truncate = false);

  // Uses a single write, so that the lines of two processes do not interleave.
  void Append(std::string_view bytes) const;

 private:
  std::string path_;
  Descriptor fd_;
};

// Where a write to a user's path goes.
struct OutputTarget {
  std::filesystem::path path;     // Absolute, with every link resolved but a descriptor's. It need not exist.
  bool is_stream = false;         // A device, a pipe, or any process's descriptor. A rename must not replace it.
  std::optional<int> descriptor;  // Of this process: 1 for /dev/stdout, N for /dev/fd/N.
};

// Throws if `path` is a directory, a write-protected file, a descriptor that is not open for writing, or in a directory
// that does not exist.
OutputTarget ResolveOutputTarget(const std::filesystem::path& path);

// A file whose path the user chose. The path is unchanged until Publish, which follows a link and keeps an old file's
// permissions. A stream is written in place instead, and a descriptor at its current offset.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);

  void Append(std::string_view bytes);
  void Sync();
  // Optional. It lets any number of files wait to be published.
  void Close();
  void Publish();

 private:
  std::string path_;
  std::filesystem::path destination_;
  std::optional<PartialFile> partial_;
  Descriptor stream_;
};

// Writes `contents` durably through an OutputFile.
void WriteOutputFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace shapejit
