#pragma once

#include <cstdint>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/x86/schedule.h"

namespace shapejit::codegen::x86 {

constexpr std::int64_t kCacheLineBytes = 64;
constexpr std::int64_t kPageBytes = 4096;

// What the heuristics read about a legalized stage and its target. None of it changes while code is emitted.
struct StageInfo {
  StageInfo(const Kernel& kernel, const Stage& stage, const Schedule& schedule, Isa isa)
      : stage(stage),
        schedule(schedule),
        vector_bytes(GetVectorBytes(isa)),
        register_count(GetVectorRegisterCount(isa)),
        lane_count(vector_bytes / stage.GetWidestElementSize()),
        output_axes(std::from_range,
                    std::views::iota(static_cast<int>(kernel.tiles.size()), stage.GetFirstReductionAxis())),
        reduction_axes(std::from_range, std::views::iota(stage.GetFirstReductionAxis(), stage.GetAxisCount())) {}

  std::int64_t GetExtent(int axis) const { return stage.extents[axis]; }
  // Returns the distance in elements between neighbours along `axis`, in the stage's leading access.
  std::int64_t GetStride(int axis) const { return std::abs(stage.GetLeadingAccess().offset.GetScale(axis)); }
  // Returns the size of the expression and the reducer together, which estimates the code for one element.
  std::int64_t CountNodes() const {
    return std::ssize(stage.graph.nodes()) + std::ssize(stage.reduction.reducer.graph.nodes());
  }

  const Stage& stage;
  const Schedule& schedule;
  const int vector_bytes;
  const int register_count;  // Of vector registers.
  // Every value is one register, and all have the same lanes, so the widest type limits their number.
  const int lane_count;
  const std::vector<int> output_axes;
  const std::vector<int> reduction_axes;
};

}  // namespace shapejit::codegen::x86
