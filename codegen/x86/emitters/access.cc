// How the lanes of a vector are loaded. Their offsets from each other are constants, and select the first method that
// applies. For f32 on AVX2:
//
//   Method               Applies if the elements are                    Example offsets
//   splat                all the same one                               5 5 5 5 5 5 5 5
//   contiguous load      adjacent and in order                          0 1 2 3 4 5 6 7
//   shuffle              within a few vectors                           0 2 4 6 8 10 12 14
//   transposed block     contiguous along the unrolled axis instead     0 100 200 300 ...
//   short runs           in runs of up to one subvector                 0 1 2 300 301 302 600 601
//   shuffle              within half as many vectors as there are lanes 0 4 8 12 16 20 24 28
//   gather by inserts    anywhere                                       0 100 200 300 ...
//
// A method may read elements that no lane demands only where they are known to be inside the buffer.
#include "codegen/x86/emitters/access.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/x86/emitters/stage_info.h"
#include "codegen/x86/kernel_abi.h"
#include "codegen/x86/machine/instruction_ids.h"

namespace shapejit::codegen::x86 {
namespace {

// A shuffle of more vectors than this is slower than a transposed block.
constexpr std::size_t kMaxCheapSourceCount = 3;
// Each source costs a load and a permute, and a gather costs one insert per lane. So a shuffle needs at least two lanes
// for each source, and this bounds its code for narrow types.
constexpr int kMaxSourceCount = 12;

template <typename Visit>
void ForEachLane(LaneBits lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

}  // namespace

std::optional<std::int64_t> MemoryAccessor::AccessPattern::FindContiguousStart() const {
  const int first = std::countr_zero(lanes);
  const std::int64_t start = offsets.lanes[first] - first;
  bool contiguous = true;
  ForEachLane(lanes, [&](int lane) { contiguous = contiguous && offsets.lanes[lane] == start + lane; });
  return contiguous ? std::optional(start) : std::nullopt;
}

// Whether all offsets from `first` to `last` are readable. Reading elements that no lane demands saves a mask.
bool MemoryAccessor::AccessPattern::MayRead(std::int64_t first, std::int64_t last) const {
  const std::int64_t margin = buffer.IsScratch() ? kScratchMargin / element_size : 0;
  return buffer.dense &&
         (first >= offset_range.low ||
          (is_bounded && first + offsets.run_time_range.low >= buffer.offsets.low - margin)) &&
         (last <= offset_range.high ||
          (is_bounded && last + offsets.run_time_range.high <= buffer.offsets.high + margin));
}

MemoryAccessor::MemoryAccessor(VectorBuilder& builder, const LoopNest& nest, const Kernel& kernel,
                               std::vector<bool> streamed_buffers)
    : builder_(builder),
      function_(builder.function()),
      nest_(nest),
      kernel_(kernel),
      streamed_buffers_(std::move(streamed_buffers)) {}

MemoryAccessor::AccessPattern MemoryAccessor::AnalyzeAccess(const Access& access, const Lanes& lanes, LaneBits active) {
  const Buffer& buffer = kernel_.buffers[access.buffer];
  AccessPattern pattern{buffer, SizeOf(buffer.type), {}, nest_.EvaluateAffine(access.offset, lanes), lanes.count,
                        active};
  ForEachLane(active, [&](int lane) {
    const std::int64_t offset = pattern.offsets.lanes[lane];
    pattern.offset_range = {std::min(pattern.offset_range.low, offset), std::max(pattern.offset_range.high, offset)};
  });
  const Reg base =
      buffer.IsScratch()
          ? function_.LoadArgument(kScratchArgument)
          : function_.EmitPure({kIdMov,
                                {Operand(Address{function_.LoadArgument(kBuffersArgument)} + (8L * access.buffer), 8)},
                                RegisterClass::kGeneral});
  pattern.origin =
      nest_.EmitAddress(base, pattern.offsets, pattern.element_size) + std::max<std::int64_t>(buffer.scratch_offset, 0);
  return pattern;
}

// Loads the element at offset `first` + i into lane i, for each of `lanes`.
Reg MemoryAccessor::LoadRun(const AccessPattern& pattern, std::int64_t first, LaneBits lanes) {
  const auto count = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::bit_width(lanes))));
  if (pattern.MayRead(first, first + count - 1))
    return builder_.LoadBytes(pattern.GetAddress(first), count * pattern.element_size);
  return builder_.LoadLanes(pattern.GetAddress(first), pattern.element_size, lanes);
}

