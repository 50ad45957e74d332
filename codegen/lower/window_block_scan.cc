// Block scans (van Herk; Gil and Werman). The axis is split into blocks of the window's size. Each window is then a
// suffix of one block and a prefix of the next, so it costs three combines at any size, and nothing is subtracted.
// For a sum of size 3:
//
//   input     a      b      c   |  d      e      f   |  g  h ...
//   suffix    a+b+c  b+c    c   |  d+e+f  e+f    f        A reverse scan of each block.
//   prefix    0      d      d+e |  0      g      g+h      An exclusive scan of the next block.
//   result    a+b+c  b+c+d  c+d+e  d+e+f  e+f+g  f+g+h    prefix + suffix
//
// If a block of that size would not fit in cache, the blocks are shorter. A window is then a suffix, a middle part and
// a prefix. The middle part is the same for all windows that start in one block, and is the init of their prefix scan.
// With a dilation of n, the n phases of the axis are scanned independently. A stride selects from the dense results.
#include <algorithm>
#include <ranges>
#include <utility>

#include "codegen/lower/data_movement.h"
#include "codegen/lower/reduce_window.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/window_algorithms.h"

namespace shapejit::codegen {
namespace {

// A shortened block has a strip of about this size, which is that of a typical L1 data cache.
constexpr std::int64_t kShortBlockBytes = 32 << 10;
// A shortened block starts from at most a quarter of the window, and at most doubles, so a window spans two or more.
constexpr std::int64_t kMinBlocksPerWindow = 4;
// Shortened blocks of a smaller window could have a single element.
constexpr std::int64_t kMinShortenedWindowSize = 2 * kMinBlocksPerWindow;

std::int64_t ChooseBlockSize(const ir::WindowDim& along, std::int64_t tap_stride_bytes, const PlanOptions& options) {
  const std::int64_t strip_bytes = std::min(tap_stride_bytes, options.machine.min_contiguous_bytes);
  const bool fits_in_cache = along.size <= options.scan_block_bytes / strip_bytes;
  if (fits_in_cache || along.window_dilation > 1 || along.size < kMinShortenedWindowSize) return along.size;
  // The remainder of the window is reduced directly, so choose the size that leaves the smallest.
  const std::int64_t min_size = std::min(along.size / kMinBlocksPerWindow, CeilDiv(kShortBlockBytes, strip_bytes));
  return std::ranges::min(std::views::iota(min_size, (2 * min_size) + 1), {},
                          [&](std::int64_t block_size) { return along.size % block_size; });
}

class BlockScanLowering {
 public:
  BlockScanLowering(Tensors& tensors, const ReductionSpec& spec, std::size_t dim, const ir::WindowDim& along,
                    const PlanOptions& options)
      : tensors_(tensors),
        spec_(spec),
        options_(options),
        dim_(dim),
        along_(along),
        input_dims_(tensors.GetDims(spec.inputs[0])),
        block_size_(ChooseBlockSize(along, ComputeTapStrideBytes(tensors, spec, dim, along), options)),
        dense_count_(ir::ComputeSpan(ir::CountWindows(along, input_dims_[dim]), along.stride)),
        block_count_(CeilDiv(dense_count_, block_size_ * along.window_dilation)) {}

  Values Run() {
    const std::vector<Values> middles = block_size_ < along_.size ? DefineMiddles() : std::vector<Values>();
    const Values suffixes = DefineScan({spec_.reducer, spec_.inputs, {}}, {}, /*is_suffix=*/true);
    tensors_[suffixes[0]].is_materialized = true;
    // The init must count once. If there are middle parts, the first one includes it.
    const Values inits = middles.empty() ? spec_.inits : Values();
    const Values prefixes = DefineScan({spec_.reducer, spec_.inputs, inits}, middles, /*is_suffix=*/false);
    for (const Value middle : std::views::join(middles)) tensors_[prefixes[0]].uses.push_back({middle, block_size_});
    return CombineScans(prefixes, suffixes);
  }

 private:
  // Reduces the first `tap_count` elements of each of `block_count` blocks, from `first_block` on.
  Values ReduceBlockHeads(std::int64_t tap_count, std::int64_t first_block, std::int64_t block_count) {
    const std::int64_t pad_low = along_.pad_low - (first_block * block_size_);
    const std::int64_t pad_high =
        ir::ComputeSpan(block_count, block_size_) + tap_count - 1 - pad_low - input_dims_[dim_];
    return ReduceWindowDirectly(
        tensors_, {spec_.reducer, spec_.inputs, {}},
        MakeSingleDimWindow(input_dims_.size(), dim_, {tap_count, block_size_, pad_low, pad_high}));
  }

  // Returns, by starting block, the total of the complete blocks that follow it, and then that of the remainder, if
  // any.
  std::vector<Values> DefineMiddles() {
    const std::int64_t complete_count = (along_.size / block_size_) - 1;
    const std::int64_t remainder_size = along_.size % block_size_;
    const Values totals = ReduceBlockHeads(block_size_, 1, block_count_ + complete_count - 1);
    const Window window = MakeSingleDimWindow(input_dims_.size(), dim_, {complete_count});
    std::vector<Values> middles{ReduceWindowPass(tensors_, {spec_.reducer, totals, spec_.inits}, window, options_)};
    if (remainder_size != 0) middles.push_back(ReduceBlockHeads(remainder_size, complete_count + 1, block_count_));
    return middles;
  }

