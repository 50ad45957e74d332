#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace cuda_sim {

using Task = std::function<void()>;

struct Graph {
  std::vector<Task> tasks;
  bool has_allocation_nodes = false;
  std::vector<std::shared_ptr<void>> user_objects;  // The last reference to one calls its destructor.
};

struct Capture {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  int mode = 0;
  std::thread::id thread_id = std::this_thread::get_id();
  bool is_invalidated = false;
};

struct Context;

// Work is done as late as CUDA's rules allow, so that a missing wait gives a wrong result.
struct Stream {
  // Runs tasks until `count` have started since the stream was created.
  void RunUntil(std::uint64_t count);
  std::uint64_t GetQueuedCount() const { return started_count + tasks.size(); }
  bool IsLegacy() const;

  // Adds `task` to the capture, or else to the stream, after the implicit waits of the legacy default stream.
  void Queue(Task task);
  void Finish();

  Context* context = nullptr;
  bool is_blocking = true;  // Whether it synchronizes with the legacy default stream.
  std::deque<Task> tasks;
  std::uint64_t started_count = 0;
  std::unique_ptr<Capture> capture;
};

// A primary, green or ordinary context. A destroyed one keeps its address, so that each later use is an error.
struct Context {
  // A green context shares the memory of its parent, and is synchronized and destroyed with it.
  const Context& GetRoot() const { return parent != nullptr ? *parent : *this; }

  int device = 0;
  std::uint64_t id = 0;
  Context* parent = nullptr;
  bool is_destroyed = false;
  std::deque<Stream> streams;  // The legacy default stream, the per-thread one, then the others.
};

// Runs the streams' tasks, one from each in turn, as if they were concurrent.
void FinishStreams(const std::vector<Stream*>& streams);

}  // namespace cuda_sim