// Covers the elements of the lanes `subset` with runs of `width` elements. Runs that start at multiples of `width` are
// preferred, because neighbouring taps and vectors then share the loads.
MemoryAccessor::Cover MemoryAccessor::AccessPattern::ComputeCover(LaneBits subset, std::int64_t width) const {
  Dims sorted;
  ForEachLane(subset, [&](int lane) { sorted.push_back(offsets.lanes[lane]); });
  std::ranges::sort(sorted);
  Dims starts;
  Dims aligned_starts;
  for (const std::int64_t offset : sorted) {
    if (starts.empty() || offset >= starts.back() + width) starts.push_back(offset);
    if (aligned_starts.empty() || offset >= aligned_starts.back() + width)
      aligned_starts.push_back(FloorDiv(offset, width) * width);
  }
  const bool is_aligned = aligned_starts.size() == starts.size() && starts.size() > 1 &&
                          MayRead(aligned_starts.front(), aligned_starts.back() + width - 1);
  return {is_aligned ? aligned_starts : starts, is_aligned};
}

// Each subvector of the result loads its own sources, so that no shuffle crosses subvectors.
std::optional<Reg> MemoryAccessor::LoadBySubvectors(const AccessPattern& pattern, std::size_t max_source_count) {
  const int width = kSubvectorBytes / pattern.element_size;
  std::vector<std::vector<Address>> subvectors;  // By source.
  ShuffleMask shuffle_mask;
  for (int first = 0; std::cmp_less(first, std::bit_width(pattern.lanes)); first += width) {
    const LaneBits lanes = pattern.lanes & (MaskFirstLanes(width) << first);
    const Cover cover = pattern.ComputeCover(lanes, width);
    if (lanes == 0 || cover.starts.size() > max_source_count) return std::nullopt;
    subvectors.resize(std::max(subvectors.size(), cover.starts.size()));
    Dims starts = cover.starts;
    for (std::size_t source = 0; source < starts.size(); ++source) {
      std::int64_t& start = starts[source];
      if (!pattern.MayRead(start, start + width - 1)) start = pattern.offset_range.high - width + 1;
      if (start > cover.starts[source] || !pattern.MayRead(start, start + width - 1)) return std::nullopt;
      subvectors[source].resize((first / width) + 1, pattern.GetAddress(start));
    }
    ForEachLane(lanes, [&](int lane) {
      const int source = cover.FindSource(pattern.offsets.lanes[lane]);
      shuffle_mask[lane] = MakeShuffleIndex(source, first + pattern.offsets.lanes[lane] - starts[source]);
    });
  }
  std::vector<Reg> sources;
  for (const std::vector<Address>& source : subvectors) sources.push_back(builder_.LoadSubvectors(source));
  return builder_.EmitShuffle(sources, pattern.element_size, shuffle_mask);
}

