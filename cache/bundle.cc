#include "cache/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <cerrno>
#include <exception>
#include <memory>
#include <optional>

#include "cache/entry.h"
#include "shapejit/error.h"

namespace shapejit::cache {
namespace {

constexpr std::string_view kFormatMember = "format";
constexpr std::string_view kFormat = "shapejit bundle 1\n";
constexpr std::string_view kFormatPrefix = "shapejit bundle ";  // The same in every release.
constexpr std::string_view kChecksumMember = "checksum";
constexpr std::uint64_t kMaxMetadataBytes = 256;  // For the two members above.
constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
constexpr mode_t kMemberMode = 0644;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

// libarchive does not check gzip's CRC, and tuning records have no checksum of their own.
class RunningChecksum {
 public:
  void AddMember(std::string_view path, std::string_view contents) {
    for (const std::string_view part : {path, contents}) hash_ = XXH3_64bits_withSeed(part.data(), part.size(), hash_);
  }
  std::string ToString() const { return fmt::format("{:016x}\n", hash_); }

 private:
  std::uint64_t hash_ = 0;
};

std::string_view GetArchiveError(const Archive& archive) {
  const char* cause = archive_error_string(archive.get());
  return cause != nullptr ? cause : "it is corrupt or truncated";
}

class BundleWriter {
 public:
  explicit BundleWriter(OutputFile& file) : file_(file) {
    CheckStatus(archive_write_set_format_ustar(archive_.get()));
    CheckStatus(archive_write_add_filter_gzip(archive_.get()));
    // Without a timestamp or padding, equal caches give equal bundles.
    CheckStatus(archive_write_set_filter_option(archive_.get(), "gzip", "timestamp", nullptr));
    CheckStatus(archive_write_set_bytes_in_last_block(archive_.get(), 1));
    CheckStatus(archive_write_open(archive_.get(), this, nullptr, Append, nullptr));
    AddMember(std::string(kFormatMember), kFormat);
  }

  void AddMember(const std::string& path, std::string_view contents) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(header.get(), path.c_str());
    archive_entry_set_mode(header.get(), AE_IFREG | kMemberMode);
    archive_entry_set_size(header.get(), static_cast<la_int64_t>(contents.size()));
    CheckStatus(archive_write_header(archive_.get(), header.get()));
    CheckStatus(archive_write_data(archive_.get(), contents.data(), contents.size()));
    checksum_.AddMember(path, contents);
  }

  void Finish() {
    AddMember(std::string(kChecksumMember), checksum_.ToString());
    CheckStatus(archive_write_close(archive_.get()));
  }

