// Lowers a constant shuffle mask to permutes and blends.
#include <algorithm>
#include <vector>

#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {
namespace {

// Returns the equivalent mask for elements of twice the size, if the elements move in aligned pairs.
std::optional<ShuffleMask> WidenShuffleMask(const ShuffleMask& shuffle_mask) {
  ShuffleMask pairs;
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    const ShuffleIndex entry = shuffle_mask[lane];
    if (entry.source < 0) continue;
    ShuffleIndex& pair = pairs[lane / 2];
    const bool agrees = pair.source < 0 || (pair.source == entry.source && pair.element == entry.element / 2);
    if (!agrees || entry.element % 2 != lane % 2) return std::nullopt;
    pair = MakeShuffleIndex(entry.source, entry.element / 2);
  }
  return pairs;
}

// Returns the equivalent mask for elements of half the size.
ShuffleMask NarrowShuffleMask(const ShuffleMask& shuffle_mask) {
  ShuffleMask halves;
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    halves[lane] = MakeShuffleIndex(shuffle_mask[lane / 2].source, (shuffle_mask[lane / 2].element * 2) + (lane % 2));
  }
  return halves;
}

LaneBits FindLanesFromSource(const ShuffleMask& shuffle_mask, int source) {
  LaneBits lanes = 0;
  for (int lane = 0; lane < kMaxLanes; ++lane) lanes |= LaneBits{shuffle_mask[lane].source == source} << lane;
  return lanes;
}

// Whether every lane selects from its own aligned group of `group_size` lanes.
bool StaysWithinGroups(const ShuffleMask& shuffle_mask, int group_size) {
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    if (shuffle_mask[lane].source >= 0 && shuffle_mask[lane].element / group_size != lane / group_size) return false;
  }
  return true;
}

// Returns the mask of AVX2's low subvector, if the high subvector applies the same mask within itself.
std::optional<ShuffleMask> MatchRepeatedHalfMask(const ShuffleMask& dwords) {
  ShuffleMask half;
  for (int lane = 0; lane < 8; ++lane) {
    const ShuffleIndex entry = dwords[lane];
    if (entry.source < 0) continue;
    ShuffleIndex& same = half[lane % 4];
    const bool agrees = same.source < 0 || (same.source == entry.source && same.element == entry.element % 4);
    if (!agrees || entry.element / 4 != lane / 4) return std::nullopt;
    same = MakeShuffleIndex(entry.source, entry.element % 4);
  }
  return half;
}

// Two bits for each of the first four lanes.
Operand EncodeShuffleImmediate(const ShuffleMask& shuffle_mask) {
  std::int64_t selector = 0;
  for (int lane = 0; lane < 4; ++lane)
    selector |= (shuffle_mask[lane].source < 0 ? lane : shuffle_mask[lane].element) << (2 * lane);
  return Imm(selector);
}

// Returns the source subvector of each half of an AVX2 result, if each half reads only one.
std::optional<std::array<ShuffleIndex, 2>> FindSourceSubvectors(const ShuffleMask& dwords) {
  std::array<ShuffleIndex, 2> origins;
  for (int lane = 0; lane < 8; ++lane) {
    const ShuffleIndex entry = dwords[lane];
    if (entry.source < 0) continue;
    ShuffleIndex& origin = origins[lane / 4];
    if (origin.source >= 0 && (origin.source != entry.source || origin.element != entry.element / 4))
      return std::nullopt;
    origin = MakeShuffleIndex(entry.source, entry.element / 4);
  }
  for (int half = 0; half < 2; ++half) {
    if (origins[half].source < 0) origins[half] = origins[1 - half];
  }
  return origins;
}

ShuffleMask ReplaceSources(ShuffleMask shuffle_mask, std::int8_t source) {
  for (ShuffleIndex& entry : shuffle_mask) entry.source = entry.source < 0 ? entry.source : source;
  return shuffle_mask;
}

ShuffleMask KeepSource(ShuffleMask shuffle_mask, int source) {
  for (ShuffleIndex& entry : shuffle_mask) {
    if (entry.source != source) entry = {};
  }
  return shuffle_mask;
}

}  // namespace