  // In the result, dimension `dim_` becomes three: the block, the offset in the block, and the phase of the dilation.
  Values DefineScan(const ReductionSpec& spec, const std::vector<Values>& middles, bool is_suffix) {
    const auto offset_dim = static_cast<std::ptrdiff_t>(dim_) + 1;
    Dims dims = input_dims_;
    dims[dim_] = block_count_;
    dims.insert(dims.begin() + offset_dim, {block_size_, along_.window_dilation});
    Dims order;
    for (const std::int64_t input_dim : GetInputOrder(tensors_, spec_)) {
      if (std::cmp_equal(input_dim, dim_)) order.insert(order.end(), {input_dim + 2, input_dim + 1});
      order.push_back(std::cmp_greater(input_dim, dim_) ? input_dim + 2 : input_dim);
    }
    const auto generator = [spec, middles, is_suffix, offset_dim, dim = dim_, along = along_, block_size = block_size_,
                            extent = input_dims_[dim_]](StageBuilder& builder, const Index& index) {
      if (!builder.ScanAlong(index, offset_dim, block_size, /*reverse=*/is_suffix)) return kNoNode;
      const Affine& block = index[dim];
      const Affine& offset = index[offset_dim];
      const Affine& phase = index[offset_dim + 1];
      Index element = index;
      element.erase(element.begin() + offset_dim, element.begin() + offset_dim + 2);
      std::vector<NodeId> inits = GetElements(builder, spec.inits, {});
      for (const auto [i, middle] : std::views::enumerate(middles)) {
        const std::vector<NodeId> totals = GetElements(builder, middle, element);
        inits = i == 0 ? totals : Apply(builder.graph(), *spec.reducer, inits, totals);
      }
      // At each offset, a suffix adds the first tap of the window that starts there, and a prefix adds the last.
      const std::int64_t tap = is_suffix ? 0 : along.size - 1;
      element[dim] = (block * block_size + offset + tap) * along.window_dilation + phase - along.pad_low;
      std::vector<BoundsCheck> checks{{element[dim], extent}};
      if (!is_suffix) checks.push_back({offset - 1, block_size - 1});  // The prefix is empty at offset 0.
      return builder.Finish(
          {*spec.reducer, GetElementsOrIdentity(builder, spec, element, checks), std::move(inits), {}});
    };
    return DefineReduction(tensors_, spec, dims, order, 1, generator);
  }

  Values CombineScans(const Values& prefixes, const Values& suffixes) {
    Dims dims = input_dims_;
    dims[dim_] = dense_count_;
    std::vector<Use> uses;
    for (const Value prefix : prefixes) uses.push_back({prefix, 1});
    for (const Value suffix : suffixes) uses.push_back({suffix, 1});
    std::vector<ir::SliceDim> strided_slice;
    for (const std::int64_t extent : dims) strided_slice.push_back({0, extent, 1});
    strided_slice[dim_].stride = along_.stride;

    Values results;
    for (std::size_t slot = 0; slot < prefixes.size(); ++slot) {
      const auto generator = [prefixes, suffixes, slot, reducer = spec_.reducer, dim = dim_, block_size = block_size_,
                              dilation = along_.window_dilation](StageBuilder& builder, Index index) {
        const std::optional<Division> phase = builder.Divide(index[dim], dilation, /*ragged=*/true);
        if (!phase) return kNoNode;
        const std::optional<Division> block = builder.Divide(phase->quotient, block_size, /*ragged=*/true);
        if (!block) return kNoNode;
        index[dim] = block->quotient;
        index.insert(index.begin() + static_cast<std::ptrdiff_t>(dim) + 1, {block->remainder, phase->remainder});
        const std::vector<NodeId> prefix = GetElements(builder, prefixes, index);
        return Apply(builder.graph(), *reducer, prefix, GetElements(builder, suffixes, index))[slot];
      };
      const Value dense =
          tensors_.Define(tensors_.GetType(prefixes[slot]), dims, GetInputOrder(tensors_, spec_), uses, 1, generator);
      results.push_back(along_.stride == 1 ? dense : Slice(tensors_, dense, strided_slice));
    }
    return results;
  }

  Tensors& tensors_;
  const ReductionSpec& spec_;
  const PlanOptions& options_;
  std::size_t dim_;
  ir::WindowDim along_;
  Dims input_dims_;
  std::int64_t block_size_;
  std::int64_t dense_count_;  // The number of results along `dim_` before the stride is applied.
  std::int64_t block_count_;
};

}  // namespace

Values ReduceWindowByBlockScans(Tensors& tensors, const ReductionSpec& spec, std::size_t dim,
                                const ir::WindowDim& along, const PlanOptions& options) {
  return BlockScanLowering(tensors, spec, dim, along, options).Run();
}

}  // namespace shapejit::codegen
