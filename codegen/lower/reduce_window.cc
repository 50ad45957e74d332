// Chooses the algorithm for reduce-window. With a reassociable reducer, the window is separated into passes over
// disjoint dimensions, and each pass gets its own algorithm. For example, by default a 3x3 window is one direct pass,
// and a 31x31 window is block scans along the major dimension and then two levels along the minor one.
#include "codegen/lower/reduce_window.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "codegen/lower/data_movement.h"
#include "codegen/lower/products.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/window_algorithms.h"

namespace shapejit::codegen {
namespace {

using ir::WindowDim;

// Ordered integer keys cost four instructions to encode and four to decode, which fewer combines of f32 do not repay.
constexpr std::int64_t kMinCombinesForKeys = 12;
// One each for the suffix scan, the prefix scan and the result.
constexpr std::int64_t kBlockScanCombines = 3;
// Partial results are computed and stored over the whole padded axis. That pays off only if the windows have more than
// this many taps for each element of it.
constexpr std::int64_t kMinOverlapForPartialResults = 4;

// One row of a sliding window is reduced directly. It has at most this many taps, which need at most this many loads:
// L1 delivers about 16 vectors in the time that one takes through memory.
constexpr std::int64_t kMaxSlidingRowTaps = 49;
constexpr std::int64_t kMaxSlidingRowLoads = 16;
// The planner merges shorter rows into one axis, unless the window runs along them.
constexpr std::int64_t kMinSlidingRowLength = 128;

enum class WindowAlgorithm : std::uint8_t {
  kForwardScan,
  kReverseScan,
  kDirect,
  kWindowOfBlocks,
  kBlockScans,
  kTwoLevels
};

// Whether each window is the prefix that ends at its result, or for `is_reverse` the suffix that starts there.
bool IsCumulative(std::int64_t extent, const WindowDim& window, bool is_reverse) {
  const std::int64_t padding = window.size - 1;
  return window.size > 1 && window.size >= extent &&
         window == WindowDim{window.size, 1, is_reverse ? 0 : padding, is_reverse ? padding : 0};
}

// Chooses for a pass whose only nontrivial dimension is `along`, over `extent` elements.
WindowAlgorithm ChooseWindowAlgorithm(const WindowDim& along, std::int64_t extent, std::int64_t tap_stride_bytes,
                                      const PlanOptions& options) {
  if (IsCumulative(extent, along, /*is_reverse=*/false)) return WindowAlgorithm::kForwardScan;
  if (IsCumulative(extent, along, /*is_reverse=*/true)) return WindowAlgorithm::kReverseScan;
  if (along.size <= options.pass_taps) return WindowAlgorithm::kDirect;

  const std::int64_t window_count = ir::CountWindows(along, extent);
  const std::int64_t tap_count = Product({{window_count, along.size}});
  const std::int64_t covered_span =
      ir::ComputeSpan(window_count, along.stride) + ir::ComputeSpan(along.size, along.window_dilation);
  if (tap_count / kMinOverlapForPartialResults <= covered_span) return WindowAlgorithm::kDirect;

  if (std::gcd(along.size, along.stride) > 1 && along.window_dilation == 1) return WindowAlgorithm::kWindowOfBlocks;

  const bool is_minor = tap_stride_bytes < options.machine.cache_line_bytes;
  if (along.size >= (is_minor ? options.minor_scan_taps : options.scan_taps)) return WindowAlgorithm::kBlockScans;
  return WindowAlgorithm::kTwoLevels;
}

std::vector<std::size_t> FindNontrivialDims(const Window& window) {
  std::vector<std::size_t> dims;
  for (const auto [dim, along] : std::views::enumerate(window)) {
    if (along != WindowDim()) dims.push_back(dim);
  }
  return dims;
}

// Replaces base dilation by interior padding. The padding is the reducer's identity, or else is masked by a new input.
void ExpandBaseDilation(Tensors& tensors, ReductionSpec& spec, Window& window) {
  std::vector<ir::PadDim> padding;
  for (WindowDim& dim : window) padding.push_back({0, 0, std::exchange(dim.base_dilation, 1) - 1});
  if (std::ranges::all_of(padding, [](const ir::PadDim& dim) { return dim.interior == 0; })) return;
  if (!spec.reducer->IsReassociable()) {
    spec.inputs.push_back(tensors.Splat(Type::kPred, tensors.GetDims(spec.inputs[0]), 1));
    spec.reducer = std::make_shared<Reducer>(MakePredicatedReducer(*spec.reducer));
  }
  for (auto [slot, input] : std::views::enumerate(spec.inputs)) {
    const std::uint64_t padding_bits = spec.reducer->IsReassociable() ? spec.reducer->identity[slot] : 0;
    input = Pad(tensors, input, tensors.Splat(tensors.GetType(input), {}, padding_bits), padding);
  }
}

// k x k taps cost 2k combines in two passes. A small window stays in one pass, which needs no intermediate array.
std::vector<Window> SeparateIntoPasses(const Window& window, const Dims& input_dims, const Dims& order,
                                       const PlanOptions& options) {
  // Such a dimension is a plain reduce or a slice, so adjacent windows have no partial results to share.
  const auto has_no_overlap = [&](std::size_t dim) {
    return window[dim].size == 1 || ir::CountWindows(window[dim], input_dims[dim]) == 1;
  };
  // The dimension that shrinks the data most is first. In a tie the minor one is last, since its stride costs shuffles.
  std::vector<std::size_t> dims = FindNontrivialDims(window);
  std::ranges::sort(dims, std::greater<>(), [&](std::size_t dim) {
    return std::tuple(has_no_overlap(dim), window[dim].stride, std::ranges::find(order, dim) - order.begin());
  });
  std::vector<Window> passes{Window(window.size())};
  double tap_count = 1;
  for (const std::size_t dim : dims) {
    const WindowDim& along = window[dim];
    const bool needs_shuffles = std::cmp_equal(dim, order[0]) && along.stride > 1 && along.size > along.stride;
    const std::int64_t max_tap_count =
        needs_shuffles ? std::min(options.pass_taps, options.strided_pass_taps) : options.pass_taps;
    const bool exceeds_limit = tap_count * static_cast<double>(along.size) > static_cast<double>(max_tap_count);
    if (dim != dims[0] && !has_no_overlap(dim) && exceeds_limit) {
      passes.emplace_back(window.size());
      tap_count = 1;
    }
    passes.back()[dim] = along;
    tap_count *= static_cast<double>(along.size);
  }
  return passes;
}

// A reducer that is not reassociable must take the taps in row-major order, which a forward scan also does.
Values ReduceWindowInOrder(Tensors& tensors, ReductionSpec spec, Window window) {
  ExpandBaseDilation(tensors, spec, window);
  const std::vector<std::size_t> dims = FindNontrivialDims(window);
  if (dims.size() == 1 && IsCumulative(tensors[spec.inputs[0]].dims[dims[0]], window[dims[0]], /*is_reverse=*/false)) {
    return Scan(tensors, spec, dims[0], /*reverse=*/false);
  }
  return ReduceWindowDirectly(tensors, spec, window);
}

// Whether the back end can slide the whole window down its longest major dimension, which needs no intermediate array.
bool CanSlide(const Tensors& tensors, const ReductionSpec& spec, const Window& window, const PlanOptions& options) {
  const Dims& dims = tensors[spec.inputs[0]].dims;
  const Dims order = GetInputOrder(tensors, spec);
  Dims sizes;  // From minor to major, without the dimensions of one element.
  Dims extents;
  for (const std::int64_t dim : order) {
    const WindowDim& along = window[dim];
    const bool is_dense = along.stride == 1 && along.window_dilation == 1 && along.base_dilation == 1;
    if (!is_dense || (along.size > 1 && along.size >= dims[dim])) return false;
    if (dims[dim] == 1) continue;
    sizes.push_back(along.size);
    extents.push_back(dims[dim]);
  }
  if (sizes.size() < 2) return false;
  const auto longest = std::max_element(sizes.begin() + 1, sizes.end());
  std::int64_t word_count = 0;
  for (const Value input : spec.inputs) word_count += CeilDiv(SizeOf(tensors.GetType(input)), 4);
  const std::int64_t row_taps = Product(sizes) / *longest;
  const bool has_long_rows =
      sizes[0] > 1 || Product(std::span(extents).first(longest - sizes.begin())) >= kMinSlidingRowLength;
  // A block of rows is straight-line code. It may have as many rows as a direct pass has taps.
  const bool is_small = CeilDiv(Product(sizes), options.pass_taps) <= options.pass_taps;
  return *longest > 2 && *longest * word_count <= options.machine.sliding_window_words &&
         row_taps <= kMaxSlidingRowTaps && row_taps / sizes[0] <= kMaxSlidingRowLoads && is_small && has_long_rows;
}

Values ReduceWindowInPasses(Tensors& tensors, ReductionSpec spec, const Window& window, const PlanOptions& options) {
  if (CanSlide(tensors, spec, window, options)) return ReduceWindowDirectly(tensors, spec, window);
  std::vector<Window> passes =
      SeparateIntoPasses(window, tensors.GetDims(spec.inputs[0]), GetInputOrder(tensors, spec), options);
  const Values inits = std::exchange(spec.inits, {});
  for (Window& pass : passes) {
    if (&pass == &passes.back()) spec.inits = inits;
    // Expanding per pass keeps the earlier passes from reducing and storing this pass's padding.
    ExpandBaseDilation(tensors, spec, pass);
    spec.inputs = ReduceWindowPass(tensors, spec, pass, options);
  }
  return spec.inputs;
}

// Estimates the number of combines that each element takes part in. It is exact enough only below kMinCombinesForKeys.
std::int64_t EstimateCombineCount(const Tensors& tensors, const ReductionSpec& spec, const Window& window,
                                  const PlanOptions& options) {
  std::int64_t combine_count = 0;
  for (const auto [dim, along] : std::views::enumerate(window)) {
    const bool uses_major_scans = along.size >= options.scan_taps &&
                                  ComputeTapStrideBytes(tensors, spec, dim, along) >= options.machine.cache_line_bytes;
    combine_count +=
        std::min((along.size - 1) / along.stride, uses_major_scans ? kBlockScanCombines : kMinCombinesForKeys);
  }
  return combine_count;
}

}  // namespace

Values ReduceWindowPass(Tensors& tensors, const ReductionSpec& spec, const Window& window, const PlanOptions& options) {
  const std::vector<std::size_t> dims = FindNontrivialDims(window);
  if (dims.size() != 1) return ReduceWindowDirectly(tensors, spec, window);
  const std::size_t dim = dims[0];
  const WindowDim& along = window[dim];
  const std::int64_t extent = tensors[spec.inputs[0]].dims[dim];
  switch (ChooseWindowAlgorithm(along, extent, ComputeTapStrideBytes(tensors, spec, dim, along), options)) {
    case WindowAlgorithm::kForwardScan:
      return Scan(tensors, spec, dim, /*reverse=*/false);
    case WindowAlgorithm::kReverseScan:
      return Scan(tensors, spec, dim, /*reverse=*/true);
    case WindowAlgorithm::kDirect:
      return ReduceWindowDirectly(tensors, spec, window);
    case WindowAlgorithm::kWindowOfBlocks:
      return ReduceWindowOfBlocks(tensors, spec, dim, along, options);
    case WindowAlgorithm::kBlockScans:
      return ReduceWindowByBlockScans(tensors, spec, dim, along, options);
    case WindowAlgorithm::kTwoLevels:
      return ReduceWindowInTwoLevels(tensors, spec, dim, along);
  }
  std::unreachable();
}

Values ReduceWindow(Tensors& tensors, const ReductionSpec& spec, const Window& window, const PlanOptions& options) {
  std::int64_t max_length = 1;
  for (const auto& [extent, along] : std::views::zip(tensors[spec.inputs[0]].dims, window)) {
    max_length *= std::min(extent, along.size);
  }
  const auto lower = [&](const ReductionSpec& unscaled) {
    return LowerWithScaledProducts(tensors, unscaled, max_length, [&](const ReductionSpec& scaled) {
      return scaled.reducer->IsReassociable() ? ReduceWindowInPasses(tensors, scaled, window, options)
                                              : ReduceWindowInOrder(tensors, scaled, window);
    });
  };
  // For f16 and bf16, the keys also replace the conversion to f32.
  const bool is_half = tensors.GetUnwidened(spec.inputs[0]) != spec.inputs[0];
  const bool uses_keys = !options.machine.has_nan_propagating_maximum &&
                         (is_half || EstimateCombineCount(tensors, spec, window, options) >= kMinCombinesForKeys);
  return uses_keys ? ReduceAsOrderedIntegers(tensors, spec, lower) : lower(spec);
}

}  // namespace shapejit::codegen
