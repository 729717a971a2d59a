// The convolution for the tensor cores of any NVIDIA GPU from sm_80. Operands go from the cache straight into
// registers, so nothing has to be set up, and a small layer ends sooner than with Hopper's copy engine.
// A warp takes 8 runs of PIXELS neighbours in a row by BLOCKS blocks of 32 filters, in steps of 32 channels.
// Defines: PIXELS; BLOCKS; DOWN, ACROSS and SPLIT, the warps along pixels, filters and steps; DEPTH, the
// steps whose loads are in flight; CHUNK, the channels of a packed row; RAGGED; ONE_ROUND, if those in flight
// are all.
#include "expansion.clh"
#include "fragments.clh"
#include "mma.clh"
#include "source.clh"

#define PAIR_SUMS (BLOCKS * BLOCK_SUMS)
#define SUMS (PIXELS / 2 * PAIR_SUMS)
// The warps that share a sum take turns to start and finish a pair of its pixels.
#define FOR_MY_PAIRS UNROLL for (int pair = 0; pair < PIXELS / 2; ++pair) if (share == pair % SPLIT)

typedef struct {
  Divisor filter_tiles, set_tiles, line_runs, lines;
  Divisor taps_x, taps_y;
  uint set_runs, steps, packed_rows, set_pitch;
} Tiling;

#if AFTER_DEPTHWISE
INLINE void fetch_pixels(uint4* words, Coord at, int channels, SOURCE_PARAMS TARGET_PARAMS) {
  if (channels <= 0) at.on[1] = 0;
  Vector values[PIXELS];
  make_pixels(values, at, SOURCE DST.size[3]);
  bool overflows = false;
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
    overflows |= (at.on[3] + pixel < DST.size[3]) & overflows_half(values[pixel], RAGGED ? channels : LANES);
    words[pixel] = channels > 0 ? narrow_f16(values[pixel]) : 0;
  }
  if (INNER_CHECK_OVERFLOW && overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#else
INLINE void fetch_pixels(uint4* words, Coord from, int channels, int stride, INPUT(SRC)) {
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel, from.on[3] += stride) words[pixel] =
      load_words_if(channels > 0 && on_map(from, SRC), ADDRESS(SRC, from));
}
#endif

typedef struct {
  uint4 pixels[PIXELS], filters[4 * BLOCKS];
} Operands;

// `first` is the run's first pixel, with the warp's first filter. Past the last step nothing is read.
INLINE void fetch(Operands* operands, uint step, const Coord first, global const ushort* packed,
                  const Geometry g, const Tiling t, SOURCE_PARAMS TARGET_PARAMS) {
  const int piece = step % (CHUNK / 32) * 32 + get_local_id(0) % 4 * 8;
  const bool exists = step < t.steps;
  uint chunk = step / (CHUNK / 32);
  packed = my_filters(packed, chunk * t.packed_rows + first.on[1], step % (CHUNK / 32));
  UNROLL for (int i = 0; i < 4 * BLOCKS; ++i) {
    const bool has_rows = WHOLE_TILES || first.on[1] + i / 4 * 32 < t.packed_rows;
    operands->filters[i] = load_weights_if(exists && has_rows, packed + i * 8 * CHUNK);
  }
#if AFTER_DEPTHWISE
  const int channel = chunk * CHUNK + piece;
  fetch_pixels(operands->pixels, coord(first.on[0], channel, first.on[2], first.on[3]), g.channels - channel,
               SOURCE TARGET);
#else
  const int tap_x = take_digit(&chunk, t.taps_x), tap_y = take_digit(&chunk, t.taps_y),
            channel = chunk * CHUNK + piece;
  const int first_channel = g.groups > 1 ? first.on[1] / g.filters * g.channels : 0;
  fetch_pixels(operands->pixels, under_tap(first, first_channel + channel, tap_y, tap_x, g),
               g.channels - channel, g.stride_x, PASS(SRC));
#endif
  // Lanes past the last channel may hold anything, and their filters' zeros would not cancel a NaN.
  const short8 is_channel = (short8)(0, 1, 2, 3, 4, 5, 6, 7) < (short)clamp(g.channels - channel, 0, 8);
  UNROLL for (int pixel = 0; RAGGED && pixel < PIXELS; ++pixel) operands->pixels[pixel] =
      as_uint4(as_short8(operands->pixels[pixel]) & is_channel);
}

