// Implicit GEMM for any GPU, through local memory, in vectors of 4. A work-item has ITEM_PIXELS by
// ITEM_VECTORS vectors of the tile. K goes in steps of DEPTH terms, and FILTERS has one block. Defines:
// WHOLE_QUADS, if SRC holds aligned vectors of terms; FEW_REGISTERS, to fetch the filters only after the
// products; ONE_ROW, if DST and the operands have all their pixels in one row.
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

// Where SRC has no whole quads, a quad is made of pieces of 4 channels, each of which may be another tap's.
#define PIECES (WHOLE_QUADS ? 1 : TERM_CHANNELS)

// `channels` are those from `first` on.
INLINE void load_piece(Quad* quad, int piece, bool exists, global const STORED(SRC) * first, int channels,
                       const View SRC, const Geometry g) {
#if WHOLE_QUADS
  *quad = exists ? TERMS_AT(SRC, first) : (Quad)(TERM)((PAD_VALUE(SRC, g) & 0xFFu) * 0x01010101u);
#else
  const Vector four =
      exists ? LOAD_FROM(SRC, first, SRC_RAGGED ? min(channels, 4) : 4) : (Vector)PAD_VALUE(SRC, g);
#if ARITHMETIC == IN_PAIRS
#define PAIR(both) word_of((half2)((half)(both).x, (half)(both).y))
  *quad = (uint4)(quad->hi, PAIR(four.lo), PAIR(four.hi));
#elif ARITHMETIC == IN_BYTES
  *quad = (uint4)(quad->yzw, as_uint(convert_char4(four)));
#else
  *quad = four;
#endif
#endif
}

// Neighbouring work-items share their filters, and next neighbours their pixels, which halves the reads of
// NVIDIA's local memory.
#define MY_ACROSS (id / 2 % ACROSS)
#define MY_DOWN (id / (2 * ACROSS) * 2 + id % 2)
#define FOR_MY_LOADS UNROLL for (int i = 0; i < PIXEL_LOADS; ++i)
#define ITEM_SUMS (ITEM_PIXELS * ITEM_VECTORS)

