// Implicit GEMM for any GPU, through local memory, in vectors of 4. A work-item has ITEM_PIXELS by
// ITEM_VECTORS vectors of the tile. K goes in steps of DEPTH terms, and FILTERS has one block. Defines:
// WHOLE_QUADS, if SRC holds aligned vectors of terms; FEW_REGISTERS, to fetch the filters only after the
// products.
//
//   global --> registers (the next step) --> local: pixels[DEPTH][M], filters[DEPTH][N] --> acc
//
// Where a small map has few tiles, the work-group is SPLIT_K slices, which take every SPLIT_K-th step.
#include "implicit_gemm.clh"

#define ACROSS (TILE_FILTERS / 4 / ITEM_VECTORS)
#define DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS (GROUP / SPLIT_K)
#define QUADS (DEPTH / 4)
#define PIXEL_LOADS (TILE_PIXELS * QUADS / ITEMS)
#define FILTER_LOADS (DEPTH * TILE_FILTERS / 4 / ITEMS)

typedef WIDE(TERM) Quad;

typedef struct __attribute__((aligned(16))) {
  Quad pixels[DEPTH][TILE_PIXELS / 4 + 1], filters[DEPTH][TILE_FILTERS / 4];
} Tiles;

// `channels` are those from `first` on.
INLINE Quad load_quad(global const STORED(SRC) * first, int channels, const View SRC) {
#define FOUR_FROM(channel) \
  LOAD_FROM(SRC, first + (channel) * SRC.pitch[1], SRC_RAGGED ? min(channels - (channel), 4) : 4)
#if WHOLE_QUADS
  return TERMS_AT(SRC, first);
#elif ARITHMETIC == IN_PAIRS
  const float4 low = FOUR_FROM(0), high = channels > 4 ? FOUR_FROM(4) : 0;
#define PAIR(both) word_of((half2)((half)(both).x, (half)(both).y))
  return (uint4)(PAIR(low.lo), PAIR(low.hi), PAIR(high.lo), PAIR(high.hi));
#elif ARITHMETIC == IN_BYTES
  uint words[4];
  UNROLL for (int i = 0; i < 4; ++i) words[i] =
      4 * i < channels ? as_uint(convert_char4(FOUR_FROM(4 * i))) : 0;
  return vload4(0, words);
#else
  return FOUR_FROM(0);
#endif
}

KERNEL tiled(GEMM_PARAMS, EPILOGUE_PARAMS) {
  local Tiles all_tiles[SPLIT_K];
  const int id = get_local_id(0) % ITEMS, slice = get_local_id(0) / ITEMS;
  local Tiles* tiles = all_tiles + slice;
  const Tile tile = my_tile(GEMM, EPILOGUE);
  const int padded_channels = PADDED_CHANNELS, terms = g.taps_y * g.taps_x * padded_channels / TERM_CHANNELS;
  global const STORED(FILTERS)* weights = packed + packed_offset + tile.weights;
  const Quad padding = (Quad)(TERM)((PAD_VALUE(SRC, g) & 0xFFu) * 0x01010101u);

  // Under the first tap.
  Coord corners[PIXEL_LOADS];
  int starts[PIXEL_LOADS];
  UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
    const int number = min(tile.first_pixel + (id + i * ITEMS) / QUADS, max(tile.end - 1, 0));
    corners[i] = under_tap(pixel_of(number, split), tile.group * g.channels, 0, 0, g);
    starts[i] = distance_to(SRC, corners[i], SRC_AXES, SRC_ACCESS);
  }
  Sums acc[ITEM_PIXELS * ITEM_VECTORS];
  UNROLL for (int i = 0; i < ITEM_PIXELS * ITEM_VECTORS; ++i) acc[i] = 0;

  // Each step fetches into registers while it multiplies what the step before fetched.
  int channel = (slice * DEPTH + id % QUADS * 4) * TERM_CHANNELS, tap_y = 0, tap_x = 0;
  for (int first_term = 0;; first_term += SPLIT_K * DEPTH, channel += SPLIT_K * DEPTH * TERM_CHANNELS) {
    for (; channel >= padded_channels; channel -= padded_channels) {
      if (++tap_x == g.taps_x) tap_x = 0, ++tap_y;
    }
    Quad next_pixels[PIXEL_LOADS], next_filters[FILTER_LOADS];
    const Coord tap = coord(0, channel, tap_y * g.dilation_y, tap_x * g.dilation_x);
    const int apart = distance_to(SRC, tap, SRC_AXES, SRC_ACCESS);
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
      const Coord from = coord(0, 0, corners[i].on[2] + tap.on[2], corners[i].on[3] + tap.on[3]);
      const bool exists = (tap_y < g.taps_y) & on_map(from, SRC);
      next_pixels[i] =
          exists ? load_quad(FIRST(SRC) + (starts[i] + apart), g.channels - channel, SRC) : padding;
    }
