#include "tests/cuda_sim/grid.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <unordered_set>

#include "tests/cuda_sim/fault.h"
#include "tests/cuda_sim/fiber.h"
#include "tests/cuda_sim/global_races.h"
#include "tests/cuda_sim/shared_memory.h"
#include "tests/cuda_sim/warp_trace.h"

namespace cuda_sim {
namespace {

// A larger cluster needs a function attribute that the simulator does not model.
constexpr unsigned kMaxClusterSize = 8;
// Enough to interleave blocks, and too few for a kernel to rely on blocks that have not started.
constexpr unsigned kMaxResidentClusters = 3;
// Each resident thread has a stack. One cluster is resident even if it has more threads.
constexpr unsigned kMaxResidentThreads = 2048;
constexpr int kAsyncCopySize = 16;

std::atomic<Counters*> active_counters = nullptr;
std::minstd_rand random_engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp): a failure must be reproducible.

std::vector<unsigned> MakePermutation(unsigned count) {
  std::vector<unsigned> permutation(count);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::ranges::shuffle(permutation, random_engine);
  return permutation;
}

std::uint64_t ToInteger(const void* address) { return reinterpret_cast<std::uint64_t>(address); }
std::int64_t GetSharedOffset(const void* address) {
  return static_cast<std::int64_t>(ToInteger(address) - kSharedAddress);
}
bool IsShared(const void* address) { return std::abs(GetSharedOffset(address)) <= UINT32_MAX; }

void CheckAlignment(const void* address, int size) {
  if ((ToInteger(address) & (size - 1)) != 0) {
    Fail(kMisalignedAddress, "a misaligned access of {} bytes at {}", size, address);
  }
}

enum class State : std::uint8_t { kReady, kAtShuffle, kAtBarrier, kAtClusterBarrier, kAtMailbox, kExited };

struct Thread {
  Fiber fiber;
  Accessor accessor;
  State state = State::kReady;
  unsigned shuffle_word = 0;
  unsigned source_lane = 0;
  std::uint64_t barrier_call_site = 0;
  const void* mailbox = nullptr;
  const void* base_frame = nullptr;
  std::vector<std::int64_t> pending_copy_offsets;
};

struct Cluster;

struct Block {
  Cluster* cluster = nullptr;
  std::vector<Thread> threads;
  SharedMemory shared_memory;
  unsigned barrier_thread_count = 0;
  unsigned exited_thread_count = 0;
  // The cluster barriers that the block must wait for before it exits, because peers wrote to it before those.
  unsigned required_wait_count = 0;
};

struct Cluster {
  std::vector<Block> blocks;
  std::uint64_t arrival_count = 0;  // Over all threads and all cluster barriers.
  unsigned running_block_count = 0;
};

struct Warp {
  Block* block;
  std::span<Thread> lanes;
  WarpTrace trace;
};

class Runner {
 public:
  Runner(const Grid& grid, Memory& memory)
      : grid_(grid), memory_(memory), cluster_size_(std::max(grid.entry->cluster_size, 1U)), races_(cluster_size_) {
    current_runner = this;
    *grid.entry->hooks = &hooks_;
  }

  // Each sweep runs the resident warps in a new order, each until it blocks, and skips some so that blocks drift apart.
  void Run() {
    if (counters_ != nullptr) ++counters_->launch_count;
    unstarted_clusters_ = MakePermutation(grid_.blocks / cluster_size_);
    AllocateResidentClusters();
    std::vector<Warp*> order;
    for (Warp& warp : warps_) order.push_back(&warp);
    for (bool is_stalled = false; StartClusters();) {
      std::ranges::shuffle(order, random_engine);
      std::ranges::shuffle(lane_order_, random_engine);
      const Block* skipped_block = is_stalled ? nullptr : order.front()->block;
      bool has_progressed = false;
      for (Warp* warp : order) {
        if (warp->block != skipped_block) has_progressed |= RunWarp(*warp);
      }
      if (is_stalled && !has_progressed) FailStalled();
      is_stalled = !has_progressed;
    }
  }

 private:
  // Scheduling.

  unsigned GetClusterThreadCount() const { return cluster_size_ * grid_.threads; }