 private:
  // An exception must not unwind through libarchive.
  static la_ssize_t Append(archive* /*archive*/, void* self, const void* bytes, std::size_t size) {
    auto& writer = *static_cast<BundleWriter*>(self);
    try {
      writer.file_.Append({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      writer.exception_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void CheckStatus(la_ssize_t status) const {
    if (exception_) std::rethrow_exception(exception_);
    if (status < 0) throw Error(ErrorCode::kIo, fmt::format("cannot write a bundle: {}", GetArchiveError(archive_)));
  }

  OutputFile& file_;
  std::exception_ptr exception_;
  RunningChecksum checksum_;
  Archive archive_{archive_write_new(), archive_write_free};  // Last, since freeing it may call Append.
};

// One pass over a bundle. Members are read into memory; libarchive extracts no file.
class BundleReader {
 public:
  BundleReader(int fd, std::string path, const CacheUsage& limit) : path_(std::move(path)), limit_(limit) {
    if (lseek(fd, 0, SEEK_SET) != 0) ThrowErrno("read", path_);
    archive_read_support_format_tar(archive_.get());
    archive_read_support_filter_gzip(archive_.get());
    if (archive_read_open_fd(archive_.get(), fd, kBlockBytes) != ARCHIVE_OK) {
      ThrowImportError(fmt::format("it is not a shapejit bundle ({})", GetArchiveError(archive_)));
    }
  }

  // Reads the first member.
  std::string ReadFormat() {
    std::string format = ReadNextHeader() && member_ == kFormatMember ? ReadContents(kMaxMetadataBytes) : "";
    if (!format.starts_with(kFormatPrefix)) ThrowImportError("it is not a shapejit bundle");
    return format;
  }

  void Visit(const MemberFn& visit) {
    if (ReadFormat() != kFormat) ThrowImportError("it has the format of another release");
    while (ReadNextHeader()) {
      if (member_ == kChecksumMember) {
        const std::string expected = checksum_.ToString();
        if (ReadContents(kMaxMetadataBytes) != expected) ThrowImportError("its checksum is wrong");
        if (ReadNextHeader()) ThrowImportError("it has members after its checksum");
        return;
      }
      VisitMember(visit);
    }
    ThrowImportError("it is truncated");
  }

 private:
  [[noreturn]] void ThrowImportError(std::string_view cause, ErrorCode code = ErrorCode::kInvalidArgument) const {
    throw Error(code, fmt::format("cannot import {}: {}", path_, cause));
  }

  bool ReadNextHeader() {
    archive_entry* header = nullptr;
    const int status = archive_read_next_header(archive_.get(), &header);
    if (status == ARCHIVE_EOF) return false;
    if (status != ARCHIVE_OK) ThrowImportError(GetArchiveError(archive_));
    const char* path = archive_entry_pathname(header);
    member_ = path != nullptr ? path : "";
    size_ = archive_entry_size(header);
    if (archive_entry_filetype(header) != AE_IFREG || archive_entry_hardlink(header) != nullptr) {
      ThrowImportError(fmt::format("'{}' is not a regular file", member_));
    }
    return true;
  }

  std::string ReadContents(std::uint64_t max_bytes) {
    if (size_ > max_bytes) {
      ThrowImportError(fmt::format("'{}' is larger than {} bytes", member_, max_bytes), ErrorCode::kResourceExhausted);
    }
    // Grows as data arrives, so that the size in a header cannot force a large allocation.
    std::string contents;
    while (contents.size() < size_) {
      const std::size_t offset = contents.size();
      contents.resize(std::min<std::uint64_t>(size_, offset + kBlockBytes));
      const la_ssize_t count = archive_read_data(archive_.get(), &contents[offset], contents.size() - offset);
      if (count <= 0) ThrowImportError(GetArchiveError(archive_));
      contents.resize(offset + count);
    }
    checksum_.AddMember(member_, contents);
    return contents;
  }

  void VisitMember(const MemberFn& visit) {
    const std::string directory_name = member_.substr(0, member_.find('/'));
    const std::string name = member_.substr(std::min(directory_name.size() + 1, member_.size()));
    const Subdirectory subdirectory =
        directory_name == GetSubdirectoryName(Subdirectory::kTuning) ? Subdirectory::kTuning : Subdirectory::kKernels;
    if (directory_name != GetSubdirectoryName(subdirectory) || !IsValidFileName(subdirectory, name)) {
      ThrowImportError(fmt::format("'{}' is neither an entry nor a tuning record", member_));
    }

    CacheUsage& total = subdirectory == Subdirectory::kKernels ? kernels_ : records_;
    if (++total.entries > limit_.entries || size_ > limit_.bytes - total.bytes) {
      ThrowImportError(fmt::format("it exceeds the cache's limits of {} bytes and {} entries (SHAPEJIT_CACHE_MAX_SIZE, "
                                   "SHAPEJIT_CACHE_MAX_ENTRIES)",
                                   limit_.bytes, limit_.entries),
                       ErrorCode::kResourceExhausted);
    }
    total.bytes += size_;

    const std::string contents = ReadContents(kMaxFileBytes);
    if (subdirectory == Subdirectory::kKernels) {
      if (const auto entry = DecodeEntry(name, contents); !entry)
        ThrowImportError(fmt::format("'{}' is unusable: {}", member_, DescribeDecodeError(entry.error())));
    }
    visit(subdirectory, name, contents);
  }

  std::string path_;
  CacheUsage limit_;
  CacheUsage kernels_;
  CacheUsage records_;
  RunningChecksum checksum_;
  std::string member_;
  std::uint64_t size_ = 0;
  Archive archive_{archive_read_new(), archive_read_free};
};

void RequireRegularOrMissing(const std::filesystem::path& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} is not a regular file, as a bundle must be", path.native()));
  }
}

// `cache export m.hlo` and `cache export backup.tar.gz` are easy mistakes. An empty file, as from mktemp, is accepted.
void RequireBundleOrMissing(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return;
  if (!file) ThrowErrno("read", path.native());
  if (lseek(file.get(), 0, SEEK_END) == 0) return;
  try {
    BundleReader(file.get(), path, {}).ReadFormat();
  } catch (const Error&) {
    throw Error(ErrorCode::kInvalidArgument, fmt::format("will not replace {}: it is not a bundle", path.native()));
  }
}

}  // namespace

void WriteBundle(const std::filesystem::path& path, const std::function<void(const MemberFn& add)>& produce) {
  if (!ResolveOutputTarget(path).is_stream) RequireBundleOrMissing(path);
  OutputFile file(path);
  BundleWriter writer(file);
  produce([&](Subdirectory subdirectory, const std::string& name, std::string_view contents) {
    writer.AddMember(fmt::format("{}/{}", GetSubdirectoryName(subdirectory), name), contents);
  });
  writer.Finish();
  file.Sync();
  file.Publish();
}

void ReadBundle(const std::filesystem::path& path, const CacheUsage& limit, const MemberFn& visit) {
  RequireRegularOrMissing(path);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) ThrowErrno("open", path.native());
  BundleReader(file.get(), path, limit).Visit([](Subdirectory, const std::string&, std::string_view) {});
  BundleReader(file.get(), path, limit).Visit(visit);
}

}  // namespace shapejit::cache