std::optional<Reg> MemoryAccessor::LoadShuffled(const AccessPattern& pattern, std::size_t max_source_count) {
  const std::int64_t width = builder_.bytes() / pattern.element_size;
  const Cover cover = pattern.ComputeCover(pattern.lanes, width);
  const auto& [starts, is_aligned] = cover;
  if (starts.size() > max_source_count) return std::nullopt;
  // An odd stride of dwords already needs only blends and one permute.
  if (!builder_.has_fast_cross_subvector_shuffle() && (starts.size() % 2 == 0 || pattern.element_size < 4)) {
    if (const std::optional<Reg> value = LoadBySubvectors(pattern, starts.size() + (pattern.element_size < 4 ? 1 : 0)))
      return value;
  }

  ShuffleMask shuffle_mask;
  std::vector<LaneBits> demanded(starts.size());
  ForEachLane(pattern.lanes, [&](int lane) {
    const std::int64_t offset = pattern.offsets.lanes[lane];
    const int source = cover.FindSource(offset);
    shuffle_mask[lane] = MakeShuffleIndex(source, offset - cover.starts[source]);
    demanded[source] |= LaneBits{1} << shuffle_mask[lane].element;
  });
  std::vector<Reg> sources;
  for (std::size_t source = 0; source < starts.size(); ++source) {
    // In a dense buffer, the elements between two demanded ones are readable.
    const LaneBits lanes = is_aligned             ? MaskFirstLanes(width)
                           : pattern.buffer.dense ? MaskFirstLanes(std::bit_width(demanded[source]))
                                                  : demanded[source];
    sources.push_back(LoadRun(pattern, starts[source], lanes));
  }
  return builder_.EmitShuffle(sources, pattern.element_size, shuffle_mask);
}

// Each lane's element is contiguous with those of the next iterations of the unrolled `axis`; `direction` is 1 or -1.
// Loads of subvectors put square blocks in registers, and unpacks extract this iteration's column. The other iterations
// emit the same loads and some of the same unpacks, which MachineFunction merges.
std::optional<Reg> MemoryAccessor::LoadTransposed(const AccessPattern& pattern, int axis, std::int64_t direction) {
  std::int64_t column = nest_.GetLoopPosition(axis).second;
  const std::int64_t column_count = nest_.GetOuterSpan(axis);
  const int block_size = kSubvectorBytes / pattern.element_size;
  const Interval offset_range = pattern.offset_range;
  const auto may_read = [&](std::int64_t shift) {
    return pattern.MayRead(offset_range.low + shift, offset_range.high + shift + block_size - 1);
  };
  const auto load_row = [&](int row, std::int64_t shift) {
    std::vector<Address> subvectors;
    for (int lane = row; lane < RoundUp(pattern.count, block_size); lane += block_size) {
      subvectors.push_back(
          pattern.GetAddress((HasLane(pattern.lanes, lane) ? pattern.offsets.lanes[lane] : offset_range.low) + shift));
    }
    return builder_.LoadSubvectors(subvectors);
  };
  // Rows that are a power of two apart evict each other, so load all of each cache line at once if the registers allow.
  const bool reads_ahead = column == 0 && 2 * column_count <= builder_.register_count();
  column = direction > 0 ? column % block_size : block_size - 1 - (column % block_size);
  // At the end of the buffer, shift the block back until it is readable.
  while (column >= 0 && column < block_size && !may_read(-column)) column += direction;
  if (column < 0 || column == block_size) return std::nullopt;

  std::vector<Reg> rows;
  for (int row = 0; row < block_size; ++row) {
    rows.push_back(load_row(row, -column));
    for (std::int64_t ahead = block_size; reads_ahead && ahead < column_count; ahead += block_size) {
      if (may_read((ahead * direction) - column)) load_row(row, (ahead * direction) - column);
    }
  }
  for (int size = pattern.element_size; rows.size() > 1; size *= 2) {
    const std::size_t half = rows.size() / 2;
    for (std::size_t i = 0; i < half; ++i)
      rows[i] = builder_.EmitUnpack(rows[2 * i], rows[(2 * i) + 1], size, (column & half) != 0);
    rows.resize(half);
  }
  return rows[0];
}