  void AllocateResidentClusters() {
    const std::size_t limit = std::clamp(kMaxResidentThreads / GetClusterThreadCount(), 1U, kMaxResidentClusters);
    clusters_.resize(std::min(limit, unstarted_clusters_.size()));
    for (Cluster& cluster : clusters_) {
      cluster.blocks.resize(cluster_size_);
      for (Block& block : cluster.blocks) {
        block.cluster = &cluster;
        block.threads = std::vector<Thread>(grid_.threads);
        for (unsigned first = 0; first < grid_.threads; first += kWarpSize) {
          const unsigned lane_count = std::min(kWarpSize, grid_.threads - first);
          warps_.push_back({&block, std::span(block.threads).subspan(first, lane_count), {}});
        }
      }
    }
  }

  // Replaces the clusters that have exited. Returns whether any cluster is running.
  bool StartClusters() {
    for (Cluster& cluster : clusters_) {
      if (cluster.running_block_count > 0 || unstarted_clusters_.empty()) continue;
      cluster.arrival_count = 0;
      cluster.running_block_count = cluster_size_;
      for (unsigned index = unstarted_clusters_.back() * cluster_size_; Block& block : cluster.blocks) {
        StartBlock(block, index++);
      }
      unstarted_clusters_.pop_back();
    }
    return std::ranges::any_of(clusters_, [](const Cluster& cluster) { return cluster.running_block_count > 0; });
  }

  void StartBlock(Block& block, unsigned block_index) const {
    block.shared_memory.Reset(grid_.shared_bytes);
    block.exited_thread_count = 0;
    block.required_wait_count = 0;
    for (unsigned thread_index = 0; Thread& thread : block.threads) {
      thread.accessor = {.block = block_index, .thread = thread_index++};
      thread.state = State::kReady;
      thread.pending_copy_offsets.clear();
    }
  }

  bool IsRunnable(const Block& block, const Thread& thread) const {
    if (thread.state == State::kAtMailbox) return published_mailboxes_.contains(thread.mailbox);
    if (thread.state != State::kAtClusterBarrier) return thread.state == State::kReady;
    return block.cluster->arrival_count >=
           std::uint64_t{thread.accessor.cluster_arrival_count} * GetClusterThreadCount();
  }

  // Returns whether any lane ran.
  bool RunWarp(Warp& warp) {
    Block& block = *warp.block;
    bool has_progressed = false;
    do {
      for (const unsigned lane : lane_order_) {
        if (lane >= warp.lanes.size() || !IsRunnable(block, warp.lanes[lane])) continue;
        ResumeThread(warp, warp.lanes[lane]);
        has_progressed = true;
      }
      if (counters_ != nullptr && !std::ranges::contains(warp.lanes, State::kAtMailbox, &Thread::state)) {
        warp.trace.Flush(*counters_);
      }
    } while (has_progressed && CompleteShuffle(warp));
    if (has_progressed && block.barrier_thread_count + block.exited_thread_count == grid_.threads) {
      block.barrier_thread_count > 0 ? CompleteBarrier(block) : FinishBlock(block);
    }
    return has_progressed;
  }

  void ResumeThread(Warp& warp, Thread& thread) {
    warp_ = &warp;
    thread_ = &thread;
    hooks_.thread = thread.accessor.thread;
    hooks_.block = thread.accessor.block;
    thread.fiber.Resume(RunThread);
    if (fault_) Fail(fault_->code, "{}, in block {}, thread {}", fault_->what(), hooks_.block, hooks_.thread);
    if (thread.state == State::kExited) thread.fiber.Release();
  }

  static void RunThread() {
    Runner& runner = *current_runner;
    runner.thread_->base_frame = __builtin_frame_address(0);
    runner.grid_.entry->run(runner.grid_.arguments.data());
    ++runner.warp_->block->exited_thread_count;
    runner.SuspendThread(State::kExited);
  }

  void SuspendThread(State state) {
    thread_->state = state;
    thread_->fiber.Suspend();
  }

  static bool CompleteShuffle(Warp& warp) {
    const auto lane_count = std::ranges::count(warp.lanes, State::kAtShuffle, &Thread::state);
    if (lane_count == 0) return false;
    if (lane_count != kWarpSize) {
      if (std::ranges::contains(warp.lanes, State::kAtMailbox, &Thread::state) ||
          std::ranges::contains(warp.lanes, State::kAtClusterBarrier, &Thread::state)) {
        return false;
      }
      Fail(kLaunchFailed, "a divergent shuffle: only {} lanes of a warp reach it", lane_count);
    }
    std::array<unsigned, kWarpSize> words{};
    std::ranges::transform(warp.lanes, words.begin(), &Thread::shuffle_word);
    for (Thread& thread : warp.lanes) {
      thread.shuffle_word = words[thread.source_lane % kWarpSize];
      thread.state = State::kReady;
    }
    return true;
  }

