// Implicit GEMM for any GPU, through local memory, in vectors of 4. For a work-group, M is TILE_PIXELS and N
// is TILE_FILTERS; a work-item has ITEM_PIXELS by ITEM_FILTERS of those. K is the taps, then the channels
// padded to 4, in steps of DEPTH. FILTERS has a row of `row` filters for each k.
//
//   global --> registers (the next step) --> local: pixels[DEPTH][M], filters[DEPTH][N] --> acc
//
// Where a small map has few tiles, the work-group is SPLIT_K slices, which take every SPLIT_K-th step.
#include "dense_args.clh"
#include "geometry.clh"

#define ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS (GROUP / SPLIT_K)
#define QUADS (DEPTH / 4)
#define PIXEL_LOADS (TILE_PIXELS * QUADS / ITEMS)
#define FILTER_LOADS (DEPTH * TILE_FILTERS / 4 / ITEMS)

typedef struct {
  float4 pixels[DEPTH][TILE_PIXELS / 4 + 1], filters[DEPTH][TILE_FILTERS / 4];
} Tiles;

KERNEL tiled(INPUT(SRC), global const STORED(FILTERS) * packed, long packed_offset, const Geometry g,
             const TiledArgs split, EPILOGUE_PARAMS) {
  local Tiles all_tiles[SPLIT_K];
  const int id = get_local_id(0) % ITEMS, slice = get_local_id(0) / ITEMS,
            tiles_across = split.filter_tiles * g.groups;
  local Tiles* tiles = all_tiles + slice;
  const int column = GROUP_NUMBER % tiles_across, row = GROUP_NUMBER / tiles_across;
  const int group = column / split.filter_tiles, first_filter = column % split.filter_tiles * TILE_FILTERS;
  const int set = row / split.pixel_tiles, end = min((set + 1) * split.set_pixels, LIVE_PIXELS);
  const int first_pixel = set * split.set_pixels + row % split.pixel_tiles * TILE_PIXELS;
  const int padded_channels = (g.channels + 3) & ~3, terms = g.taps_y * g.taps_x * padded_channels;
  packed += packed_offset + (set * g.groups + group) * terms * split.row;

  Coord pixels[PIXEL_LOADS];
  UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
    pixels[i] = pixel_numbered(min(first_pixel + (id + i * ITEMS) / QUADS, max(end - 1, 0)), DST);
  }
  float4 acc[ITEM_PIXELS][ITEM_FILTERS / 4];
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) UNROLL for (int f = 0; f < ITEM_FILTERS / 4; ++f) acc[p][f] =
      0;

  // Each step fetches into registers while it multiplies what the step before fetched.
  int channel = slice * DEPTH + id % QUADS * 4, tap_y = 0, tap_x = 0;
  for (int first_term = 0;; first_term += SPLIT_K * DEPTH, channel += SPLIT_K * DEPTH) {
    for (; channel >= padded_channels; channel -= padded_channels) {
      if (++tap_x == g.taps_x) tap_x = 0, ++tap_y;
    }
    float4 next_pixels[PIXEL_LOADS], next_filters[FILTER_LOADS];
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
      const Coord from = under_tap(pixels[i], group * g.channels + channel, tap_y, tap_x, g);
      next_pixels[i] = tap_y < g.taps_y && on_map(from, SRC) ? LOAD(SRC, from) : (float4)0;
    }
    UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {
      const int term = first_term + slice * DEPTH + (id + i * ITEMS) / (TILE_FILTERS / 4);
      const int filter = first_filter + id % (TILE_FILTERS / 4) * 4;
      next_filters[i] = term < terms && filter < split.row
                            ? VECTOR_AT(FILTERS, packed + term * split.row + filter)
                            : (float4)0;
    }

    if (first_term > 0) {
      UNROLL for (int term = 0; term < DEPTH; ++term) {
        float values[ITEM_PIXELS];
        UNROLL for (int p = 0; p < ITEM_PIXELS / 4; ++p)
            vstore4(tiles->pixels[term][p * DOWN + id / ACROSS], p, values);
        UNROLL for (int f = 0; f < ITEM_FILTERS / 4; ++f) {
          const float4 weights = tiles->filters[term][f * ACROSS + id % ACROSS];
          UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) acc[p][f] = fma((float4)values[p], weights, acc[p][f]);
        }
      }
    }
    // A tile of dead rows leaves here too, since PoCL miscompiles a return that comes before barriers.
    if (first_term >= terms || first_pixel >= end) break;

    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
      float quad[4];
      vstore4(next_pixels[i], 0, quad);
      UNROLL for (int lane = 0; lane < 4; ++lane) {
        ((local float*)tiles->pixels[id % QUADS * 4 + lane])[(id + i * ITEMS) / QUADS] = quad[lane];
      }
    }
    UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {
      tiles->filters[(id + i * ITEMS) / (TILE_FILTERS / 4)][id % (TILE_FILTERS / 4)] = next_filters[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#if SPLIT_K > 1
  // Each slice's accumulators take the place of its tiles, and the first adds them up.
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p)((local float4*)tiles)[p * ITEMS + id] = acc[p][0];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int other = 1; slice == 0 && other < SPLIT_K; ++other) {
    UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) acc[p][0] +=
        ((local float4*)(all_tiles + other))[p * ITEMS + id];
  }
#endif
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) {
    const int pixel = first_pixel + (p / 4 * DOWN + id / ACROSS) * 4 + p % 4;
    Coord at = pixel_numbered(pixel, DST);
    UNROLL for (int f = 0; f < ITEM_FILTERS / 4; ++f) {
      const int filter = first_filter + (f * ACROSS + id % ACROSS) * 4;
      at.on[1] = group * g.filters + filter;
      if (slice == 0 && pixel < end && filter < g.filters) FINISH(at, acc[p][f]);
    }
  }
}
