#include "runtime/cpu/memory_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "support/error.h"

namespace shapejit {
namespace {

constexpr std::size_t kSmallPageBytes = 4096;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
// A larger block is unmapped at once: even briefly, it could starve the caller's next allocation.
constexpr std::size_t kMaxPooledBytes = std::size_t{512} << 20;
// Faulting in the largest block takes about 0.1 s, which is small beside this.
constexpr auto kIdleTimeout = std::chrono::seconds(2);
// A block that this many runs did not use belongs to an earlier phase of the program.
constexpr std::int64_t kInitialMaxIdleRuns = 256;
// After an eviction that proves premature. Three such steps reach the number of runs that fit in kIdleTimeout.
constexpr std::int64_t kIdleRunsGrowthFactor = 32;
// Each thread reports its runs in batches, so that small runs rarely take the lock.
constexpr int kRunsPerBatch = 64;

constinit std::atomic<bool> has_idle_blocks = false;

class BlockPool {
 public:
  static BlockPool& Get() {
    // Never destroyed, because other threads may outlive main. A forked child has no eviction thread, so it drops the
    // blocks.
    static BlockPool* const kPool = [] {
      pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                     [] {
                       Get().idle_blocks_.clear();
                       Get().has_eviction_thread_ = has_idle_blocks = false;
                       Get().mutex_.unlock();
                     });
      return new BlockPool;
    }();
    return *kPool;
  }

  // Returns an empty block if none fits.
  MappedBlock TakeBlock(std::size_t bytes) {
    IdleBlocks removed;  // Outlives the lock, because unmapping takes milliseconds.
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(
        idle_blocks_, [&](const IdleBlock& idle) { return IsSuitableSize(idle.block.size(), bytes); });
    if (found != idle_blocks_.end()) {
      removed = RemoveBlocks([&](const IdleBlock& idle) { return &idle == &*found; });
      return std::move(removed.front().block);
    }
    // The run count evicted a block that was still in use: this program has many small runs between its large ones.
    if (IsSuitableSize(last_eviction_.bytes, bytes) && Clock::now() < last_eviction_.expiry_time) {
      max_idle_runs_ *= kIdleRunsGrowthFactor;
      last_eviction_ = {};
    }
    // Otherwise a sequence of growing shapes would leave a block of each size.
    removed = RemoveBlocks([&](const IdleBlock& idle) { return IsSuitableSize(bytes, idle.block.size()); });
    return {};
  }

  void AddBlock(MappedBlock block) {
    const std::lock_guard lock(mutex_);
    if (!has_eviction_thread_) std::thread([this] { EvictUntilEmpty(); }).detach();
    has_eviction_thread_ = true;
    idle_blocks_.push_front({std::move(block), Clock::now() + kIdleTimeout, run_count_});
    has_idle_blocks = true;
  }

  void AddRuns(int count) {
    IdleBlocks removed;
    const std::lock_guard lock(mutex_);
    run_count_ += count;
    removed = RemoveBlocks([&](const IdleBlock& idle) { return run_count_ - idle.run_count > max_idle_runs_; });
    for (const IdleBlock& idle : removed) last_eviction_ = {idle.block.size(), idle.expiry_time};
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct IdleBlock {
    MappedBlock block;
    Clock::time_point expiry_time;
    std::int64_t run_count;  // When it was released.
  };
  using IdleBlocks = std::list<IdleBlock>;

  struct Eviction {
    std::size_t bytes = 0;
    Clock::time_point expiry_time;
  };

  // With no upper bound, small requests would keep a huge block alive.
  static bool IsSuitableSize(std::size_t block_bytes, std::size_t requested_bytes) {
    return block_bytes >= requested_bytes && block_bytes / 2 <= requested_bytes;
  }

  // Needs the lock.
  template <typename Predicate>
  IdleBlocks RemoveBlocks(Predicate should_remove) {
    IdleBlocks removed;
    for (auto next = idle_blocks_.begin(); next != idle_blocks_.end();) {
      if (const auto idle = next++; should_remove(*idle)) removed.splice(removed.end(), idle_blocks_, idle);
    }
    has_idle_blocks = !idle_blocks_.empty();
    return removed;
  }

  void EvictUntilEmpty() {
    for (bool is_empty = false; !is_empty;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(kIdleTimeout) / 4);
      IdleBlocks removed;
      const std::lock_guard lock(mutex_);
      removed = RemoveBlocks([now = Clock::now()](const IdleBlock& idle) { return idle.expiry_time <= now; });
      is_empty = idle_blocks_.empty();
      has_eviction_thread_ = !is_empty;
    }
  }

  std::mutex mutex_;
  IdleBlocks idle_blocks_;  // The most recently released, and so the most likely to be in cache, is first.
  bool has_eviction_thread_ = false;
  std::int64_t run_count_ = 0;  // Counts only while there are idle blocks.
  std::int64_t max_idle_runs_ = kInitialMaxIdleRuns;
  Eviction last_eviction_;  // By run count.
};

}  // namespace

MappedBlock::MappedBlock(std::size_t bytes) {
  const bool uses_huge_pages = bytes >= 2 * kHugePageBytes;
  const std::size_t alignment = uses_huge_pages ? kHugePageBytes : kSmallPageBytes;
  size_ = (bytes + alignment - 1) / alignment * alignment;
  const std::size_t mapped_bytes = size_ + alignment - kSmallPageBytes;
  void* mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    ThrowError(ErrorCode::kResourceExhausted, "out of memory: the intermediate results take {} bytes", bytes);
  mapping_ = {static_cast<std::byte*>(mapping), Unmap{mapped_bytes}};
  data_ = mapping_.get() + (-reinterpret_cast<std::uintptr_t>(mapping) % alignment);
  if (uses_huge_pages) madvise(data_, size_, MADV_HUGEPAGE);
}

void MappedBlock::Unmap::operator()(std::byte* mapping) const { munmap(mapping, bytes); }

namespace memory_pool {

MappedBlock AcquireBlock(std::size_t bytes) {
  MappedBlock block = BlockPool::Get().TakeBlock(bytes);
  return block.size() > 0 ? std::move(block) : MappedBlock(bytes);
}

void ReleaseBlock(MappedBlock block) noexcept {
  try {
    if (block.size() <= kMaxPooledBytes) BlockPool::Get().AddBlock(std::move(block));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no thread to evict it, it is unmapped now.
  }
}

void CountRun() {
  if (!has_idle_blocks.load(std::memory_order_relaxed)) return;
  static constinit thread_local int unreported_run_count = 0;
  if (++unreported_run_count == kRunsPerBatch) BlockPool::Get().AddRuns(std::exchange(unreported_run_count, 0));
}

}  // namespace memory_pool

}  // namespace shapejit