// For lanes in scattered runs of a few elements, such as the pixels of a rotated image: one insert for each run, then a
// shuffle.
std::optional<Reg> MemoryAccessor::LoadShortRuns(const AccessPattern& pattern) {
  std::vector<Interval> runs;
  std::array<int, kMaxLanes> run_indices{};
  std::int64_t max_run_length = 1;
  ForEachLane(pattern.lanes, [&](int lane) {
    const std::int64_t offset = pattern.offsets.lanes[lane];
    if (runs.empty() || offset != runs.back().high + 1) runs.push_back({offset, offset});
    runs.back().high = offset;
    run_indices[lane] = static_cast<int>(runs.size()) - 1;
    max_run_length = std::max(max_run_length, offset - runs.back().low + 1);
  });
  const auto length = static_cast<int>(std::bit_ceil<std::uint64_t>(max_run_length));
  const int bytes = length * pattern.element_size;
  if (length == 1 || bytes > kSubvectorBytes) return std::nullopt;

  std::vector<Address> starts;
  for (Interval& run : runs) {
    if (!pattern.MayRead(run.low, run.low + length - 1)) run.low = run.high - length + 1;
    if (!pattern.MayRead(run.low, run.low + length - 1)) return std::nullopt;
    starts.push_back(pattern.GetAddress(run.low));
  }
  const std::size_t runs_per_source = builder_.bytes() / bytes;
  std::vector<Reg> sources;
  for (std::size_t first = 0; first < starts.size(); first += runs_per_source) {
    const auto subset = std::span(starts).subspan(first, std::min(runs_per_source, starts.size() - first));
    sources.push_back(
        bytes == kSubvectorBytes
            ? builder_.LoadSubvectors(subset)
            : builder_.GatherElements(std::vector<std::optional<Address>>(subset.begin(), subset.end()), bytes));
  }
  ShuffleMask shuffle_mask;
  ForEachLane(pattern.lanes, [&](int lane) {
    const auto run = static_cast<std::size_t>(run_indices[lane]);
    shuffle_mask[lane] =
        MakeShuffleIndex(static_cast<int>(run / runs_per_source), (static_cast<int>(run % runs_per_source) * length) +
                                                                      pattern.offsets.lanes[lane] - runs[run].low);
  });
  return builder_.EmitShuffle(sources, pattern.element_size, shuffle_mask);
}

// Returns the address of each lane. With `lane_bits`, lanes that are inactive at run time get a dummy stack address.
std::vector<std::optional<Address>> MemoryAccessor::EmitLaneAddresses(const AccessPattern& pattern,
                                                                      const Vec* dynamic_offset, Reg lane_bits) {
  Address spilled;
  if (dynamic_offset != nullptr) {
    spilled = function_.AllocateStack(builder_.bytes());
    builder_.StoreBytes(spilled, builder_.GetRegister(*dynamic_offset), builder_.bytes());
  }
  const Reg dummy =
      lane_bits ? function_.EmitPure({kIdLea, {Operand(function_.AllocateStack(8), 0)}, RegisterClass::kGeneral})
                : Reg();
  std::vector<std::optional<Address>> addresses(pattern.count);
  ForEachLane(pattern.lanes, [&](int lane) {
    Address address = pattern.GetAddress(pattern.offsets.lanes[lane]);
    if (dynamic_offset != nullptr) {
      const Reg lane_offset =
          function_.EmitPinned({kIdMov, {Operand(spilled + (8L * lane), 8)}, RegisterClass::kGeneral});
      address = {function_.EmitSum({address.base, address.index, address.shift}), lane_offset,
                 static_cast<std::uint8_t>(std::countr_zero<unsigned>(pattern.element_size)), address.displacement};
    }
    if (lane_bits) {
      const Reg active_mask =
          function_.EmitScalarOp(kIdSar, function_.EmitScalarOp(kIdShl, lane_bits, Imm(63 - lane)), Imm(63));
      address = {dummy, function_.EmitScalarOp(
                            kIdAnd, function_.EmitScalarOp(kIdSub, function_.EmitSum(address), dummy), active_mask)};
    }
    addresses[lane] = address;
  });
  return addresses;
}