INLINE void multiply(float* sums, const Operands* operands) {
  UNROLL for (int i = 0; i < 2 * SUMS / 4; ++i) {
    const int four = i % (SUMS / 4);
    multiply_words(sums + 4 * four, operands->pixels + four / (4 * BLOCKS) * 2,
                   operands->filters[i % (4 * BLOCKS)], i >= SUMS / 4);
  }
}

// The work-group's size is not declared, since that would override the option that grants registers.
kernel void mma(SOURCE_PARAMS global const ushort* weights, long packed_offset, const Stretch next_weights,
                const Geometry g, const Tiling t, TARGET_PARAMS) {
  const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32 % (DOWN * ACROSS);
  const uint share = get_local_id(0) / (32 * DOWN * ACROSS);
  uint set = GROUP_NUMBER;
  const uint filter = (take_digit(&set, t.filter_tiles) * ACROSS + warp % ACROSS) * BLOCKS * 32;
  const uint tile = take_digit(&set, t.set_tiles), first_run = set * t.set_runs + tile * DOWN * 8;
  // The counted axis is the slowest that is not 1, so the live runs come first.
  const int width = LIVE_SIZE(3);
  const uint end =
      min((set + 1) * t.set_runs, (uint)(LIVE_SIZE(0) * LIVE_SIZE(2) * ((width + PIXELS - 1) / PIXELS)));
  if (first_run >= end) return;
  const uint run = first_run + warp / ACROSS * 8 + lane / 4;
  uint n = min(run, end - 1);
  const uint x = take_digit(&n, t.line_runs) * PIXELS, y = take_digit(&n, t.lines);
  const Coord first = coord(n, filter, y, x);
  global const ushort* packed = weights + packed_offset + set * t.set_pitch;

  Operands operands[DEPTH];
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (DEPTH > 1 || share < t.steps)
      fetch(operands + i, share + i * SPLIT, first, packed, g, t, SOURCE TARGET);
  }
  prefetch_stretch(weights, next_weights, GROUP);
  Pixels pixels[PIXELS / 2];
  UNROLL for (int i = 0; i < PIXELS; ++i)
      set_pixel(pixels + i / 2, i % 2, coord(n, 0, y, x + i), run < end && x + i < width, filter);
  float sums[SUMS] = {};
  FOR_MY_PAIRS start_sums(sums + pair * PAIR_SUMS, BLOCKS, pixels[pair], TARGET);
  ROLLED for (uint step = share; step < t.steps; step += DEPTH * SPLIT) {
    UNROLL for (int i = 0; i < DEPTH; ++i) {
      const uint next = step + (i + DEPTH) * SPLIT;
      multiply(sums, operands + i);
      if (!ONE_ROUND && (DEPTH > 1 || next < t.steps))
        fetch(operands + i, next, first, packed, g, t, SOURCE TARGET);
    }
    if (ONE_ROUND) break;
  }

#if SPLIT > 1
  local float4 others[SPLIT - 1][SUMS / 4][32 * DOWN * ACROSS];
  UNROLL for (int i = 0; i < SUMS / 4; ++i) {
    const uint owner = i / (PAIR_SUMS / 4) % SPLIT;
    if (share != owner) others[share - (share > owner)][i][32 * warp + lane] = vload4(i, sums);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  FOR_MY_PAIRS {
#if SPLIT > 1
    // All at once would need more registers than there are.
    _Pragma("unroll 5") for (int other = 0; other < SPLIT - 1; ++other) {
      UNROLL for (int i = pair * PAIR_SUMS / 4; i < (pair + 1) * PAIR_SUMS / 4; ++i)
          vstore4(vload4(i, sums) + others[other][i][32 * warp + lane], i, sums);
    }
#endif
    finish_sums(sums + pair * PAIR_SUMS, BLOCKS, pixels[pair], TARGET);
  }
}
