#include "tests/cuda_sim/shared_memory.h"

#include <algorithm>
#include <utility>

#include "tests/cuda_sim/fault.h"

namespace cuda_sim {
namespace {

// The thread index of reads by several threads with no barrier between them.
constexpr std::uint32_t kSeveralThreads = UINT32_MAX;

void CheckOrder(const Accessor& earlier, const Accessor& later, std::int64_t offset) {
  if (earlier.HappensBefore(later)) return;
  if (earlier.block == later.block) {
    Fail(kLaunchFailed, "a race at offset {} of shared memory: a barrier is missing", offset);
  }
  Fail(kLaunchFailed, "a race with block {} at offset {} of distributed shared memory: a cluster barrier is missing",
       earlier.block, offset);
}

[[noreturn]] void FailCopyPending(std::int64_t offset) {
  Fail(kLaunchFailed, "an access to an asynchronous copy at offset {} of shared memory before WaitForCopies", offset);
}

}  // namespace

void SharedMemory::Reset(std::size_t size) {
  bytes_.assign(size, std::byte{0xff});
  histories_.clear();
  log2_granule_size_ = 2;
}

std::span<SharedMemory::History> SharedMemory::GetHistories(std::int64_t offset, int size) {
  if (offset < 0 || offset + size > std::ssize(bytes_)) {
    Fail(kIllegalAddress, "an overrun: {} bytes at offset {} of {} of shared memory", size, offset, bytes_.size());
  }
  if (size < (1 << log2_granule_size_)) {
    histories_.resize(4 * histories_.size());
    for (std::size_t byte = histories_.size(); byte-- > 0;) histories_[byte] = histories_[byte / 4];
    log2_granule_size_ = 0;
  }
  const std::size_t first = offset >> log2_granule_size_;
  const std::size_t count = size >> log2_granule_size_;
  if (histories_.size() < first + count) histories_.resize(first + count);
  return std::span(histories_).subspan(first, count);
}

std::byte* SharedMemory::Read(std::int64_t offset, int size, const Accessor& reader) {
  for (History& history : GetHistories(offset, size)) {
    if (history.is_copy_pending) FailCopyPending(offset);
    if (history.is_written) CheckOrder(history.writer, reader, offset);
    if (!std::exchange(history.is_read, true) || history.reader.HappensBefore(reader)) {
      history.reader = reader;
    } else {
      history.reader.thread = kSeveralThreads;
      history.reader.cluster_arrival_count =
          std::max(history.reader.cluster_arrival_count, reader.cluster_arrival_count);
    }
  }
  return &bytes_[offset];
}

std::byte* SharedMemory::Write(std::int64_t offset, int size, const Accessor& writer) {
  for (History& history : GetHistories(offset, size)) {
    if (history.is_copy_pending) FailCopyPending(offset);
    if (history.is_written) CheckOrder(history.writer, writer, offset);
    if (history.is_read) CheckOrder(history.reader, writer, offset);
    history = {.writer = writer, .is_written = true};
  }
  return &bytes_[offset];
}

std::byte* SharedMemory::StartCopy(std::int64_t offset, int size, const Accessor& writer) {
  std::byte* destination = Write(offset, size, writer);
  for (History& history : GetHistories(offset, size)) history.is_copy_pending = true;
  return destination;
}

void SharedMemory::FinishCopy(std::int64_t offset, int size, const Accessor& writer) {
  std::ranges::fill(GetHistories(offset, size), History{.writer = writer, .is_written = true});
}

}  // namespace cuda_sim
