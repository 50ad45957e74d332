#pragma once

// Everything that only a GPU can do: intrinsics, inline PTX and the touching of memory. The other templates are plain
// C++ on top of it, so the tests' simulator replaces this one file.

#define SJ_DEVICE __device__ __forceinline__
#define SJ_INLINE_LAMBDA __attribute__((always_inline))
// `min_blocks` bounds the registers of a thread, so that this many blocks fit on a multiprocessor.
#define SJ_KERNEL(threads, min_blocks) extern "C" __global__ __launch_bounds__(threads, min_blocks) void
#define SJ_CLUSTER_KERNEL(threads, min_blocks, cluster_size) \
  extern "C" __global__ __launch_bounds__(threads, min_blocks) __cluster_dims__(cluster_size, 1, 1) void
#define SJ_UNROLL _Pragma("unroll")
#define SJ_ROLLED _Pragma("unroll 1")

// Generated code names some values that it rounds out not to need.
#pragma nv_diag_suppress 177

#include "types.cuh"

namespace sj {

SJ_DEVICE u32 GetThreadIndex() { return threadIdx.x; }
SJ_DEVICE u32 GetBlockIndex() { return blockIdx.x; }
SJ_DEVICE void Barrier() { __syncthreads(); }

// Returns `value`, which the optimizer then cannot fold.
SJ_DEVICE int HideConstant(int value) {
  asm("" : "+r"(value));
  return value;
}

SJ_DEVICE u8* SharedMemory() {
  extern __shared__ __align__(16) u8 shared_memory[];
  return shared_memory;
}

// The whole warp must make these calls together.
SJ_DEVICE u32 ShuffleXor(u32 word, int lanes) { return __shfl_xor_sync(~0u, word, lanes); }
SJ_DEVICE u32 ShuffleFrom(u32 word, int lane) { return __shfl_sync(~0u, word, lane); }

// One access of 1 to 16 bytes, at an address that is a multiple of its size.
template <int kBytes>
SJ_DEVICE void Read(const void* address, u32* words) {
  if constexpr (kBytes == 16) {
    const uint4 v = *static_cast<const uint4*>(address);
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
  } else if constexpr (kBytes == 8) {
    const uint2 v = *static_cast<const uint2*>(address);
    words[0] = v.x, words[1] = v.y;
  } else {
    words[0] = *static_cast<const Unsigned<kBytes>*>(address);
  }
}

template <int kBytes>
SJ_DEVICE void Write(void* address, const u32* words) {
  if constexpr (kBytes == 16) {
    *static_cast<uint4*>(address) = uint4{words[0], words[1], words[2], words[3]};
  } else if constexpr (kBytes == 8) {
    *static_cast<uint2*>(address) = uint2{words[0], words[1]};
  } else {
    *static_cast<Unsigned<kBytes>*>(address) = static_cast<Unsigned<kBytes>>(words[0]);
  }
}

// Starts to copy 16 aligned bytes from global to shared memory. Only this thread may read them, after WaitForCopies.
SJ_DEVICE void CopyAsync(void* shared_address, const void* global_address) {
#if __CUDA_ARCH__ >= 800
  const auto destination = static_cast<u32>(__cvta_generic_to_shared(shared_address));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(destination), "l"(global_address) : "memory");
#else
  *static_cast<uint4*>(shared_address) = *static_cast<const uint4*>(global_address);
#endif
}

SJ_DEVICE void WaitForCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Communication between the blocks of a grid, through global memory.

// Returns the old value. Writes of this block that a Barrier has ordered before it are visible to a thread that later
// increments the same counter, and to that thread's block after a Barrier.
SJ_DEVICE u32 IncrementCounter(u32* counter) {
  u32 old;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(old) : "l"(counter) : "memory");
  return old;
}

// Reads a word that another block has written, bypassing L1.
SJ_DEVICE u32 ReadCoherent(const u32* address) {
  u32 word;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(address) : "memory");
  return word;
}

// A mailbox starts as zero, and holds one word with a flag beside it, so that no fence is needed.
SJ_DEVICE void PublishWord(u64* mailbox, u32 word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(mailbox), "l"(u64{1} << 32 | word) : "memory");
}

SJ_DEVICE u32 WaitForWord(const u64* mailbox) {
  u64 contents;
  do {
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(contents) : "l"(mailbox) : "memory");
  } while (contents == 0);
  return static_cast<u32>(contents);
}

// Thread block clusters, from sm_90 on. Every thread of the cluster arrives, and then waits for all the arrivals.
// Writes before an arrival are visible after the wait.
SJ_DEVICE void ArriveAtCluster() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
SJ_DEVICE void WaitForCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Writes to the shared memory of the cluster's block with that rank, which must have arrived once, and not have exited.
SJ_DEVICE void WriteToBlock(void* shared_address, u32 block_rank, u32 word) {
  asm volatile(
      "{ .reg .u32 remote; mapa.shared::cluster.u32 remote, %0, %1; st.shared::cluster.u32 [remote], %2; }" ::"r"(
          static_cast<u32>(__cvta_generic_to_shared(shared_address))),
      "r"(block_rank), "r"(word)
      : "memory");
}

// The low word of the 64 bits `high`:`low`, shifted right by fewer than 32 bits.
SJ_DEVICE u32 FunnelShiftRight(u32 low, u32 high, u32 bit_count) { return __funnelshift_r(low, high, bit_count); }

SJ_DEVICE int LeadingZeros(u32 x) { return __clz(x); }
SJ_DEVICE int LeadingZeros(u64 x) { return __clzll(x); }
SJ_DEVICE int CountOneBits(u32 x) { return __popc(x); }
SJ_DEVICE int CountOneBits(u64 x) { return __popcll(x); }

SJ_DEVICE f32 Widen(f16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

SJ_DEVICE f16 RoundToF16(f32 x) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  return result;
}

// sm_80 brought conversions to bf16 and to pairs of halves, and a maximum and minimum that propagate NaN.
#if __CUDA_ARCH__ >= 800
#define SJ_HAS_SM80_FLOATS

SJ_DEVICE bf16 RoundToBF16(f32 x) {
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  return result;
}

SJ_DEVICE u32 RoundPairToF16(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

SJ_DEVICE u32 RoundPairToBF16(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

SJ_DEVICE f32 Maximum(f32 a, f32 b) {
  f32 result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

SJ_DEVICE f32 Minimum(f32 a, f32 b) {
  f32 result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
#endif

}  // namespace sj
