#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <system_error>
#include <tuple>

#include "support/signal_cleanup.h"

namespace shapejit {
namespace {

constexpr const char* kOwnDescriptorDirectory = "/proc/self/fd";
constexpr int kMaxLinkDepth = 40;  // Linux's own limit.

[[noreturn]] void ThrowWriteError(int error_number, std::string_view path) {
  errno = error_number;
  ThrowErrno("write", path);
}

// The timestamp distinguishes processes that have the same pid on different machines.
std::string MakeUniqueId() {
  static constinit std::atomic<std::uint32_t> serial = 0;
  const std::uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  return fmt::format("{:016x}{:08x}{:08x}", now, getpid(), serial++);
}

void WriteAll(const Descriptor& file, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {  // An inherited descriptor may be non-blocking.
      pollfd request{.fd = file.get(), .events = POLLOUT, .revents = 0};
      poll(&request, 1, -1);
    } else {
      ThrowErrno("write", path);
    }
  }
}

// The kernel allocates the lowest free number, so `fd` bounds the count of open descriptors from below.
bool AreDescriptorsScarce(int fd) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) != 0 || static_cast<rlim_t>(fd) >= limit.rlim_cur / 2;
}

// Whether `directory`, which is canonical, is /proc/PID/fd or /proc/PID/task/TID/fd.
bool IsDescriptorDirectory(const std::filesystem::path& directory) {
  struct statfs status{};
  return directory.filename() == "fd" && statfs(directory.c_str(), &status) == 0 && status.f_type == PROC_SUPER_MAGIC;
}

// Returns the descriptor that `entry` of a descriptor directory names, unless it is another process's.
std::optional<int> ParseOwnDescriptor(const std::filesystem::path& entry, std::string_view path) {
  std::error_code ignored;
  if (!entry.native().starts_with((std::filesystem::canonical("/proc/self", ignored) / "").native()))
    return std::nullopt;
  const std::string digits = entry.filename();
  int fd = -1;
  const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), fd).ptr;
  const int flags = fcntl(fd, F_GETFL);
  if (*end != '\0' || flags < 0 || (flags & O_ACCMODE) == O_RDONLY) ThrowWriteError(EBADF, path);
  return fd;
}

}  // namespace