KERNEL tiled(GEMM_PARAMS, EPILOGUE_PARAMS) {
  local Tiles all_tiles[SPLIT_K];
  const int id = get_local_id(0) % ITEMS, slice = get_local_id(0) / ITEMS;
  local Tiles* tiles = all_tiles + slice;
  const Tile tile = my_tile(GEMM, EPILOGUE);
  const int padded_channels = split.channels.value,
            terms = g.taps_y * g.taps_x * padded_channels / TERM_CHANNELS;

  // A work-item past the last filter reads that one's vector, and stores nothing.
  const int my_term = slice * DEPTH + id / (TILE_FILTERS / 4);
  const int my_filter = min(id % (TILE_FILTERS / 4) * 4, split.row - 4 - tile.first_filter);
  global const STORED(FILTERS)* weights =
      packed + packed_offset + (tile.weights + (my_term * split.row + my_filter) * TERM_CHANNELS);

  // Under the first tap, and then under the current one.
  Coord corners[PIXEL_LOADS];
  int starts[PIXEL_LOADS];
  global const STORED(SRC) * pixels[PIXEL_LOADS];
  bool exists[PIXEL_LOADS];
  FOR_MY_LOADS {
    const int number = min(tile.first_pixel + (id + i * ITEMS) / QUADS, max(tile.end - 1, 0));
    corners[i] = under_tap(pixel_of(number, split), tile.group * g.channels, 0, 0, g);
    starts[i] = distance_to(SRC, corners[i], SRC_AXES, SRC_ACCESS);
    pixels[i] = 0, exists[i] = false;
  }
  Sums acc[ITEM_SUMS];
  UNROLL for (int i = 0; i < ITEM_SUMS; ++i) acc[i] = 0;

  // Each step fetches into registers while it multiplies what the step before fetched.
  const int my_channel = (slice * DEPTH + id % QUADS * 4) * TERM_CHANNELS;
  int channel = padded_channels;
  for (int first_term = 0;; first_term += SPLIT_K * DEPTH) {
    Quad next_pixels[PIXEL_LOADS] = {}, next_filters[FILTER_LOADS];
    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      if (PIECES > 1 || channel >= padded_channels) {
        uint tap_y = first_term * TERM_CHANNELS + my_channel + 4 * piece;
        channel = take_digit(&tap_y, split.channels);
        const int tap_x = take_digit(&tap_y, split.taps_x);
        const Coord tap = coord(0, channel, tap_y * g.dilation_y, tap_x * g.dilation_x);
        const int apart = distance_to(SRC, tap, SRC_AXES, SRC_ACCESS);
        FOR_MY_LOADS {
          const Coord from = coord(0, 0, corners[i].on[2] + tap.on[2], corners[i].on[3] + tap.on[3]);
          exists[i] = (tap_y < g.taps_y) & on_map(from, SRC);
          pixels[i] = FIRST(SRC) + (starts[i] + apart);
        }
      }
      const int step = SPLIT_K * DEPTH * TERM_CHANNELS;
      FOR_MY_LOADS {
        load_piece(next_pixels + i, piece, exists[i], pixels[i], g.channels - channel, SRC, g);
        pixels[i] += distance_to(SRC, coord(0, step, 0, 0), SRC_AXES, SRC_ACCESS);
      }
      channel += step;
    }
#define FETCH_FILTERS()                                                                      \
  UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {                                            \
    const int further = i * DEPTH / FILTER_LOADS;                                            \
    next_filters[i] = first_term + further < terms - my_term                                 \
                          ? TERMS_AT(FILTERS, weights + further * split.row * TERM_CHANNELS) \
                          : (Quad)0;                                                         \
  }                                                                                          \
  weights += SPLIT_K * DEPTH * split.row * TERM_CHANNELS
    if (!FEW_REGISTERS) {
      FETCH_FILTERS();
    }

    if (first_term > 0) {
      OPEN_RUNS(ITEM_SUMS);
      UNROLL for (int term = 0; term < DEPTH; ++term) {
        // A photo has few terms, so those that fill its last step are worth leaving out.
        if (!WHOLE_QUADS && SPLIT_K == 1 && term > 0 && term % 4 == 0 && first_term - DEPTH + term >= terms)
          break;
        UNROLL for (int p = 0; p < ITEM_PIXELS; p += 4) {
          const Quad x = tiles->pixels[term][p / 4 * DOWN + MY_DOWN];
          UNROLL for (int v = 0; v < ITEM_VECTORS; ++v) {
            const Quad w = tiles->filters[term][v * ACROSS + MY_ACROSS];
#define ADD_PIXEL(i) \
  runs[(p + i) * ITEM_VECTORS + v] = multiply_add(x.s##i, w, runs[(p + i) * ITEM_VECTORS + v])
            ADD_PIXEL(0), ADD_PIXEL(1), ADD_PIXEL(2), ADD_PIXEL(3);
          }
        }
      }
      CLOSE_RUNS(ITEM_SUMS);
    }
    // A tile of dead rows leaves here too, since PoCL miscompiles a return that comes before barriers.
    if (first_term >= terms || tile.first_pixel >= tile.end) break;

    if (FEW_REGISTERS) {
      FETCH_FILTERS();
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_MY_LOADS {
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
#define MY_PIXEL (tile.first_pixel + (p / 4 * DOWN + MY_DOWN) * 4 + p % 4)
  if (SPLIT_K == 1 || slice == 0) {
    FINISH_TILE(MY_PIXEL < tile.end, pixel_of(MY_PIXEL, split),
                ONE_ROW ? coord(0, 0, 0, MY_PIXEL) : pixel_of(MY_PIXEL, split), (v * ACROSS + MY_ACROSS) * 4)
  }
}
