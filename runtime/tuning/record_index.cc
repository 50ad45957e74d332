#include "runtime/tuning/record_index.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/stat.h>

#include <atomic>
#include <ctime>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "runtime/tuning/record.h"
#include "shapejit/error.h"
#include "support/log.h"

namespace shapejit {
namespace {

// Two changes within one tick of a file system's clock get the same timestamp, and the coarsest tick is 2 seconds.
constexpr std::time_t kTimestampResolutionSeconds = 2;

// The device, the inode and the change time.
using DirectoryStamp = std::tuple<dev_t, ino_t, std::time_t, std::int64_t>;

struct RecordIndex {
  std::optional<DirectoryStamp> stamp;  // Unset if it was too recent to reveal the next change.
  std::map<std::string, std::optional<std::int64_t>> thread_count_by_name;  // Unset for a corrupt record.
  ThreadCounts thread_counts;
};

// Guards the map of indexes, and is never held across disk access. fork takes it, so that a child finds it unlocked.
constinit std::mutex index_mutex;
[[maybe_unused]] const int kIndexForkHandlers =
    pthread_atfork([] { index_mutex.lock(); }, [] { index_mutex.unlock(); }, [] { index_mutex.unlock(); });

// Requires `index_mutex`. The map is never destroyed, because other threads may compile during exit.
std::shared_ptr<const RecordIndex>& GetIndexSlot(const std::string& path) {
  static constinit std::map<std::string, std::shared_ptr<const RecordIndex>>* indexes = nullptr;
  if (indexes == nullptr) indexes = new std::map<std::string, std::shared_ptr<const RecordIndex>>;
  std::shared_ptr<const RecordIndex>& slot = (*indexes)[path];
  if (!slot) slot = std::make_shared<RecordIndex>();
  return slot;
}

std::optional<std::int64_t> ReadThreadCount(const cache::TrustedDirectory& directory, const std::string& name,
                                            LogLevel failure_level) try {
  return directory.Read(name).transform([](const cache::File& file) { return DecodeRecord(file.contents).threads; });
} catch (const Error& error) {
  Log(failure_level, "tuning: {} is not used: {}", directory.GetPath(name), error.what());
  return std::nullopt;
}

// A record's name determines its thread count, so the counts in `previous` stay valid.
RecordIndex BuildIndex(const cache::TrustedDirectory& directory, const RecordIndex& previous) {
  RecordIndex index;
  const std::string suffix = GetRecordName("", 1);
  for (const std::string& name : directory.ListNames()) {
    if (!name.ends_with(suffix) || !IsValidFileName(cache::Subdirectory::kTuning, name)) continue;
    const auto known = previous.thread_count_by_name.find(name);
    const bool is_new = known == previous.thread_count_by_name.end();
    std::optional<std::int64_t> thread_count = is_new ? std::nullopt : known->second;
    if (!thread_count) thread_count = ReadThreadCount(directory, name, is_new ? LogLevel::kWarning : LogLevel::kDebug);
    if (thread_count) index.thread_counts.insert(*thread_count);
    index.thread_count_by_name.emplace(name, thread_count);
  }
  return index;
}

}  // namespace

ThreadCounts GetVersion1ThreadCounts(const cache::CacheDirectory& cache_directory) {
  const std::string path =
      fmt::format("{}/{}", cache_directory.path(), GetSubdirectoryName(cache::Subdirectory::kTuning));
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  const DirectoryStamp stamp = {status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  std::unique_lock lock(index_mutex);
  const std::shared_ptr<const RecordIndex> previous = GetIndexSlot(path);
  lock.unlock();
  if (previous->stamp == stamp) return previous->thread_counts;

  const bool is_stamp_final = std::time(nullptr) > status.st_ctim.tv_sec + kTimestampResolutionSeconds;
  const auto index = std::make_shared<RecordIndex>();
  try {
    if (const auto directory = cache_directory.Open(cache::Subdirectory::kTuning))
      *index = BuildIndex(*directory, *previous);
    if (is_stamp_final) index->stamp = stamp;
  } catch (const Error& error) {
    static constinit std::atomic_flag has_warned;
    Log(has_warned.test_and_set() ? LogLevel::kDebug : LogLevel::kWarning, "tuning: the records in {} are not used: {}",
        path, error.what());
  }
  lock.lock();
  GetIndexSlot(path) = index;
  return index->thread_counts;
}

}  // namespace shapejit
