// The convolution for CPUs: a register tile of TILE_PIXELS by VECTORS vectors of filters, with no local
// memory. A work-item takes a run of tiles that share one block of filters, so that the block stays in its
// cache. After a depthwise layer it makes the run's input first, and then takes all the blocks. Defines:
// TILE_PIXELS; VECTORS; RUN_PIXELS; ITEM_BLOCKS; PIXEL_VECTORS, of the input that it makes; WIDENS, to
// convert the input by vectors first.
#include "dense_args.clh"
#include "prologue.clh"

#define BLOCK (VECTORS * LANES)
#define FOR_MY_PIXELS UNROLL for (int p = 0; p < TILE_PIXELS; ++p)

// Sums of bytes are exact in floats only up to 2^24.
#if INTEGER_MATH
#define TERM int
#define multiply_add(a, b, c) ((a) * (b) + (c))
#else
#define TERM float
#define multiply_add fma
#endif
typedef WIDE(TERM) Sums;

// Converting single elements would take longer than their products, so STRETCH channels of each pixel are
// converted at a time.
#if WIDENS
#define STRETCH 128
#else
#define STRETCH g.channels
#endif

// With few channels, dividing for each pixel would take as long as its products.
INLINE void step_to_next_pixel(Coord* at, const View output) {
  if (++at->on[3] < output.size[3]) return;
  at->on[3] = 0;
  if (++at->on[2] == output.size[2]) at->on[2] = 0, ++at->on[0];
}

#if AFTER_DEPTHWISE
INLINE void make_run(Vector (*made)[PIXEL_VECTORS], int start, int end, PROLOGUE_PARAMS const View output) {
  for (int first = start; first < end;) {
    Coord at = pixel_numbered(first, output);
    ROLLED for (int v = 0; v < PIXEL_VECTORS; ++v, at.on[1] += LANES) {
      Vector values[PIXELS];
      make_pixels(values, at, PROLOGUE output.size[3]);
      UNROLL for (int p = 0; p < PIXELS; ++p) made[first - start + p][v] = values[p];
    }
    first += min(PIXELS, output.size[3] - at.on[3]);
  }
}
#define INPUT_AT(p, channel) ((const float*)made[min(first + p, end - 1) - start])[channel]
#elif WIDENS
#define INPUT_AT(p, channel) ((const TERM*)widened[p])[channel - first_channel]
#else
#define INPUT_AT(p, channel) \
  SCALAR_AT(SRC, rows[p] + channel * (SRC_ACCESS <= ACCESS_ADJACENT ? 1 : pitches[p]))
#endif

KERNEL blocked(PROLOGUE_PARAMS global const STORED(SRC) * zeros, long zeros_offset,
               global const STORED(PACKED) * packed, long packed_offset, const Geometry g,
               const BlockedArgs split, EPILOGUE_PARAMS) {
  const int run_items = split.blocks * g.groups / ITEM_BLOCKS;
  const int run = ITEM_NUMBER / run_items, set = run / split.runs;
  const int start = set * split.set_pixels + run % split.runs * split.run_pixels;
  const int end = min(min(start + split.run_pixels, (set + 1) * split.set_pixels), LIVE_PIXELS);
#if AFTER_DEPTHWISE
  Vector made[RUN_PIXELS + PIXELS - 1][PIXEL_VECTORS];
  make_run(made, start, end, PROLOGUE DST);
#endif

  ROLLED for (int own_block = 0; own_block < ITEM_BLOCKS; ++own_block) {
    const int block = ITEM_NUMBER % run_items + own_block;
    const int group = block / split.blocks, first_filter = block % split.blocks * BLOCK;
    Coord next = pixel_numbered(start, DST);
    for (int first = start; first < end; first += TILE_PIXELS) {
      Coord pixels[TILE_PIXELS];
      Sums acc[TILE_PIXELS][VECTORS];
      long corners[TILE_PIXELS];
      bool all_on_map = true;
      FOR_MY_PIXELS {
        pixels[p] = next;
        if (first + p + 1 < end) step_to_next_pixel(&next, DST);
        const Coord corner = under_tap(pixels[p], group * g.channels, 0, 0, g);
        corners[p] = distance_to(SRC, corner, SRC_AXES, SRC_ACCESS);
        all_on_map &=
            on_map(corner, SRC) & on_map(under_tap(pixels[p], 0, g.taps_y - 1, g.taps_x - 1, g), SRC);
        UNROLL for (int v = 0; v < VECTORS; ++v) acc[p][v] = 0;
      }
      global const STORED(PACKED)* weights =
          packed + packed_offset +
          (set * g.groups * split.blocks + block) * (g.taps_y * g.taps_x * g.channels * BLOCK);
      for (int tap_y = 0; tap_y < g.taps_y; ++tap_y) {
        for (int tap_x = 0; tap_x < g.taps_x; ++tap_x) {
          global const STORED(SRC) * rows[TILE_PIXELS];
          int pitches[TILE_PIXELS];
          const long apart =
              (long)tap_y * g.dilation_y * SRC.pitch[2] + (long)tap_x * g.dilation_x * SRC.pitch[3];
          FOR_MY_PIXELS rows[p] = FIRST(SRC) + corners[p] + apart, pitches[p] = SRC.pitch[1];
          if (!all_on_map) {
            FOR_MY_PIXELS {
              if (!on_map(under_tap(pixels[p], 0, tap_y, tap_x, g), SRC))
                rows[p] = zeros + zeros_offset, pitches[p] = 0;
            }
          }
          for (int first_channel = 0; first_channel < g.channels; first_channel += STRETCH) {
            const int end_channel = min(first_channel + STRETCH, g.channels);
#if WIDENS
            Sums widened[TILE_PIXELS][STRETCH / LANES];
            ROLLED for (int channel = first_channel; channel < end_channel; channel += LANES) {
              FOR_MY_PIXELS widened[p][(channel - first_channel) / LANES] = CONVERT(
                  TERM, JOIN(load_, SRC_TYPE)(rows[p] + channel, 1,
                                              WHOLE_VECTORS ? LANES : min(LANES, end_channel - channel),
                                              ACCESS_ADJACENT));
            }
#endif
            for (int channel = first_channel; channel < end_channel; ++channel, weights += BLOCK) {
              Sums row[VECTORS];
              UNROLL for (int v = 0; v < VECTORS; ++v) row[v] =
                  CONVERT(TERM, VECTOR_AT(PACKED, weights + v * LANES));
              FOR_MY_PIXELS {
                const Sums value = (TERM)INPUT_AT(p, channel);
                UNROLL for (int v = 0; v < VECTORS; ++v) acc[p][v] = multiply_add(value, row[v], acc[p][v]);
              }
            }
          }
        }
      }
      // Through memory, so that the epilogue is compiled once and not for every vector of the tile.
      Vector results[TILE_PIXELS * VECTORS];
      UNROLL for (int i = 0; i < TILE_PIXELS * VECTORS; ++i) results[i] =
          TO_VECTOR(acc[i / VECTORS][i % VECTORS]);
      ROLLED for (int p = 0; p < min(TILE_PIXELS, end - first); ++p) {
        Coord at = pixels[p];
        ROLLED for (int v = 0; v < VECTORS && first_filter + v * LANES < g.filters; ++v) {
          at.on[1] = group * g.filters + first_filter + v * LANES;
          FINISH(at, results[p * VECTORS + v]);
        }
      }
    }
  }
}