Reg VectorBuilder::EmitBlend(Reg a, Reg b, int element_size, LaneBits from_b) {
  if (is_avx512_ || element_size < 4) {
    const Type type = element_size == 1   ? Type::kU8
                      : element_size == 2 ? Type::kU16
                      : element_size == 4 ? Type::kU32
                                          : Type::kU64;
    const Vec condition{Type::kPred, GetMaskRegister(Vec::Constant(Type::kPred, from_b), element_size), 0,
                        element_size};
    return EmitSelect(condition, {type, b}, {type, a}).reg;
  }
  return EmitInstruction(element_size == 4 ? kIdVblendps : kIdVblendpd, a, b,
                         Imm(static_cast<std::int64_t>(from_b & MaskFirstLanes(32 / element_size))));
}

Reg VectorBuilder::EmitUnpack(Reg a, Reg b, int element_size, bool high) {
  return EmitInstruction(high ? SelectBySize(element_size, kIdVpunpckhbw, kIdVpunpckhwd, kIdVpunpckhdq, kIdVpunpckhqdq)
                              : SelectBySize(element_size, kIdVpunpcklbw, kIdVpunpcklwd, kIdVpunpckldq, kIdVpunpcklqdq),
                         a, b);
}

// On some AVX2 cores a permute by a vector of dword indices is four times slower than these.
std::optional<Reg> VectorBuilder::MatchFastPermute(Reg source, const ShuffleMask& dwords) {
  if (const std::optional<ShuffleMask> half = MatchRepeatedHalfMask(dwords))
    return EmitInstruction(kIdVpshufd, source, EncodeShuffleImmediate(*half));
  if (StaysWithinGroups(dwords, 4)) {
    std::array<std::uint8_t, 64> control{};
    for (int byte = 0; byte < 32; ++byte) control[byte] = (dwords[byte / 4].element % 4 * 4) + (byte % 4);
    return EmitInstruction(kIdVpshufb, source, EmitConstantBytes(control));
  }
  const std::optional<ShuffleMask> qwords = WidenShuffleMask(dwords);
  if (!qwords) return std::nullopt;
  return WidenShuffleMask(*qwords) ? MatchFastShuffle({&source, 1}, ReplaceSources(dwords, 0))
                                   : EmitInstruction(kIdVpermpd, source, EncodeShuffleImmediate(*qwords));
}

// The same for several `sources`.
std::optional<Reg> VectorBuilder::MatchFastShuffle(std::span<const Reg> sources, ShuffleMask dwords) {
  if (StaysWithinGroups(dwords, 1)) return std::nullopt;
  if (const std::optional<ShuffleMask> half = MatchRepeatedHalfMask(dwords)) {
    const auto get_pair_source = [&](int lane) {
      const auto [low, high] = std::minmax((*half)[lane].source, (*half)[lane + 1].source);
      return low < 0 || low == high ? high : -1;
    };
    if (get_pair_source(0) >= 0 && get_pair_source(2) >= 0)
      return EmitInstruction(kIdVshufps, sources[get_pair_source(0)], sources[get_pair_source(2)],
                             EncodeShuffleImmediate(*half));
  }
  const auto origins = FindSourceSubvectors(dwords);
  if (!origins || StaysWithinGroups(dwords, 4)) return std::nullopt;
  const auto [low, high] = *origins;
  for (int lane = 0; lane < 8; ++lane) dwords[lane].element = (lane / 4 * 4) + (dwords[lane].element % 4);
  const Operand halves = Imm(low.element | ((2 + high.element) << 4));
  return EmitPermute(EmitInstruction(kIdVperm2f128, sources[low.source], sources[high.source], halves), 4, dwords);
}

