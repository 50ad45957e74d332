#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/x86/emitters/loop_nest.h"

namespace shapejit::codegen::x86 {

// The points of a stage's iteration space that one vector covers.
struct VectorPosition {
  const Lanes& lanes;
  LaneMask mask;           // The lanes that are within bounds.
  int unrolled_axis = -1;  // A load that is contiguous along this axis, and not along the lanes, is transposed.
};

// Emits the loads and stores of a stage. access.cc explains how the method is chosen.
class MemoryAccessor {
 public:
  // `streamed_buffers` is the result of ChooseStreamedBuffers().
  MemoryAccessor(VectorBuilder& builder, const LoopNest& nest, const Kernel& kernel,
                 std::vector<bool> streamed_buffers);

  // `dynamic_offset`, if given, holds an element offset to add in each lane. `is_offset_uniform` says that all are
  // equal.
  Vec LoadVector(Type type, const Access& access, const VectorPosition& position, const Vec* dynamic_offset = nullptr,
                 bool is_offset_uniform = false);
  void StoreVector(const Access& access, const Vec& value, const VectorPosition& position);
  // Prefetches the cache line that `access` will reach `distance` indices further along `axis`.
  void PrefetchAhead(const Access& access, const VectorPosition& position, int axis, std::int64_t distance);

  // Returns the number of elements from `access`, at the start of the current iteration, to the next address that is
  // aligned to `lane_count` elements.
  Reg EmitDistanceToAlignment(const Access& access, int lane_count);

  bool IsStreamed(const Access& access) const { return streamed_buffers_[access.buffer]; }
  bool has_streamed() const { return has_streamed_; }

 private:
  // Runs of equal length that together contain the elements of some lanes. Each is one source of a shuffle.
  struct Cover {
    Dims starts;
    bool is_aligned = false;

    int FindSource(std::int64_t offset) const {
      return static_cast<int>(std::ranges::upper_bound(starts, offset) - starts.begin()) - 1;
    }
  };
  // An access at one vector position. Lane i is at origin + offsets.lanes[i] * element_size.
  struct AccessPattern {
    const Buffer& buffer;
    int element_size;
    Address origin;
    LinearValue offsets;
    int count;
    LaneBits lanes;
    Interval offset_range{INT64_MAX, INT64_MIN};  // Of the offsets of `lanes`.
    bool is_bounded = true;                       // False if `origin` includes a dynamic offset.

    Address GetAddress(std::int64_t offset) const { return origin + (offset * element_size); }
    // Returns the offset that lane 0 would have, if the lanes are contiguous.
    std::optional<std::int64_t> FindContiguousStart() const;
    bool MayRead(std::int64_t first, std::int64_t last) const;
    Cover ComputeCover(LaneBits subset, std::int64_t width) const;
  };

  AccessPattern AnalyzeAccess(const Access& access, const Lanes& lanes, LaneBits active);
  Reg LoadWithConstantMask(const AccessPattern& pattern, const Access& access, const VectorPosition& position);
  Reg LoadRun(const AccessPattern& pattern, std::int64_t first, LaneBits lanes);
  std::optional<Reg> LoadBySubvectors(const AccessPattern& pattern, std::size_t max_source_count);
  std::optional<Reg> LoadShuffled(const AccessPattern& pattern, std::size_t max_source_count);
  std::optional<Reg> LoadTransposed(const AccessPattern& pattern, int axis, std::int64_t direction);
  std::optional<Reg> LoadShortRuns(const AccessPattern& pattern);
  Reg LoadWithRunTimeMask(const AccessPattern& pattern, const Access& access, const VectorPosition& position,
                          const LaneMask& mask);
  void StoreWithConstantMask(const AccessPattern& pattern, Reg value, bool is_streamed);
  std::vector<std::optional<Address>> EmitLaneAddresses(const AccessPattern& pattern, const Vec* dynamic_offset,
                                                        Reg lane_bits);

  VectorBuilder& builder_;
  MachineFunction& function_;
  const LoopNest& nest_;
  const Kernel& kernel_;
  std::vector<bool> streamed_buffers_;  // By buffer.
  bool has_streamed_ = false;
};

}  // namespace shapejit::codegen::x86