Reg MemoryAccessor::LoadWithConstantMask(const AccessPattern& pattern, const Access& access,
                                         const VectorPosition& position) {
  const std::int64_t first = pattern.offsets.lanes[std::countr_zero(pattern.lanes)];
  if (pattern.offsets.is_uniform) return builder_.LoadSplat(pattern.GetAddress(first), pattern.element_size);
  if (const std::optional<std::int64_t> start = pattern.FindContiguousStart())
    return LoadRun(pattern, *start, pattern.lanes);
  std::optional<Reg> value = LoadShuffled(pattern, kMaxCheapSourceCount);
  const std::int64_t direction = access.offset.GetScale(position.unrolled_axis);
  if (!value && std::abs(direction) == 1) value = LoadTransposed(pattern, position.unrolled_axis, direction);
  if (!value) value = LoadShortRuns(pattern);
  if (!value) value = LoadShuffled(pattern, std::min(kMaxSourceCount, std::popcount(pattern.lanes) / 2));
  return value ? *value : builder_.GatherElements(EmitLaneAddresses(pattern, nullptr, {}), pattern.element_size);
}

// Uses a masked load if there is one. Otherwise it branches on whether all lanes are active, and gathers if not.
Reg MemoryAccessor::LoadWithRunTimeMask(const AccessPattern& pattern, const Access& access,
                                        const VectorPosition& position, const LaneMask& mask) {
  const Reg bits = nest_.EmitLaneBits(mask, position.lanes);
  if (const std::optional<std::int64_t> start = pattern.FindContiguousStart()) {
    if (const std::optional<Reg> value = builder_.LoadMasked(pattern.GetAddress(*start), pattern.element_size, bits))
      return *value;
  }
  const Reg value = function_.CreateVariable(builder_.GetRegister(Vec::Constant(Type::kU8, 0)));
  const auto some_lanes = [&] {
    function_.AssignVariable(value,
                             builder_.GatherElements(EmitLaneAddresses(pattern, nullptr, bits), pattern.element_size));
  };
  function_.EmitIfBelow(
      function_.EmitScalarOp(kIdXor, bits, function_.MakeIntegerOperand(static_cast<std::int64_t>(pattern.lanes))), 1,
      [&] { function_.AssignVariable(value, LoadWithConstantMask(pattern, access, position)); },
      nest_.IsUniform(mask, position.lanes) ? MachineFunction::Body() : some_lanes);
  return function_.EmitCopy(function_.ReadVariable(value));
}

Vec MemoryAccessor::LoadVector(Type type, const Access& access, const VectorPosition& position,
                               const Vec* dynamic_offset, bool is_offset_uniform) {
  LaneMask mask = position.mask;
  for (const BoundsCheck& guard : access.guards) nest_.ApplyBoundsCheck(mask, guard, position.lanes);
  if (mask.possible == 0) return Vec::Constant(type, 0);
  AccessPattern pattern = AnalyzeAccess(access, position.lanes, mask.possible);
  if (dynamic_offset != nullptr && !is_offset_uniform) {
    const Reg bits = mask.run_time_checks.empty() ? Reg() : nest_.EmitLaneBits(mask, position.lanes);
    return {type, builder_.GatherElements(EmitLaneAddresses(pattern, dynamic_offset, bits), pattern.element_size)};
  }
  if (dynamic_offset != nullptr) {
    pattern.origin.base =
        function_.EmitSum({pattern.origin.base, function_.EmitMultiply(builder_.ExtractFirstElement(*dynamic_offset),
                                                                       pattern.element_size)});
    pattern.is_bounded = false;
  }
  return {type, mask.run_time_checks.empty() ? LoadWithConstantMask(pattern, access, position)
                                             : LoadWithRunTimeMask(pattern, access, position, mask)};
}