  static void CompleteBarrier(Block& block) {
    const std::uint64_t call_site =
        std::ranges::find(block.threads, State::kAtBarrier, &Thread::state)->barrier_call_site;
    for (Thread& thread : block.threads) {
      if (thread.state != State::kAtBarrier || thread.barrier_call_site != call_site) {
        Fail(kLaunchFailed, "a divergent barrier: thread {} of block {} {}", thread.accessor.thread,
             thread.accessor.block, thread.state == State::kExited ? "has returned" : "waits at another");
      }
      thread.state = State::kReady;
      ++thread.accessor.barrier_count;
    }
    block.barrier_thread_count = 0;
  }

  void FinishBlock(Block& block) const {
    const auto has_waited = [&](const Thread& thread) {
      return thread.accessor.cluster_wait_count >= block.required_wait_count;
    };
    if (std::ranges::none_of(block.threads, has_waited)) FailWriteToExitedBlock(block);
    Cluster& cluster = *block.cluster;
    if (--cluster.running_block_count == 0 && cluster.arrival_count % GetClusterThreadCount() != 0) {
      FailDivergentCluster(cluster);
    }
  }

  [[noreturn]] static void FailWriteToExitedBlock(const Block& block) {
    Fail(kLaunchFailed,
         "a write to the shared memory of block {}, which may have exited: no cluster barrier follows it",
         block.threads[0].accessor.block);
  }

  [[noreturn]] void FailDivergentCluster(const Cluster& cluster) const {
    Fail(kLaunchFailed, "a divergent cluster barrier: only {} of the {} threads of cluster {} arrive",
         cluster.arrival_count % GetClusterThreadCount(), GetClusterThreadCount(),
         cluster.blocks[0].threads[0].accessor.block / cluster_size_);
  }

  // No resident thread can run. A wait for a mailbox is the cause if there is one, because it stalls barriers too.
  [[noreturn]] void FailStalled() const {
    for (const Warp& warp : warps_) {
      const auto thread = std::ranges::find(warp.lanes, State::kAtMailbox, &Thread::state);
      if (thread == warp.lanes.end()) continue;
      Fail(
          kLaunchFailed,
          "a deadlock: thread {} of block {} waits for the mailbox at {}, which no resident block publishes; {} blocks "
          "have not started",
          thread->accessor.thread, thread->accessor.block, thread->mailbox, unstarted_clusters_.size() * cluster_size_);
    }
    FailDivergentCluster(*std::ranges::max_element(clusters_, {}, &Cluster::running_block_count));
  }

  // Memory accesses of the running thread.

  // Returns a hash of the return addresses on the kernel's stack. A GPU inlines every call, so this identifies one of
  // its instructions. Kernels are compiled with frame pointers.
  std::uint64_t GetCallSite() const {
    std::uint64_t hash = 0;
    for (void* const* frame = hook_frame_; frame != thread_->base_frame; frame = static_cast<void* const*>(frame[0])) {
      hash = (hash ^ ToInteger(frame[1])) * 0x100000001b3;  // The prime of FNV-1a.
    }
    return hash;
  }

  void TraceAccess(WarpTrace::Kind kind, const void* address, int size) {
    if (counters_ == nullptr) return;
    warp_->trace.RecordAccess(GetCallSite(), kind, hooks_.thread % kWarpSize, ToInteger(address), size);
  }

  std::byte* AccessGlobal(WarpTrace::Kind kind, const void* address, int size) {
    CheckAlignment(address, size);
    TraceAccess(kind, address, size);
    return memory_.Find(grid_.device, address, size);
  }

  const std::byte* ReadGlobal(const void* address, int size) {
    const std::byte* bytes = AccessGlobal(WarpTrace::Kind::kGlobalRead, address, size);
    races_.CheckRead(ToInteger(address), size, thread_->accessor);
    return bytes;
  }

  // Returns the offset of `address` in shared memory.
  std::int64_t AccessShared(const void* address, int size) {
    if (!IsShared(address)) Fail(kIllegalAddress, "{} is not an address in shared memory", address);
    CheckAlignment(address, size);
    TraceAccess(WarpTrace::Kind::kShared, address, size);
    return GetSharedOffset(address);
  }

  SharedMemory& GetSharedMemory() const { return warp_->block->shared_memory; }

