#pragma once

// Replaces templates/prelude.cuh when a kernel is compiled for the host.

#define SJ_DEVICE inline
#define SJ_INLINE_LAMBDA
#define SJ_KERNEL(threads, min_blocks) static void
#define SJ_CLUSTER_KERNEL(threads, min_blocks, cluster_size) static void
#define SJ_HAS_SM80_FLOATS
#define SJ_UNROLL
#define SJ_ROLLED

#include "hooks.h"
#include "types.cuh"

// clang-format off
#define SIM_UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define SIM_BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
SIM_UNARY(acos) SIM_UNARY(acosh) SIM_UNARY(asin) SIM_UNARY(asinh) SIM_UNARY(atanh) SIM_UNARY(cbrt) SIM_UNARY(ceil)
SIM_UNARY(cos) SIM_UNARY(cosh) SIM_UNARY(erf) SIM_UNARY(exp) SIM_UNARY(expm1) SIM_UNARY(floor) SIM_UNARY(log)
SIM_UNARY(log1p) SIM_UNARY(rint) SIM_UNARY(sin) SIM_UNARY(sinh) SIM_UNARY(sqrt) SIM_UNARY(tan) SIM_UNARY(tanh)
SIM_UNARY(exp2) SIM_UNARY(log2)
SIM_BINARY(atan2) SIM_BINARY(fmod) SIM_BINARY(pow)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
// clang-format on
inline float rsqrtf(float x) { return static_cast<float>(1 / sqrt(x)); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

namespace sj {

static const cuda_sim::Hooks* hooks;

inline int HideConstant(int value) { return value; }
inline u32 GetThreadIndex() { return hooks->thread; }
inline u32 GetBlockIndex() { return hooks->block; }
inline void Barrier() { hooks->barrier(); }
inline u8* SharedMemory() { return reinterpret_cast<u8*>(cuda_sim::kSharedAddress); }

inline u32 ShuffleFrom(u32 word, int lane) { return hooks->shuffle(word, lane); }
inline u32 ShuffleXor(u32 word, int lanes) { return ShuffleFrom(word, GetThreadIndex() % 32 ^ lanes); }

template <int kBytes>
inline void Read(const void* address, u32* words) {
  hooks->read(address, kBytes, words);
}

template <int kBytes>
inline void Write(void* address, const u32* words) {
  hooks->write(address, kBytes, words);
}

inline void CopyAsync(void* shared_address, const void* global_address) {
  hooks->copy_async(shared_address, global_address);
}
inline void WaitForCopies() { hooks->wait_for_copies(); }

inline u32 IncrementCounter(u32* counter) { return hooks->increment_counter(counter); }
inline u32 ReadCoherent(const u32* address) { return hooks->read_coherent(address); }
inline void PublishWord(u64* mailbox, u32 word) { hooks->publish_word(mailbox, word); }
inline u32 WaitForWord(const u64* mailbox) { return hooks->wait_for_word(mailbox); }

inline void ArriveAtCluster() { hooks->arrive_at_cluster(); }
inline void WaitForCluster() { hooks->wait_for_cluster(); }
inline void WriteToBlock(void* shared_address, u32 block_rank, u32 word) {
  hooks->write_to_block(shared_address, block_rank, word);
}

inline u32 FunnelShiftRight(u32 low, u32 high, u32 bit_count) { return (u64{high} << 32 | low) >> bit_count % 32; }

inline int LeadingZeros(u32 x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int LeadingZeros(u64 x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int CountOneBits(u64 x) { return __builtin_popcountll(x); }
inline int CountOneBits(u32 x) { return __builtin_popcount(x); }

inline f32 Widen(f16 x) { return __builtin_bit_cast(_Float16, x); }

// PTX's conversions, max.NaN and min.NaN return the canonical NaN, which has every bit set but the sign.
inline f16 RoundToF16(f32 x) { return x != x ? f16{0x7fff} : __builtin_bit_cast(f16, static_cast<_Float16>(x)); }

inline bf16 RoundToBF16(f32 x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  return {static_cast<u16>(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline u32 RoundPairToF16(f32 low, f32 high) { return RoundToF16(low).bits | u32{RoundToF16(high).bits} << 16; }
inline u32 RoundPairToBF16(f32 low, f32 high) { return RoundToBF16(low).bits | u32{RoundToBF16(high).bits} << 16; }

// PTX orders -0 below +0.
inline f32 Maximum(f32 a, f32 b) {
  if (a != a || b != b) return __builtin_bit_cast(f32, 0x7fffffff);
  return a > b || (a == b && __builtin_signbit(b)) ? a : b;
}

inline f32 Minimum(f32 a, f32 b) {
  if (a != a || b != b) return __builtin_bit_cast(f32, 0x7fffffff);
  return a < b || (a == b && __builtin_signbit(a)) ? a : b;
}

template <class... Pointers>
constexpr int CountArguments(void (*)(Pointers*...)) {
  return sizeof...(Pointers);
}

template <class... Pointers>
void CallKernel(void (*kernel)(Pointers*...), void* const* arguments) {
  struct OrderedCall {  // Only braces evaluate arguments from left to right.
    OrderedCall(void (*function)(Pointers*...), Pointers*... pointers) { function(pointers...); }
  };
  OrderedCall{kernel, static_cast<Pointers*>(*arguments++)...};
}

}  // namespace sj

#define SIM_EXPORT(name, threads, min_blocks, cluster_size)                                                     \
  namespace sj {                                                                                                \
  extern "C" [[gnu::visibility("default")]] const cuda_sim::Entry name##_entry = {                              \
      [](void* const* arguments) { CallKernel(name, arguments); }, CountArguments(name), threads, cluster_size, \
      &hooks};                                                                                                  \
  }
