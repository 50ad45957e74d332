#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdint>
#include <vector>

namespace cuda_sim {

// A simulated thread's stack and registers. Unlike boost::context::fiber it is never unwound, so kernels need no unwind
// tables, and a fault simply abandons it. It must not move while it is active. Not thread-safe.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() { Release(); }

  // Continues from the last Suspend, or calls `body` if the fiber is not active. `body` must not return.
  void Resume(void (*body)()) {
    if (stack_top_ == nullptr) {
      stack_top_ = AllocateStack();
      body_ = body;
      context_ = boost::context::detail::make_fcontext(stack_top_, kStackSize, Enter);
    }
    context_ = boost::context::detail::jump_fcontext(context_, this).fctx;
  }

  // Returns from Resume.
  void Suspend() { context_ = boost::context::detail::jump_fcontext(context_, nullptr).fctx; }

  // Abandons a suspended fiber, and frees its stack for the next.
  void Release() {
    if (stack_top_ != nullptr) free_stacks.push_back(stack_top_);
    stack_top_ = nullptr;
  }

 private:
  static constexpr std::size_t kStackSize = 1 << 20;

  static void Enter(boost::context::detail::transfer_t transfer) {
    auto* fiber = static_cast<Fiber*>(transfer.data);
    fiber->context_ = transfer.fctx;
    fiber->body_();
  }

  // Mapping a stack costs far more than running a thread, so stacks are never unmapped.
  static void* AllocateStack() {
    if (free_stacks.empty()) {
      // Stacks that all start at the same offset in a page would evict each other from the cache.
      static unsigned stack_count = 0;
      const std::size_t offset = std::size_t{stack_count++ % 16} * 256;
      return static_cast<char*>(boost::context::protected_fixedsize_stack(kStackSize).allocate().sp) - offset;
    }
    void* stack_top = free_stacks.back();
    free_stacks.pop_back();
    return stack_top;
  }

  // Never destroyed: the destructors of static objects run kernels.
  static inline std::vector<void*>& free_stacks = *new std::vector<void*>;

  void* stack_top_ = nullptr;
  void (*body_)() = nullptr;
  // The fiber's context while it is suspended, and its caller's while it runs.
  boost::context::detail::fcontext_t context_ = nullptr;
};

}  // namespace cuda_sim