  // The hooks.

  void Barrier() {
    thread_->barrier_call_site = GetCallSite();
    ++warp_->block->barrier_thread_count;
    SuspendThread(State::kAtBarrier);
  }

  unsigned Shuffle(unsigned word, unsigned source_lane) {
    thread_->shuffle_word = word;
    thread_->source_lane = source_lane;
    SuspendThread(State::kAtShuffle);
    return thread_->shuffle_word;
  }

  void Read(const void* address, int size, unsigned* words) {
    words[0] = 0;
    const std::byte* source = IsShared(address)
                                  ? GetSharedMemory().Read(AccessShared(address, size), size, thread_->accessor)
                                  : ReadGlobal(address, size);
    std::memcpy(words, source, size);
  }

  void Write(void* address, int size, const unsigned* words) {
    if (IsShared(address)) {
      std::memcpy(GetSharedMemory().Write(AccessShared(address, size), size, thread_->accessor), words, size);
      return;
    }
    std::memcpy(AccessGlobal(WarpTrace::Kind::kGlobalWrite, address, size), words, size);
    if (grid_.blocks > 1) races_.RecordWrite(ToInteger(address), size, thread_->accessor);
  }

  void CopyAsync(void* shared_address, const void* global_address) {
    const std::int64_t offset = AccessShared(shared_address, kAsyncCopySize);
    const std::byte* source = ReadGlobal(global_address, kAsyncCopySize);
    std::memcpy(GetSharedMemory().StartCopy(offset, kAsyncCopySize, thread_->accessor), source, kAsyncCopySize);
    thread_->pending_copy_offsets.push_back(offset);
  }

  void WaitForCopies() {
    for (const std::int64_t offset : thread_->pending_copy_offsets) {
      GetSharedMemory().FinishCopy(offset, kAsyncCopySize, thread_->accessor);
    }
    thread_->pending_copy_offsets.clear();
  }

  unsigned IncrementCounter(unsigned* counter) {
    auto& value = *reinterpret_cast<unsigned*>(AccessGlobal(WarpTrace::Kind::kGlobalWrite, counter, sizeof(*counter)));
    if (incremented_counters_.insert(counter).second && value != 0) {
      Fail(kLaunchFailed, "the counter at {:#x} was not zeroed: it starts at {}", ToInteger(counter), value);
    }
    races_.RecordIncrement(ToInteger(counter), thread_->accessor);
    return value++;
  }

  unsigned ReadCoherent(const unsigned* address) {
    return *reinterpret_cast<const unsigned*>(ReadGlobal(address, sizeof(*address)));
  }

  std::uint64_t& AccessMailbox(WarpTrace::Kind kind, const void* mailbox) {
    auto& contents = *reinterpret_cast<std::uint64_t*>(AccessGlobal(kind, mailbox, sizeof(std::uint64_t)));
    if (contents != 0 && !published_mailboxes_.contains(mailbox)) {
      Fail(kLaunchFailed, "the mailbox at {} was not zeroed: it starts at {:#x}", mailbox, contents);
    }
    return contents;
  }

  void PublishWord(void* mailbox, unsigned word) {
    AccessMailbox(WarpTrace::Kind::kGlobalWrite, mailbox) = (std::uint64_t{1} << 32) | word;
    if (!published_mailboxes_.insert(mailbox).second)
      Fail(kLaunchFailed, "the mailbox at {} is published twice", mailbox);
  }

  unsigned WaitForWord(const void* mailbox) {
    const std::uint64_t& contents = AccessMailbox(WarpTrace::Kind::kGlobalRead, mailbox);
    thread_->mailbox = mailbox;
    if (contents == 0) SuspendThread(State::kAtMailbox);
    return static_cast<unsigned>(contents);
  }

  void ArriveAtCluster() {
    if (!grid_.supports_clusters) Fail(kLaunchFailed, "a cluster barrier needs sm_90 or later");
    Accessor& accessor = thread_->accessor;
    if (accessor.cluster_arrival_count++ != accessor.cluster_wait_count) {
      Fail(kLaunchFailed, "a divergent cluster barrier: two arrivals with no wait between them");
    }
    ++warp_->block->cluster->arrival_count;
  }

  void WaitForCluster() {
    Accessor& accessor = thread_->accessor;
    if (accessor.cluster_arrival_count == accessor.cluster_wait_count) {
      Fail(kLaunchFailed, "a divergent cluster barrier: a wait with no arrival");
    }
    SuspendThread(State::kAtClusterBarrier);
    ++accessor.cluster_wait_count;
  }