#define FETCH_FILTERS()                                                                              \
  UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {                                                    \
    const int term = first_term + slice * DEPTH + (id + i * ITEMS) / (TILE_FILTERS / 4);             \
    const int filter = id % (TILE_FILTERS / 4) * 4;                                                  \
    next_filters[i] = term < terms && tile.first_filter + filter < split.row                         \
                          ? TERMS_AT(FILTERS, weights + (term * split.row + filter) * TERM_CHANNELS) \
                          : (Quad)0;                                                                 \
  }
    if (!FEW_REGISTERS) FETCH_FILTERS();

    if (first_term > 0) {
      OPEN_RUNS(ITEM_PIXELS * ITEM_VECTORS);
      UNROLL for (int term = 0; term < DEPTH; ++term) {
        UNROLL for (int p = 0; p < ITEM_PIXELS; p += 4) {
          const Quad x = tiles->pixels[term][p / 4 * DOWN + id / ACROSS];
          UNROLL for (int v = 0; v < ITEM_VECTORS; ++v) {
            const Quad w = tiles->filters[term][v * ACROSS + id % ACROSS];
#define ADD_PIXEL(i) \
  runs[(p + i) * ITEM_VECTORS + v] = multiply_add(x.s##i, w, runs[(p + i) * ITEM_VECTORS + v])
            ADD_PIXEL(0), ADD_PIXEL(1), ADD_PIXEL(2), ADD_PIXEL(3);
          }
        }
      }
      CLOSE_RUNS(ITEM_PIXELS * ITEM_VECTORS);
    }
    // A tile of dead rows leaves here too, since PoCL miscompiles a return that comes before barriers.
    if (first_term >= terms || tile.first_pixel >= tile.end) break;

    if (FEW_REGISTERS) FETCH_FILTERS();
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
#define PUT_TERM(lane) \
  ((local TERM*)tiles->pixels[id % QUADS * 4 + lane])[(id + i * ITEMS) / QUADS] = next_pixels[i].s##lane
      PUT_TERM(0), PUT_TERM(1), PUT_TERM(2), PUT_TERM(3);
    }
    UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {
      tiles->filters[(id + i * ITEMS) / (TILE_FILTERS / 4)][id % (TILE_FILTERS / 4)] = next_filters[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#if SPLIT_K > 1
  // Each slice's accumulators take the place of its tiles, and the first adds them up.
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p)((local Sums*)tiles)[p * ITEMS + id] = acc[p];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int other = 1; slice == 0 && other < SPLIT_K; ++other) {
    UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) acc[p] += ((local Sums*)(all_tiles + other))[p * ITEMS + id];
  }
#endif
#define MY_PIXEL (tile.first_pixel + (p / 4 * DOWN + id / ACROSS) * 4 + p % 4)
  if (SPLIT_K == 1 || slice == 0) {
    FINISH_TILE(MY_PIXEL < tile.end, pixel_of(MY_PIXEL, split), (v * ACROSS + id % ACROSS) * 4)
  }
}
