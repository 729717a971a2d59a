// Implicit GEMM on Intel's subgroups of 16, which share one run of pixels. A lane is a filter. Block reads
// give each lane one of a pixel's 16 channels, and a broadcast from a known lane costs no instruction there.
//
//   x[pixel]:  lane = channel          acc[pixel][v] += broadcast(x[pixel], k) * w[k][v]
//   w[k][v]:   lane = filter
#include "register_tile.clh"

#define MY_RUN ((int)get_sub_group_id())
#define MY_FILTER(v) ((v) * 16 + (int)get_sub_group_local_id())

// One or eight elements for each lane, as terms.
#if ARITHMETIC == IN_HALVES
#define READ(T, pointer) as_half(intel_sub_group_block_read_us(pointer))
#define READ8(T, pointer) as_half8(intel_sub_group_block_read_us8(pointer))
#else
#define READ(T, pointer) as_float(intel_sub_group_block_read((global const uint*)(pointer)))
#define READ8(T, pointer) as_float8(intel_sub_group_block_read8((global const uint*)(pointer)))
#endif

INLINE void multiply_step(Sums* acc, const Row* rows, int channel, Weights weights) {
  OPEN_RUNS(ITEM_PIXELS * ITEM_VECTORS);
  TERM x[ITEM_PIXELS];
  FOR_MY_PIXELS x[p] = READ(SRC, rows[p] + channel);
  UNROLL for (int first = 0; first < 16 * ITEM_VECTORS; first += 8) {
    const JOIN(TERM, 8) w = READ8(FILTERS, weights + 16 * first);
#define ADD_TERM(i)                                                                   \
  FOR_MY_PIXELS runs[p * ITEM_VECTORS + i % ITEM_VECTORS] =                           \
      multiply_add(intel_sub_group_shuffle(x[p], (first + i) / ITEM_VECTORS), w.s##i, \
                   runs[p * ITEM_VECTORS + i % ITEM_VECTORS]);
    ADD_TERM(0) ADD_TERM(1) ADD_TERM(2) ADD_TERM(3) ADD_TERM(4) ADD_TERM(5) ADD_TERM(6) ADD_TERM(7)
  }
  CLOSE_RUNS(ITEM_PIXELS * ITEM_VECTORS);
}

INLINE void multiply_tap(Sums* acc, const Row* rows, int channels, Weights base, uint cursor) {
  FOR_STEPS multiply_step(acc, rows, channel, base + cursor);
}

// A 32-bit index into a buffer needs no 64-bit additions, which Xe-LP lacks. No buffer has 2^32 halves here.
__attribute__((intel_reqd_sub_group_size(16))) KERNEL subgroup(REGISTER_TILE_PARAMS) {
  CONVOLVE_RUN(uint, packed, 0)
}