// Selects every lane from `source`, whichever source `shuffle_mask` names.
Reg VectorBuilder::EmitPermute(Reg source, int element_size, const ShuffleMask& shuffle_mask) {
  if (StaysWithinGroups(shuffle_mask, 1)) return source;
  if (const std::optional<Reg> fast_result = is_avx512_ ? std::nullopt : MatchFastPermute(source, shuffle_mask))
    return *fast_result;
  std::array<std::int64_t, kMaxLanes> indices;
  std::ranges::transform(shuffle_mask, indices.begin(), &ShuffleIndex::element);
  if (element_size == 2) return EmitInstruction(kIdVpermw, EmitConstantVector(Type::kU16, indices).reg, source);
  const Reg index = EmitConstantVector(Type::kU32, indices).reg;
  return StaysWithinGroups(shuffle_mask, 4) ? EmitInstruction(kIdVpermilps, source, index)
                                            : EmitInstruction(kIdVpermps, index, source);
}

// `unit` is the element size: 4, or with AVX-512 also 2.
Reg VectorBuilder::ShuffleUnits(std::span<const Reg> sources, int unit, const ShuffleMask& shuffle_mask) {
  const int units = bytes() / unit;
  std::vector<int> used;
  for (int source = 0; source < std::ssize(sources); ++source) {
    if (FindLanesFromSource(shuffle_mask, source) != 0) used.push_back(source);
  }
  if (used.size() <= 1) return EmitPermute(sources[used.empty() ? 0 : used[0]], unit, shuffle_mask);

  Reg result = sources[used[0]];
  if (is_avx512_) {
    // Each two-source permute keeps the lanes that are done and adds those of one more source.
    std::array<std::int64_t, kMaxLanes> indices{};
    std::ranges::transform(shuffle_mask, indices.begin(), &ShuffleIndex::element);
    for (const int source : std::span(used).subspan(1)) {
      for (int lane = 0; lane < units; ++lane) indices[lane] += shuffle_mask[lane].source == source ? units : 0;
      const Reg index = EmitConstantVector(unit == 2 ? Type::kU16 : Type::kU32, indices).reg;
      result = function_.EmitPure({.op = unit == 2 ? kIdVpermt2w : kIdVpermt2ps,
                                   .sources = {index, sources[source]},
                                   .can_fold_load = true,
                                   .tied_source = result});
      for (int lane = 0; lane < units; ++lane)
        indices[lane] = shuffle_mask[lane].source <= source ? lane : indices[lane];
    }
    return result;
  }

  if (const std::optional<Reg> fast_result = MatchFastShuffle(sources, shuffle_mask)) return *fast_result;
  // If no element index is demanded from two sources, as with an odd stride, blend first and permute once.
  std::vector<LaneBits> demanded(sources.size());
  for (const ShuffleIndex entry : shuffle_mask) {
    if (entry.source >= 0) demanded[entry.source] |= LaneBits{1} << entry.element;
  }
  LaneBits taken = 0;
  const bool disjoint = std::ranges::all_of(
      demanded, [&](LaneBits elements) { return (std::exchange(taken, taken | elements) & elements) == 0; });
  if (!disjoint) result = EmitPermute(result, unit, KeepSource(shuffle_mask, used[0]));
  for (const int source : std::span(used).subspan(1)) {
    result = disjoint ? EmitBlend(result, sources[source], unit, demanded[source])
                      : EmitBlend(result, EmitPermute(sources[source], unit, KeepSource(shuffle_mask, source)), unit,
                                  FindLanesFromSource(shuffle_mask, source));
  }
  return disjoint ? EmitPermute(result, unit, shuffle_mask) : result;
}

// For reversals and narrowing: assembles each dword of the result within its source subvector, then permutes dwords.
std::optional<Reg> VectorBuilder::ShuffleBytesThenDwords(Reg source, const ShuffleMask& shuffle_mask) {
  std::array<std::uint8_t, 64> control{};
  std::array<int, 4> dword_counts{};
  ShuffleMask dwords;
  for (int byte = 0; byte < bytes(); ++byte) {
    if (shuffle_mask[byte].source < 0) continue;
    const int subvector = shuffle_mask[byte].element / 16;
    ShuffleIndex& dword = dwords[byte / 4];
    if (dword.source < 0) dword = MakeShuffleIndex(0, (4 * subvector) + dword_counts[subvector]++);
    if (dword_counts[subvector] > 4 || dword.element / 4 != subvector) return std::nullopt;
    control[(4 * dword.element) + (byte % 4)] = shuffle_mask[byte].element % 16;
  }
  return EmitPermute(EmitInstruction(kIdVpshufb, source, EmitConstantBytes(control)), 4, dwords);
}