  // The checks use the barriers that the threads have passed, so they do not depend on the order of execution.
  void WriteToBlock(void* shared_address, unsigned block_rank, unsigned word) {
    if (!grid_.supports_clusters) Fail(kLaunchFailed, "distributed shared memory needs sm_90 or later");
    if (block_rank >= cluster_size_) {
      Fail(kIllegalAddress, "a write to block rank {} of a cluster of {}", block_rank, cluster_size_);
    }
    const Accessor& writer = thread_->accessor;
    Block& target = warp_->block->cluster->blocks[block_rank];
    if (&target != warp_->block) {
      if (writer.cluster_wait_count == 0) {
        Fail(kLaunchFailed, "a write to the shared memory of block {}, which may not have arrived at a cluster barrier",
             target.threads[0].accessor.block);
      }
      if (target.exited_thread_count == grid_.threads) FailWriteToExitedBlock(target);
      target.required_wait_count = std::max(target.required_wait_count, writer.cluster_arrival_count + 1);
    }
    const std::int64_t offset = AccessShared(shared_address, sizeof(word));
    std::memcpy(target.shared_memory.Write(offset, sizeof(word), writer), &word, sizeof(word));
  }

  // Calls a hook from a kernel. An exception cannot unwind the kernel's frames, so a Fault abandons the fiber.
  template <auto kHook, typename Result, typename... Arguments>
  static Result CallHook(Arguments... arguments) {
    Runner& runner = *current_runner;
    runner.hook_frame_ = static_cast<void* const*>(__builtin_frame_address(0));
    try {
      return (runner.*kHook)(arguments...);
    } catch (const Fault& fault) {
      runner.fault_ = fault;
    }
    runner.SuspendThread(State::kExited);
    std::abort();
  }

  static inline Runner* current_runner = nullptr;

  const Grid& grid_;
  Memory& memory_;
  unsigned cluster_size_;
  Counters* counters_ = active_counters;
  Hooks hooks_{.barrier = CallHook<&Runner::Barrier>,
               .shuffle = CallHook<&Runner::Shuffle>,
               .read = CallHook<&Runner::Read>,
               .write = CallHook<&Runner::Write>,
               .copy_async = CallHook<&Runner::CopyAsync>,
               .wait_for_copies = CallHook<&Runner::WaitForCopies>,
               .increment_counter = CallHook<&Runner::IncrementCounter>,
               .read_coherent = CallHook<&Runner::ReadCoherent>,
               .publish_word = CallHook<&Runner::PublishWord>,
               .wait_for_word = CallHook<&Runner::WaitForWord>,
               .arrive_at_cluster = CallHook<&Runner::ArriveAtCluster>,
               .wait_for_cluster = CallHook<&Runner::WaitForCluster>,
               .write_to_block = CallHook<&Runner::WriteToBlock>};

  std::vector<unsigned> unstarted_clusters_;
  std::vector<Cluster> clusters_;
  std::vector<Warp> warps_;
  std::vector<unsigned> lane_order_ = MakePermutation(kWarpSize);

  GlobalRaceDetector races_;
  std::unordered_set<const void*> incremented_counters_;
  std::unordered_set<const void*> published_mailboxes_;

  // The running thread.
  Warp* warp_ = nullptr;
  Thread* thread_ = nullptr;
  void* const* hook_frame_ = nullptr;
  std::optional<Fault> fault_;
};

}  // namespace

void cudaSimSetCounters(Counters* counters) { active_counters = counters; }

void CheckClusterSize(const Grid& grid) {
  const unsigned cluster_size = grid.entry->cluster_size;
  if (cluster_size == 0) return;
  if (!grid.supports_clusters) Fail(kInvalidClusterSize, "a cluster of {} blocks needs sm_90 or later", cluster_size);
  if (cluster_size > kMaxClusterSize) {
    Fail(kInvalidClusterSize, "a cluster of {} blocks exceeds the limit of {}", cluster_size, kMaxClusterSize);
  }
  if (grid.blocks % cluster_size != 0) {
    Fail(kInvalidClusterSize, "a grid of {} blocks is not a multiple of the cluster size {}", grid.blocks,
         cluster_size);
  }
}

void RunGrid(const Grid& grid, Memory& memory) { Runner(grid, memory).Run(); }

}  // namespace cuda_sim
