// The convolution for CPUs: a register tile of PIXELS by VECTORS vectors of filters, with no local memory.
// A work-item takes a run of tiles that share one block of filters, so that the block stays in its cache.
// SRC's channels are contiguous. Defines: PIXELS, VECTORS, RUN_PIXELS.
#include "geometry.clh"

#define BLOCK (VECTORS * LANES)

typedef struct {
  int set_pixels, runs, blocks;
} Split;

KERNEL blocked(INPUT(SRC), global const STORED(SRC) * zeros, long zeros_offset,
               global const STORED(FILTERS) * packed, long packed_offset, const Geometry g, const Split split,
               TARGET_PARAMS) {
  const int block = get_global_id(0) % (split.blocks * g.groups),
            run = get_global_id(0) / (split.blocks * g.groups);
  const int group = block / split.blocks, first_filter = block % split.blocks * BLOCK, set = run / split.runs;
  const int start = set * split.set_pixels + run % split.runs * RUN_PIXELS;
  const int end = min(min(start + RUN_PIXELS, (set + 1) * split.set_pixels), LIVE_PIXELS);
  packed +=
      packed_offset + (set * g.groups * split.blocks + block) * (g.taps_y * g.taps_x * g.channels * BLOCK);

  for (int first = start; first < end; first += PIXELS) {
    Coord pixels[PIXELS];
    Vector sums[PIXELS][VECTORS];
    UNROLL for (int p = 0; p < PIXELS; ++p) {
      pixels[p] = pixel_numbered(min(first + p, end - 1), DST);
      UNROLL for (int v = 0; v < VECTORS; ++v) sums[p][v] = 0;
    }
    global const STORED(FILTERS)* weights = packed;
    for (int tap_y = 0; tap_y < g.taps_y; ++tap_y) {
      for (int tap_x = 0; tap_x < g.taps_x; ++tap_x) {
        global const STORED(SRC) * rows[PIXELS];
        UNROLL for (int p = 0; p < PIXELS; ++p) {
          const Coord from = under_tap(pixels[p], group * g.channels, tap_y, tap_x, g);
          rows[p] = on_map(from, SRC) ? ADDRESS(SRC, from) : zeros + zeros_offset;
        }
        for (int channel = 0; channel < g.channels; ++channel, weights += BLOCK) {
          Vector row[VECTORS];
          UNROLL for (int v = 0; v < VECTORS; ++v) row[v] = VECTOR_AT(FILTERS, weights + v * LANES);
          UNROLL for (int p = 0; p < PIXELS; ++p) {
            const Vector value = SCALAR_AT(SRC, rows[p] + channel);
            UNROLL for (int v = 0; v < VECTORS; ++v) sums[p][v] = fma(value, row[v], sums[p][v]);
          }
        }
      }
    }
    // Through memory, so that the epilogue is compiled once and not for every vector of the tile.
    Vector results[PIXELS * VECTORS];
    UNROLL for (int i = 0; i < PIXELS * VECTORS; ++i) results[i] = sums[i / VECTORS][i % VECTORS];
    ROLLED for (int p = 0; p < min(PIXELS, end - first); ++p) {
      Coord at = pixels[p];
      ROLLED for (int v = 0; v < VECTORS && first_filter + v * LANES < g.filters; ++v) {
        at.on[1] = group * g.filters + first_filter + v * LANES;
        FINISH(at, results[p * VECTORS + v]);
      }
    }
  }
}
