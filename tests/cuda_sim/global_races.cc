#include "tests/cuda_sim/global_races.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "tests/cuda_sim/fault.h"

namespace cuda_sim {

void GlobalRaceDetector::RecordWrite(std::uint64_t address, int size, const Accessor& writer) {
  if (!is_last_event_write_ || events_.back() != writer) events_.push_back(writer);
  is_last_event_write_ = true;
  std::fill_n(&writes_[address / kPageSize][address % kPageSize], size, events_.size() - 1);
}

void GlobalRaceDetector::RecordIncrement(std::uint64_t counter, const Accessor& accessor) {
  increments_[accessor.block][counter].push_back(events_.size());
  events_.push_back(accessor);
  is_last_event_write_ = false;
}

void GlobalRaceDetector::CheckRead(std::uint64_t address, int size, const Accessor& reader) const {
  const auto page = writes_.find(address / kPageSize);
  if (page == writes_.end()) return;
  for (EventIndex previous = 0; const EventIndex write : std::span(page->second).subspan(address % kPageSize, size)) {
    if (write == 0 || write == previous) continue;
    if (!IsOrdered(write, reader)) {
      Fail(kLaunchFailed, "a race in global memory: no counter orders the read of {:#x} after the write by block {}",
           address, events_[write].block);
    }
    previous = write;
  }
}

bool GlobalRaceDetector::IsOrdered(EventIndex write, const Accessor& reader) const {
  const Accessor& writer = events_[write];
  if (writer.block == reader.block) return true;
  if (writer.block / cluster_size_ == reader.block / cluster_size_ && writer.HappensBefore(reader)) return true;
  if (!increments_.contains(writer.block) || !increments_.contains(reader.block)) return false;

  const auto& writer_increments = increments_.at(writer.block);
  for (const auto& [counter, acquires] : increments_.at(reader.block) | std::views::reverse) {
    const auto releases = writer_increments.find(counter);
    if (releases == writer_increments.end()) continue;
    const auto first_release = std::ranges::find_if(releases->second, [&](EventIndex release) {
      return write < release && writer.HappensBefore(events_[release]);
    });
    if (first_release == releases->second.end()) continue;
    const auto is_between = [&](EventIndex acquire) {
      return *first_release < acquire && events_[acquire].HappensBefore(reader);
    };
    if (std::ranges::any_of(acquires | std::views::reverse, is_between)) return true;
  }
  return false;
}

}  // namespace cuda_sim
