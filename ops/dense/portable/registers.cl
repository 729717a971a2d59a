// Implicit GEMM in small register blocks, for GPUs whose local memory is no faster than their cache, as
// Mali's is. Neighbouring work-items take neighbouring vectors of 4 filters. Defines: FEW_REGISTERS, so that
// the compiler does not start a whole step's loads at once.
#include "register_tile.clh"

#define ACROSS (TILE_FILTERS / 4 / ITEM_VECTORS)
#define MY_RUN ((int)get_local_id(0) / ACROSS)
#define MY_FILTER(v) (((int)get_local_id(0) % ACROSS * ITEM_VECTORS + (v)) * 4)

// Any other index than an unsigned count of bytes costs Mali several instructions for each load. In half it
// has no registers for indices, so there the pointers move.
#define TERMS_AFTER(T, pointer, bytes) \
  TERMS_AT(T, (global const STORED(T)*)((global const char*)(pointer) + (bytes)))
#define BYTES(T, count) ((uint)sizeof(STORED(T)) * (count))

// Adds 4 terms, which come `done` bytes into a pixel.
INLINE void multiply_quad(Run* runs, const Row* rows, uint done, Weights weights) {
  WIDE(TERM) x[ITEM_PIXELS];
  FOR_MY_PIXELS x[p] = TERMS_AFTER(SRC, rows[p], done);
  const uint row = done * (BYTES(FILTERS, TILE_FILTERS) / BYTES(SRC, 1));
#define ADD_TERM(i)                                                                                      \
  UNROLL for (int v = 0; v < ITEM_VECTORS; ++v) {                                                        \
    const WIDE(TERM) w =                                                                                 \
        TERMS_AFTER(FILTERS, weights, row + BYTES(FILTERS, (4 * v + i * TILE_FILTERS) * TERM_CHANNELS)); \
    FOR_MY_PIXELS runs[p * ITEM_VECTORS + v] = multiply_add(x[p].s##i, w, runs[p * ITEM_VECTORS + v]);   \
  }
  ADD_TERM(0) ADD_TERM(1) ADD_TERM(2) ADD_TERM(3);
}

INLINE void multiply_tap(Sums* acc, Row* rows, int channels, int base, Weights weights) {
  const uint end = BYTES(SRC, channels), quad = 4 * TERM_CHANNELS;
  uint done = 0;
  ROLLED do {
#if SUMS_IN_HALF
    OPEN_RUNS(ITEM_PIXELS * ITEM_VECTORS);
#if FEW_REGISTERS
    ROLLED
#else
    UNROLL
#endif
    for (int first = 0; first < CHANNEL_STEP; first += quad, weights += quad * TILE_FILTERS) {
      multiply_quad(runs, rows, 0, weights);
      FOR_MY_PIXELS rows[p] += quad;
    }
    CLOSE_RUNS(ITEM_PIXELS * ITEM_VECTORS);
#else
    multiply_quad(acc, rows, done, weights);
#endif
    done += BYTES(SRC, CHANNEL_STEP);
  }
  while (done != end);
}

KERNEL registers(REGISTER_TILE_PARAMS) { CONVOLVE_RUN(Weights, 0, packed + MY_FILTER(0) * TERM_CHANNELS) }