// vpshufb moves bytes only within a subvector. So each round first shuffles the words or dwords that hold the demanded
// bytes into the right subvector, and then the bytes. The results of the rounds are ORed.
Reg VectorBuilder::ShuffleBytes(std::span<const Reg> sources, const ShuffleMask& shuffle_mask) {
  const bool in_place = StaysWithinGroups(shuffle_mask, 16);
  if (sources.size() == 1 && !in_place) {
    if (const std::optional<Reg> result = ShuffleBytesThenDwords(sources[0], shuffle_mask)) return *result;
  }
  const int unit = is_avx512_ ? 2 : 4;
  const int units_per_subvector = 16 / unit;
  struct Round {
    ShuffleMask units;
    std::array<std::uint8_t, 64> control;
  };
  std::vector<Round> rounds;
  std::vector<ShuffleIndex> needed;
  for (int byte = 0; byte < bytes(); ++byte) {
    if (byte % 16 == 0) needed.clear();
    const ShuffleIndex entry = shuffle_mask[byte];
    if (entry.source < 0) continue;
    const ShuffleIndex source_unit = MakeShuffleIndex(entry.source, entry.element / unit);
    auto found = std::ranges::find_if(needed, [&](ShuffleIndex other) {
      return other.source == source_unit.source && other.element == source_unit.element;
    });
    if (found == needed.end()) found = needed.insert(found, source_unit);
    const auto unit_index = static_cast<int>(found - needed.begin());
    const int round = in_place ? entry.source : unit_index / units_per_subvector;
    const int slot = in_place ? source_unit.element % units_per_subvector : unit_index % units_per_subvector;
    while (std::ssize(rounds) <= round) rounds.emplace_back().control.fill(kZeroByte);
    rounds[round].units[(byte / 16 * units_per_subvector) + slot] = source_unit;
    rounds[round].control[byte] = (slot * unit) + (entry.element % unit);
  }
  Vec result{Type::kU8};
  for (const Round& round : rounds) {
    const Vec part{Type::kU8, EmitInstruction(kIdVpshufb, EmitShuffle(sources, unit, round.units),
                                              EmitConstantBytes(round.control))};
    result = result.reg ? EmitLogicOp(Opcode::kOr, result, part) : part;
  }
  return GetRegister(result);
}

Reg VectorBuilder::EmitShuffle(std::span<const Reg> sources, int element_size, ShuffleMask shuffle_mask) {
  if (element_size == 8) return EmitShuffle(sources, 4, NarrowShuffleMask(shuffle_mask));
  if (element_size == 4) return ShuffleUnits(sources, 4, shuffle_mask);
  if (const std::optional<ShuffleMask> pairs = WidenShuffleMask(shuffle_mask))
    return EmitShuffle(sources, 2 * element_size, *pairs);
  if (element_size == 2)
    return is_avx512_ ? ShuffleUnits(sources, 2, shuffle_mask) : ShuffleBytes(sources, NarrowShuffleMask(shuffle_mask));
  return ShuffleBytes(sources, shuffle_mask);
}

Vec VectorBuilder::EmitShuffle(std::span<const Vec> sources, const ShuffleMask& shuffle_mask) {
  if (std::ranges::all_of(sources, [&](const Vec& source) { return source.Is(sources[0].bits); })) return sources[0];
  std::vector<Reg> registers;
  for (const Vec& source : sources) registers.push_back(GetRegister(source));
  return {sources[0].type, EmitShuffle(registers, SizeOf(sources[0].type), shuffle_mask)};
}

}  // namespace shapejit::codegen::x86
