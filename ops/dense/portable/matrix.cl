// Implicit GEMM in half on a matrix unit of matrix_units.clh, with sums in f32. For a wave, M is UNIT_RUNS
// runs of pixels, and N is all the tile's filters, in UNITS instructions for each pixel of a run.
#include "matrix_units.clh"
#include "register_tile.clh"
#if MATRIX_UNIT == MMA_SYNC
#include "mma.clh"
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define UNITS (TILE_FILTERS / UNIT_FILTERS)
#define UNIT_VECTORS (LANE_RESULTS / 4)
#define MY_LANE ((int)get_local_id(0) % WAVE)
#define MY_RUN ((int)get_local_id(0) / WAVE * UNIT_RUNS + RUN_OF(MY_LANE))
#define MY_FILTER(v) \
  ((v) / UNIT_VECTORS * UNIT_FILTERS + SHARE_OF(MY_LANE) * LANE_RESULTS + (v) % UNIT_VECTORS * 4)

// So many halves as words. A pixel's channels start at a multiple of 16 bytes.
#define HALVES_4(pointer) (*(global const uint2*)(pointer))
#define HALVES_8(pointer) (*(global const uint4*)(pointer))
#define HALVES_16(pointer) (*(global const Words8*)(pointer))
typedef uint8 __attribute__((aligned(16))) Words8;
#ifndef READ_WEIGHTS
#define READ_WEIGHTS(pointer) JOIN(HALVES_, LANE_WEIGHTS)((pointer) + MY_LANE % WEIGHT_LANES * LANE_WEIGHTS)
#endif
#define WORDS_4 uint2
#define WORDS_8 uint4
#define WORDS_16 uint8

#if LANE_RESULTS == 8
#define GET_RESULTS(sums) (float8)((sums)[0], (sums)[1])
#define PUT_RESULTS(sums, results) (sums)[0] = results.lo, (sums)[1] = results.hi
#else
#define GET_RESULTS(sums) (sums)[0]
#define PUT_RESULTS(sums, results) (sums)[0] = results
#endif

INLINE void multiply_step(Sums* acc, const Row* rows, int channel, Weights weights) {
  JOIN(WORDS_, PIECE_CHANNELS) x[ITEM_PIXELS];
  FOR_MY_PIXELS x[p] = JOIN(HALVES_, PIECE_CHANNELS)(rows[p] + channel + PIECE_OF(MY_LANE) * PIECE_CHANNELS);
  UNROLL for (int unit = 0; unit < UNITS; ++unit) {
    const __auto_type w = READ_WEIGHTS(weights + unit * UNIT_FILTERS * 16);
    UNROLL for (int p = 0; p < ITEM_PIXELS; p += 2) {
      Sums* sums = acc + p * ITEM_VECTORS + unit * UNIT_VECTORS;
      JOIN(float, LANE_RESULTS) first = GET_RESULTS(sums), second = GET_RESULTS(sums + ITEM_VECTORS);
      MULTIPLY_PAIR(w, x[p], x[p + 1], first, second);
      PUT_RESULTS(sums, first), PUT_RESULTS(sums + ITEM_VECTORS, second);
    }
  }
}

INLINE void multiply_tap(Sums* acc, const Row* rows, int channels, int base, Weights cursor) {
  FOR_STEPS multiply_step(acc, rows, channel, base + cursor);
}

#ifdef cl_intel_required_subgroup_size
__attribute__((intel_reqd_sub_group_size(WAVE)))
#endif
KERNEL matrix(REGISTER_TILE_PARAMS) {
  CONVOLVE_RUN(Weights, 0, packed)
}
