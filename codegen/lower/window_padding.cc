#include "codegen/lower/window_padding.h"

#include <algorithm>

#include "support/error.h"

namespace shapejit::codegen {
namespace {

// How many times larger than its input and its result together a window may be.
constexpr double kMaxExcess = 1 << 24;

void TrimWindowDim(ir::WindowDim& window, std::int64_t extent, std::int64_t count) {
  const std::int64_t spacing = window.window_dilation;
  const std::int64_t last_element = std::max<std::int64_t>(0, extent - 1) * window.base_dilation;
  const std::int64_t last_start = (count - 1) * window.stride;
  const std::int64_t first =
      std::clamp<std::int64_t>(CeilDiv(window.pad_low - last_start, spacing), 0, window.size - 1);
  const std::int64_t last = std::clamp(FloorDiv(window.pad_low + last_element, spacing), first, window.size - 1);
  window.pad_low -= first * spacing;
  window.pad_high -= (window.size - 1 - last) * spacing;
  window.size = last - first + 1;
}

}  // namespace

Window TrimWindowPadding(const ir::Instruction& instruction, const Dims& dims) {
  Window window = instruction.window;
  const Dims counts = ComputeWindowCounts(dims, window);
  if (Product(counts) == 0) return window;
  const bool is_scatter = instruction.opcode == ir::Opcode::kSelectAndScatter;
  double excess = 1;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    ir::WindowDim& along = window[dim];
    TrimWindowDim(along, dims[dim], counts[dim]);
    // select-and-scatter iterates over complete strides. With a single window, use the smallest stride that keeps it
    // so.
    if (const std::int64_t min_stride = std::max(along.size, dims[dim] + along.pad_low);
        is_scatter && counts[dim] == 1 && along.stride > min_stride) {
      along.stride = min_stride;
      along.pad_high = along.size - along.pad_low - dims[dim];
    }
    const std::int64_t iteration_count = is_scatter ? std::max(along.size, along.stride) : along.size;
    excess *= std::max(1.0, static_cast<double>(iteration_count) / static_cast<double>(dims[dim] + counts[dim]));
  }
  if (excess > kMaxExcess) {
    ThrowError(ErrorCode::kResourceExhausted,
               "{}: the windows are almost all padding: they span over {} times the input and the result",
               ir::NameOf(instruction.opcode), kMaxExcess);
  }
  return window;
}

}  // namespace shapejit::codegen
