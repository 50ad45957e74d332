#pragma once

#include "scalar.cuh"

// Values in registers, and their way to and from memory. Every index into these structs is a constant after inlining,
// so none of them reaches the stack.
namespace sj {

// Neighbouring elements, as they lie in memory.
template <class T, int kLanes>
struct Pack {
  static constexpr int kBytes = kLanes * sizeof(T);

  SJ_DEVICE T operator[](int lane) const {
    if constexpr (sizeof(T) == 8) {
      return FromBits<T>(words[2 * lane] | static_cast<u64>(words[2 * lane + 1]) << 32);
    } else {
      return FromBits<T>(words[lane * sizeof(T) / 4] >> (lane * sizeof(T) % 4 * 8));
    }
  }

  // The lane must still be zero.
  SJ_DEVICE void SetLane(int lane, T value) {
    if constexpr (sizeof(T) == 8) {
      words[2 * lane] = static_cast<u32>(ToBits(value));
      words[2 * lane + 1] = static_cast<u32>(ToBits(value) >> 32);
    } else {
      words[lane * sizeof(T) / 4] |= ToBits(value) << (lane * sizeof(T) % 4 * 8);
    }
  }

  u32 words[(kBytes + 3) / 4] = {};
};

// A reduction's accumulators. Each takes one whole word, or two, so that shuffles need not know their types.
template <int kCount>
struct Registers {
  static constexpr int kWords = kCount;

  template <class T>
  SJ_DEVICE T Get(int word) const {
    if constexpr (sizeof(T) == 8) {
      return FromBits<T>(words[word] | static_cast<u64>(words[word + 1]) << 32);
    } else {
      return FromBits<T>(words[word]);
    }
  }

  template <class T>
  SJ_DEVICE void Set(int word, T value) {
    words[word] = static_cast<u32>(ToBits(value));
    if constexpr (sizeof(T) == 8) words[word + 1] = static_cast<u32>(ToBits(value) >> 32);
  }

  u32 words[kCount];
};

// An argument in global memory, or scratch in shared memory. An offset is a multiple of the lanes accessed there.
template <class T>
struct Buffer {
  template <int kLanes, class Offset>
  SJ_DEVICE Pack<T, kLanes> Load(Offset offset, bool is_enabled = true) const {
    Pack<T, kLanes> pack;
    if (!is_enabled) return pack;
    if (kLanes == 1 || IsAligned()) {
      Read<Pack<T, kLanes>::kBytes>(data + offset, pack.words);
    } else if constexpr (kLanes > 1) {
      if constexpr (Pack<T, kLanes>::kBytes == 16) {
        if (offset >= kLanes && offset + 2 * kLanes <= readable_size) return LoadRealigned<kLanes>(offset);
      }
      SJ_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) pack.SetLane(lane, Load<1>(offset + lane)[0]);
    }
    return pack;
  }

  // For a pack that may extend past an end of the buffer, which has `size` elements.
  template <int kLanes, class Offset>
  SJ_DEVICE Pack<T, kLanes> LoadClipped(Offset offset, Offset size, bool is_enabled = true) const {
    const bool is_inside = offset >= 0 && offset <= size - kLanes;
    Pack<T, kLanes> pack = Load<kLanes>(offset, is_enabled && is_inside);
    if (is_enabled && !is_inside && offset >= 0) {
      SJ_UNROLL
      for (int lane = 0; lane < kLanes - 1; ++lane) pack.SetLane(lane, Load<1>(offset + lane, offset + lane < size)[0]);
    }
    return pack;
  }

  template <int kLanes, class Offset>
  SJ_DEVICE void StorePack(Offset offset, const Pack<T, kLanes>& pack) const {
    if (kLanes == 1 || IsAligned()) {
      Write<Pack<T, kLanes>::kBytes>(const_cast<T*>(data) + offset, pack.words);
    } else if constexpr (kLanes > 1) {
      SJ_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) Store(offset + lane, pack[lane]);
    }
  }

  // A buffer of halves also takes f32 values, and rounds them in pairs.
  template <class Offset, class Value, class... Rest>
  SJ_DEVICE void Store(Offset offset, Value first, Rest... rest) const {
    constexpr int kLanes = 1 + sizeof...(Rest);
    const Value values[] = {first, rest...};
    Pack<T, kLanes> pack;
    SJ_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (kSame<Value, T>) {
        pack.SetLane(lane, values[lane]);
      } else if (lane % 2 == 0) {
        const f32 next = values[lane + 1 < kLanes ? lane + 1 : lane];
        pack.words[lane / 2] = kSame<T, f16> ? RoundPairToF16(values[lane], next) : RoundPairToBF16(values[lane], next);
      }
    }
    StorePack(offset, pack);
  }

  SJ_DEVICE bool IsAligned() const { return is_known_aligned || reinterpret_cast<u64>(data) % 16 == 0; }

  // Loads the two aligned vectors that a misaligned one overlaps, and shifts them.
  template <int kLanes, class Offset>
  SJ_DEVICE Pack<T, kLanes> LoadRealigned(Offset offset) const {
    const u32 shift = reinterpret_cast<u64>(data) % 16;
    const u8* start = reinterpret_cast<const u8*>(data + offset) - shift;
    u32 words[8];
    Read<16>(start, words);
    Read<16>(start + 16, words + 4);
    SJ_UNROLL
    for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
    SJ_UNROLL
    for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
    Pack<T, kLanes> pack;
    SJ_UNROLL
    for (int i = 0; i < 4; ++i)
      pack.words[i] = sizeof(T) < 4 ? FunnelShiftRight(words[i], words[i + 1], shift % 4 * 8) : words[i];
    return pack;
  }

  const T* data;
  // Whether `data` is known to be a multiple of 16. It is a constant in each entry point, and changes only access
  // sizes.
  bool is_known_aligned;
  // The number of elements, if any of them may be read along with its neighbours. 0 if the buffer is written or has
  // gaps.
  s64 readable_size = 0;
};

template <class T>
SJ_DEVICE Buffer<T> Scratch(int byte_offset) {
  return {reinterpret_cast<const T*>(SharedMemory() + byte_offset), true};
}

}  // namespace sj