void ThrowErrno(std::string_view action, std::string_view path) {
  const int error_number = errno;
  throw FileError(error_number,
                  fmt::format("cannot {} {}: {}", action, path, std::generic_category().message(error_number)));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

bool IsFileSizeAllowed(std::uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

PartialFile::PartialFile(int directory, mode_t mode, std::string destination, const std::filesystem::path& parent_path,
                         Naming naming)
    : directory_(directory), name_(parent_path / MakeUniqueId().append(kSuffix)), destination_(std::move(destination)) {
  RegisterTemporaryFile(directory_, name_);
  if (naming == Naming::kAnonymous && access(kOwnDescriptorDirectory, F_OK) == 0) {
    fd_ = Descriptor(openat(directory, (parent_path / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
    is_anonymous_ = static_cast<bool>(fd_);
  }
  if (!fd_) fd_ = Descriptor(openat(directory, name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd_) ThrowErrno("write", destination_);
}

PartialFile::~PartialFile() {
  if (name_.empty()) return;
  unlinkat(directory_, name_.c_str(), 0);
  UnregisterTemporaryFile(name_);
}

void PartialFile::Append(std::string_view bytes) {
  size_ += bytes.size();
  if (!IsFileSizeAllowed(size_)) ThrowWriteError(EFBIG, destination_);
  WriteAll(fd_, bytes, destination_);
}

void PartialFile::Sync() {
  if (fsync(fd_.get()) != 0) ThrowErrno("write", destination_);
}

void PartialFile::Close() {
  if (std::exchange(is_anonymous_, false)) {
    const std::string link = fmt::format("{}/{}", kOwnDescriptorDirectory, fd_.get());
    if (linkat(AT_FDCWD, link.c_str(), directory_, name_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      ThrowErrno("write", destination_);
  }
  // Network file systems report a failed write only at close.
  if (fd_ && close(fd_.Release()) != 0) ThrowErrno("write", destination_);
}

void PartialFile::Publish(int directory, const std::string& name) {
  Close();
  if (renameat(directory_, name_.c_str(), directory, name.c_str()) != 0) ThrowErrno("write", destination_);
  UnregisterTemporaryFile(name_);
  name_.clear();
}

AppendFile::AppendFile(int directory_fd, const std::string& name, mode_t mode, std::string path, bool truncate)
    : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a FIFO would wait for a reader.
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | (truncate ? O_TRUNC : 0);
  fd_ = Descriptor(openat(directory_fd, name.c_str(), flags, mode));
  if (!fd_) ThrowErrno("write", path_);
}

void AppendFile::Append(std::string_view bytes) const {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0) ThrowErrno("write", path_);
  if (!IsFileSizeAllowed(status.st_size + bytes.size())) ThrowWriteError(EFBIG, path_);
  const ssize_t count = TEMP_FAILURE_RETRY(write(fd_.get(), bytes.data(), bytes.size()));
  if (count != std::ssize(bytes)) ThrowWriteError(count < 0 ? errno : ENOSPC, path_);
}

// Follows the last component one link at a time, because canonical() fails at a dangling link, and resolves
// /dev/stdout to the file that it is redirected to.
OutputTarget ResolveOutputTarget(const std::filesystem::path& path) {
  // Calls stat first, so that the kernel's restrictions on following links apply.
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (!exists && (errno != ENOENT || path.empty())) ThrowErrno("write", path.native());
  if (S_ISDIR(status.st_mode)) ThrowWriteError(EISDIR, path.native());

  std::filesystem::path resolved = std::filesystem::path(".") / path;
  for (int depth = 0; depth <= kMaxLinkDepth; ++depth) {
    std::error_code error;
    const std::filesystem::path directory = std::filesystem::canonical(resolved.parent_path(), error);
    if (error) ThrowWriteError(error.value(), path.native());
    resolved = directory / resolved.filename();
    if (IsDescriptorDirectory(directory)) return {resolved, true, ParseOwnDescriptor(resolved, path.native())};
    if (const std::filesystem::path link_target = std::filesystem::read_symlink(resolved, error); !error) {
      resolved = directory / link_target;
      continue;
    }
    // A rename would ignore the file's own permissions.
    if (exists && faccessat(AT_FDCWD, resolved.c_str(), W_OK, AT_EACCESS) != 0) ThrowErrno("write", path.native());
    return {resolved, exists && !S_ISREG(status.st_mode), std::nullopt};
  }
  ThrowWriteError(ELOOP, path.native());
}

OutputFile::OutputFile(const std::filesystem::path& path) : path_(path) {
  const OutputTarget target = ResolveOutputTarget(path);
  destination_ = target.path;
  if (target.is_stream) {
    // A duplicate shares the descriptor's offset. Opening its path again would not.
    std::error_code ignored;
    const int append_flag = std::filesystem::is_regular_file(destination_, ignored) ? O_APPEND : 0;
    stream_ = Descriptor(target.descriptor ? fcntl(*target.descriptor, F_DUPFD_CLOEXEC, 0)
                                           : open(destination_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | append_flag));
    if (!stream_) ThrowErrno("write", path_);
    return;
  }
  partial_.emplace(AT_FDCWD, DEFFILEMODE, path_, destination_.parent_path(), PartialFile::Naming::kAnonymous);
  if (struct stat old{}; stat(destination_.c_str(), &old) == 0) {
    std::ignore = fchown(partial_->fd(), old.st_uid, old.st_gid);  // Only root may give a file to another user.
    fchmod(partial_->fd(), old.st_mode & ACCESSPERMS);
  }
}

void OutputFile::Append(std::string_view bytes) {
  if (partial_) {
    partial_->Append(bytes);
  } else {
    WriteAll(stream_, bytes, path_);
  }
}

void OutputFile::Sync() {
  if (partial_) partial_->Sync();
}

void OutputFile::Close() {
  // Closing an anonymous file names it, so it stays open if it can.
  if (partial_ && (!partial_->is_anonymous() || AreDescriptorsScarce(partial_->fd()))) partial_->Close();
  stream_ = Descriptor();
}

void OutputFile::Publish() {
  if (partial_) partial_->Publish(AT_FDCWD, destination_);
}

void WriteOutputFile(const std::filesystem::path& path, std::string_view contents) {
  OutputFile file(path);
  file.Append(contents);
  file.Sync();
  file.Publish();
}

}  // namespace shapejit
