// Implicit GEMM in small register blocks, for GPUs whose local memory is no faster than their cache, as
// Mali's is. Neighbouring work-items take neighbouring vectors of 4 filters. Defines: FEW_REGISTERS, so that
// the compiler does not start a whole step's loads at once.
#include "register_tile.clh"

#define ACROSS (TILE_FILTERS / 4 / ITEM_VECTORS)
#define MY_RUN ((int)get_local_id(0) / ACROSS)
#define MY_FILTER(v) (((int)get_local_id(0) % ACROSS * ITEM_VECTORS + (v)) * 4)

// It moves the pointers by constants, since an index costs Mali ten instructions for each load.
INLINE void multiply_step(Sums* acc, Row* rows, int channel, Weights weights) {
  OPEN_RUNS(ITEM_PIXELS * ITEM_VECTORS);
#if FEW_REGISTERS
  ROLLED
#else
  UNROLL
#endif
  for (int first = 0; first < CHANNEL_STEP; first += 4 * TERM_CHANNELS) {
    WIDE(TERM) x[ITEM_PIXELS];
    FOR_MY_PIXELS x[p] = TERMS_AT(SRC, rows[p]), rows[p] += 4 * TERM_CHANNELS;
#define ADD_TERM(i)                                                                                    \
  UNROLL for (int v = 0; v < ITEM_VECTORS; ++v) {                                                      \
    const WIDE(TERM) w = TERMS_AT(FILTERS, weights + (4 * v + i * TILE_FILTERS) * TERM_CHANNELS);      \
    FOR_MY_PIXELS runs[p * ITEM_VECTORS + v] = multiply_add(x[p].s##i, w, runs[p * ITEM_VECTORS + v]); \
  }
    ADD_TERM(0) ADD_TERM(1) ADD_TERM(2) ADD_TERM(3);
    weights += 4 * TERM_CHANNELS * TILE_FILTERS;
  }
  CLOSE_RUNS(ITEM_PIXELS * ITEM_VECTORS);
}

KERNEL registers(REGISTER_TILE_PARAMS) { CONVOLVE_RUN(Weights, 0, packed + MY_FILTER(0) * TERM_CHANNELS) }
