#include "cache/trusted_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "shapejit/error.h"

namespace shapejit::cache {
namespace {

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
constexpr mode_t kReadableByOthers = S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH;

FileInfo MakeFileInfo(const std::string& name, const struct stat& status) {
  const auto modified = std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  return {name, static_cast<std::uint64_t>(status.st_size), std::chrono::system_clock::time_point(modified),
          S_ISREG(status.st_mode)};
}

void MakePrivateDirectories(const std::filesystem::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && path.has_relative_path()) {
    MakePrivateDirectories(path.parent_path());
    if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
  }
  ThrowErrno("create", path.native());
}

}  // namespace

TrustedDirectory::TrustedDirectory(Descriptor fd, std::string path, std::optional<uid_t> trusted_owner)
    : fd_(std::move(fd)), path_(std::move(path)) {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0) ThrowErrno("inspect", path_);
  trusted_owner_ = trusted_owner.value_or(status.st_uid);
  mode_ = S_IRWXU | (status.st_mode & kReadableByOthers);
  CheckWriters(status, "");
}

void TrustedDirectory::CheckWriters(const struct stat& status, std::string_view name) const {
  // An access control list that lets anyone else write sets the group's bit too.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error(ErrorCode::kIo,
                fmt::format("other users can write {}, so it is not trusted (fix it with chmod go-w)", GetPath(name)));
  }
  if (status.st_uid != trusted_owner_ && status.st_uid != 0 && status.st_uid != geteuid()) {
    throw Error(ErrorCode::kIo,
                fmt::format("{} belongs to another user ({}), so it is not trusted", GetPath(name), status.st_uid));
  }
}

std::optional<TrustedDirectory> TrustedDirectory::Open(const std::string& path, Owner owner) {
  Descriptor fd(open(path.c_str(), kDirectoryFlags));
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd) ThrowErrno("open", path);
  return TrustedDirectory(std::move(fd), path, owner == Owner::kTrusted ? std::nullopt : std::optional(geteuid()));
}

std::optional<TrustedDirectory> TrustedDirectory::OpenChild(const char* name) const {
  Descriptor child(openat(fd(), name, kDirectoryFlags | O_NOFOLLOW));
  if (!child && errno == ENOENT) return std::nullopt;
  if (!child) ThrowErrno("open", GetPath(name));
  return TrustedDirectory(std::move(child), GetPath(name), trusted_owner_);
}

TrustedDirectory TrustedDirectory::Create(const std::string& path) {
  if (auto directory = Open(path, Owner::kCurrentUser)) return std::move(*directory);
  MakePrivateDirectories(path);
  if (auto directory = Open(path, Owner::kCurrentUser)) return std::move(*directory);
  ThrowErrno("open", path);
}

TrustedDirectory TrustedDirectory::CreateChild(const char* name) const {
  if (auto child = OpenChild(name)) return std::move(*child);
  if (mkdirat(fd(), name, mode_) == 0 || errno == EEXIST) {
    if (auto child = OpenChild(name)) return std::move(*child);
  }
  ThrowErrno("create", GetPath(name));
}

std::optional<File> TrustedDirectory::Read(const std::string& name, bool mark_used) const {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const Descriptor file(openat(fd(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (!file && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) ThrowErrno("open", GetPath(name));
  File result{MakeFileInfo(name, status)};
  if (!result.info.is_regular) throw Error(ErrorCode::kIo, fmt::format("{} is not a regular file", GetPath(name)));
  CheckWriters(status, name);
  if (result.info.bytes > kMaxFileBytes) {
    throw Error(ErrorCode::kResourceExhausted, fmt::format("{} is larger than {} bytes", GetPath(name), kMaxFileBytes));
  }

  result.contents.resize(result.info.bytes);
  for (std::size_t offset = 0; offset < result.contents.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), &result.contents[offset], result.contents.size() - offset));
    if (count < 0) ThrowErrno("read", GetPath(name));
    if (count == 0) result.contents.resize(offset);
    offset += count;
  }
  // Access times are often disabled, so the modification time records use. It may fail: the disk may be read-only.
  if (mark_used) futimens(file.get(), nullptr);
  return result;
}

std::vector<std::string> TrustedDirectory::ListNames() const {
  // The stream closes its descriptor, so it gets one of its own.
  Descriptor stream_fd(openat(fd(), ".", kDirectoryFlags));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(stream_fd ? fdopendir(stream_fd.get()) : nullptr, closedir);
  if (!stream) ThrowErrno("list", path_);
  stream_fd.Release();
  std::vector<std::string> names;
  while (const dirent* item = readdir(stream.get())) names.emplace_back(item->d_name);
  return names;
}

std::optional<FileInfo> TrustedDirectory::Stat(const std::string& name) const {
  struct stat status{};
  if (fstatat(fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return MakeFileInfo(name, status);
  if (errno == ENOENT || errno == ESTALE) return std::nullopt;
  ThrowErrno("inspect", GetPath(name));
}

bool TrustedDirectory::Remove(const std::string& name) const {
  if (unlinkat(fd(), name.c_str(), 0) == 0) return true;
  if (errno == ENOENT || errno == ESTALE) return false;
  ThrowErrno("remove", GetPath(name));
}

mode_t TrustedDirectory::file_mode() const { return mode_ & ~(S_IXUSR | S_IXGRP | S_IXOTH); }

std::string TrustedDirectory::GetPath(std::string_view name) const {
  return name.empty() ? path_ : fmt::format("{}/{}", path_, name);
}

}  // namespace shapejit::cache
