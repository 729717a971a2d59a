// A first layer with mma.sync, straight from an image of any layout and type. For a warp, M is 32
// neighbouring pixels, N is each block of 32 filters in turn, and K counts channels, then rows of taps, then
// their columns. A lane gathers 8 terms of each step of 32, for 4 pixels. Defines: CHANNELS, TAPS_Y, TAPS_X;
// NARROWS, if SRC is in f32.
#include "fragments.clh"
#include "mma.clh"

#define TERMS (CHANNELS * TAPS_Y * TAPS_X)
#define K_STEPS ((TERMS + STEP_K - 1) / STEP_K)
#define ROWS 4

// A bit for each row of taps that lies off the map, then one for each such column. The last is always set.
#define COLUMN_BITS 8
#define NO_TERM (1u << 31)
INLINE uint taps_outside(const Coord first, const Geometry g, const View map) {
  uint bits = NO_TERM;
  UNROLL for (int tap = 0; tap < TAPS_Y; ++tap) bits |=
      (uint)(first.on[2] + tap * g.dilation_y) >= map.size[2] ? 1 << tap : 0;
  UNROLL for (int tap = 0; tap < TAPS_X; ++tap) bits |=
      (uint)(first.on[3] + tap * g.dilation_x) >= map.size[3] ? 1 << COLUMN_BITS + tap : 0;
  return bits;
}

// Gives whether a value overflowed.
INLINE bool gather(uint4* words, int step, const Pixels* pixels, const Geometry g, INPUT(SRC)) {
  float terms[ROWS][8], largest = 0;
  UNROLL for (int i = 0; i < 8; ++i) {
    const uint term = step * STEP_K + get_local_id(0) % 4 * 8 + i;
    const int tap_y = term / CHANNELS % TAPS_Y, tap_x = term / (CHANNELS * TAPS_Y);
    const uint tap = term < TERMS ? 1 << tap_y | 1 << COLUMN_BITS + tap_x : NO_TERM;
    const int distance = distance_to(
        SRC, coord(0, term % CHANNELS, tap_y * g.dilation_y, tap_x * g.dilation_x), SRC_AXES, SRC_ACCESS);
    UNROLL for (int row = 0; row < ROWS; ++row) {
      const Coord first = under_tap(pixels[row / 2].at[row % 2], 0, 0, 0, g);
      global const STORED(SRC)* corner = pinned_pointer(ADDRESS(SRC, first));
      terms[row][i] =
          taps_outside(first, g, SRC) & tap ? PAD_VALUE(SRC, g) : SCALAR_AT(SRC, corner + distance);
      largest = fmax(largest, fabs(terms[row][i]));
    }
  }
  UNROLL for (int row = 0; row < ROWS; ++row) {
    const float* each = terms[row];
    words[row] = (uint4)(narrow_pair(each[0], each[1]), narrow_pair(each[2], each[3]),
                         narrow_pair(each[4], each[5]), narrow_pair(each[6], each[7]));
  }
  return NARROWS && overflows_half(largest, 1);
}

INLINE void convolve(uint first, INPUT(SRC), global const Operand* packed, const Geometry g,
                     const FirstLayerArgs t, EPILOGUE_PARAMS) {
  Pixels pixels[ROWS / 2];
  UNROLL for (int row = 0; row < ROWS; ++row) {
    const uint number = first + row * 8 + get_local_id(0) % 32 / 4;
    uint n = number;
    const uint x = take_digit(&n, t.width), y = take_digit(&n, t.height);
    set_pixel(pixels + row / 2, row % 2, coord(n, 0, y, x), number < LIVE_PIXELS, 0);
  }
  uint4 words[K_STEPS][ROWS];
  bool overflows = false;
  UNROLL for (int step = 0; step < K_STEPS; ++step) overflows |=
      gather(words[step], step, pixels, g, PASS(SRC));
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);

  ROLLED for (uint block = 0; block < t.packed_rows; block += 32) {
    Accumulator acc[ROWS / 2][BLOCK_ACC];
    UNROLL for (int pair = 0; pair < ROWS / 2; ++pair) start_acc(acc[pair], 1, pixels[pair], g, EPILOGUE);
    UNROLL for (int i = 0; i < 4 * K_STEPS; ++i) {
      const uint4 filters =
          *(global const uint4*)my_filters(packed, i / 4 * t.packed_rows + block + i % 4 * 8, 0);
      UNROLL for (int part = 0; part < ROWS; ++part)
          multiply_words(acc[part % 2] + i % 4 * 4, words[i / 4] + part % 2 * 2, filters, part / 2);
    }
    UNROLL for (int pair = 0; pair < ROWS / 2; ++pair) {
      finish_acc(acc[pair], 1, pixels[pair], EPILOGUE);
      pixels[pair].at[0].on[1] += 32, pixels[pair].at[1].on[1] += 32;
    }
  }
}

#define PARAMS                                                                                              \
  INPUT(SRC), FLAT(const Operand, weights), VALUE(const ByteRange, next_weights), VALUE(const Geometry, g), \
      VALUE(const FirstLayerArgs, t), EPILOGUE_PARAMS
TASK_WITH_REGISTERS(first_layer) {
  PREFETCH_RANGE(weights, next_weights, GROUP);
  ROLLED for (uint first = ITEM_NUMBER / 32 * 32; first < LIVE_PIXELS; first += GROUP_COUNT * GROUP) {
    convolve(first, PASS(SRC), weights + weights_offset, g, t, EPILOGUE);
    // A chain has its own loop, and no registers for what this one would keep.
    if (IS_TASK) break;
  }
}
#include "task_entry.clh"