// Shuffles the lanes into address order and stores each contiguous run. If runs average under two lanes, it scatters.
void MemoryAccessor::StoreWithConstantMask(const AccessPattern& pattern, Reg value, bool is_streamed) {
  std::vector<int> order;  // The lanes, by address.
  ForEachLane(pattern.lanes, [&](int lane) { order.push_back(lane); });
  const auto get_offset = [&](int lane) { return pattern.offsets.lanes[lane]; };
  std::ranges::sort(order, {}, get_offset);
  std::vector<int> run_starts;
  for (int i = 0; i < std::ssize(order); ++i) {
    if (i == 0 || get_offset(order[i]) != get_offset(order[i - 1]) + 1) run_starts.push_back(i);
  }
  if (2 * run_starts.size() > order.size())
    return builder_.ScatterElements(EmitLaneAddresses(pattern, nullptr, {}), value, pattern.element_size);
  run_starts.push_back(static_cast<int>(order.size()));

  const int first = std::countr_zero(pattern.lanes);
  ShuffleMask shuffle_mask;
  for (int i = 0; i < std::ssize(order); ++i) shuffle_mask[first + i] = MakeShuffleIndex(0, order[i]);
  if (!std::ranges::is_sorted(order) || order.back() - first >= std::ssize(order))
    value = builder_.EmitShuffle({&value, 1}, pattern.element_size, shuffle_mask);
  for (std::size_t run = 0; run + 1 < run_starts.size(); ++run) {
    const int lane = first + run_starts[run];
    const int count = run_starts[run + 1] - run_starts[run];
    const Address address = pattern.GetAddress(get_offset(order[run_starts[run]]) - lane);
    const auto store = [&] { builder_.StoreLanes(address, value, pattern.element_size, lane, count); };
    if (is_streamed && count * pattern.element_size == builder_.bytes()) {
      // A streaming store faults on an unaligned address, and alignment is known only at run time.
      has_streamed_ = true;
      function_.EmitIfBelow(
          function_.EmitScalarOp(kIdAnd, function_.EmitSum(address), Imm(builder_.bytes() - 1)), 1,
          [&] { builder_.StoreStreaming(address, value); }, store);
    } else {
      store();
    }
  }
}

void MemoryAccessor::StoreVector(const Access& access, const Vec& value, const VectorPosition& position) {
  const AccessPattern pattern = AnalyzeAccess(access, position.lanes, position.mask.possible);
  const Reg reg = builder_.GetRegister(value);
  const auto all_lanes = [&] { StoreWithConstantMask(pattern, reg, streamed_buffers_[access.buffer]); };
  if (position.mask.run_time_checks.empty()) return all_lanes();
  const Reg bits = nest_.EmitLaneBits(position.mask, position.lanes);
  const auto some_lanes = [&] {
    builder_.ScatterElements(EmitLaneAddresses(pattern, nullptr, bits), reg, pattern.element_size);
  };
  function_.EmitIfBelow(
      function_.EmitScalarOp(kIdXor, bits, function_.MakeIntegerOperand(static_cast<std::int64_t>(pattern.lanes))), 1,
      all_lanes, nest_.IsUniform(position.mask, position.lanes) ? MachineFunction::Body() : some_lanes);
}

Reg MemoryAccessor::EmitDistanceToAlignment(const Access& access, int lane_count) {
  const AccessPattern pattern = AnalyzeAccess(access, Lanes(), 1);
  const Reg negated = function_.EmitMultiply(function_.EmitSum(pattern.GetAddress(pattern.offsets.lanes[0])), -1);
  return function_.EmitScalarOp(
      kIdAnd, function_.EmitScalarOp(kIdShr, negated, Imm(std::countr_zero<unsigned>(pattern.element_size))),
      Imm(lane_count - 1));
}

void MemoryAccessor::PrefetchAhead(const Access& access, const VectorPosition& position, int axis,
                                   std::int64_t distance) {
  if (position.mask.possible == 0) return;
  const AccessPattern pattern = AnalyzeAccess(access, position.lanes, position.mask.possible);
  const Address address = pattern.GetAddress(pattern.offsets.lanes[0] + (distance * access.offset.GetScale(axis)));
  // Only the vector that contains the start of a cache line prefetches it.
  const std::int64_t span = (pattern.offset_range.high - pattern.offset_range.low + 1) * pattern.element_size;
  const std::int64_t byte_offset = (pattern.offsets.lanes[0] - access.offset.constant) * pattern.element_size;
  if ((byte_offset & (kCacheLineBytes - 1)) < span) builder_.PrefetchLine(address);
}

}  // namespace shapejit::codegen::x86
