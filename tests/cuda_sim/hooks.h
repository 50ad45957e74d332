#pragma once

// The interface between a simulated kernel and the simulated driver. Kernels are compiled with no standard headers.
namespace cuda_sim {

// No host address is like these, so the host cannot read device memory, nor a kernel host memory.
inline constexpr unsigned long long kSharedAddress = 0x3000'0000'0000'0000;
inline constexpr unsigned long long kGlobalAddress = 0x4000'0000'0000'0000;

// The running thread, and the driver's implementation of the functions of templates/prelude.cuh.
struct Hooks {
  unsigned thread;
  unsigned block;
  void (*barrier)();
  unsigned (*shuffle)(unsigned word, unsigned source_lane);
  void (*read)(const void* address, int size, unsigned* words);
  void (*write)(void* address, int size, const unsigned* words);
  void (*copy_async)(void* shared_address, const void* global_address);
  void (*wait_for_copies)();
  unsigned (*increment_counter)(unsigned* counter);
  unsigned (*read_coherent)(const unsigned* address);
  void (*publish_word)(void* mailbox, unsigned word);
  unsigned (*wait_for_word)(const void* mailbox);
  void (*arrive_at_cluster)();
  void (*wait_for_cluster)();
  void (*write_to_block)(void* shared_address, unsigned block_rank, unsigned word);
};

// A compiled module has one of these for each entry point NAME, called NAME_entry.
struct Entry {
  void (*run)(void* const* arguments);
  int argument_count;
  unsigned max_threads;
  unsigned cluster_size;  // 0 if the kernel declares no cluster.
  const Hooks** hooks;
};

}  // namespace cuda_sim
