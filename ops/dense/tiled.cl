// The portable convolution for GPUs: an implicit matrix product through local memory, in vectors of 4.
// The sum runs over taps, then channels padded to 4. FILTERS has one row of split.row filters for each term.
// Defines: TILE_PIXELS and TILE_FILTERS for a work-group, ITEM_PIXELS and ITEM_FILTERS for a work-item,
// DEPTH; SHARES, the parts of a work-group, which take turns along the sum where a small map has few tiles.
#include "geometry.clh"

#define ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS (GROUP / SHARES)
#define QUADS (DEPTH / 4)
#define PIXEL_LOADS (TILE_PIXELS * QUADS / ITEMS)
#define FILTER_LOADS (DEPTH * TILE_FILTERS / 4 / ITEMS)

typedef struct {
  int set_pixels, pixel_tiles, filter_tiles, row;
} Split;

typedef struct {
  float4 pixels[DEPTH][TILE_PIXELS / 4 + 1], filters[DEPTH][TILE_FILTERS / 4];
} Tiles;

KERNEL tiled(INPUT(SRC), global const STORED(FILTERS) * packed, long packed_offset, const Geometry g,
             const Split split, TARGET_PARAMS) {
  local Tiles all_tiles[SHARES];
  const int id = get_local_id(0) % ITEMS, share = get_local_id(0) / ITEMS,
            tiles_across = split.filter_tiles * g.groups;
  local Tiles* tiles = all_tiles + share;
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
  float4 sums[ITEM_PIXELS][ITEM_FILTERS / 4];
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) UNROLL for (int f = 0; f < ITEM_FILTERS / 4; ++f) sums[p][f] =
      0;

  // Each turn fetches DEPTH terms into registers while it multiplies those of the turn before.
  int channel = share * DEPTH + id % QUADS * 4, tap_y = 0, tap_x = 0;
  for (int first_term = 0;; first_term += SHARES * DEPTH, channel += SHARES * DEPTH) {
    for (; channel >= padded_channels; channel -= padded_channels) {
      if (++tap_x == g.taps_x) tap_x = 0, ++tap_y;
    }
    float4 next_pixels[PIXEL_LOADS], next_filters[FILTER_LOADS];
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
      const Coord from = under_tap(pixels[i], group * g.channels + channel, tap_y, tap_x, g);
      next_pixels[i] = tap_y < g.taps_y && on_map(from, SRC) ? LOAD(SRC, from) : (float4)0;
    }
    UNROLL for (int i = 0; i < FILTER_LOADS; ++i) {
      const int term = first_term + share * DEPTH + (id + i * ITEMS) / (TILE_FILTERS / 4);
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
          UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) sums[p][f] =
              fma((float4)values[p], weights, sums[p][f]);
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

#if SHARES > 1
  // Each share's sums take the place of its tiles, and the first adds them up.
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p)((local float4*)tiles)[p * ITEMS + id] = sums[p][0];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int other = 1; share == 0 && other < SHARES; ++other) {
    UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) sums[p][0] +=
        ((local float4*)(all_tiles + other))[p * ITEMS + id];
  }
#endif
  UNROLL for (int p = 0; p < ITEM_PIXELS; ++p) {
    const int pixel = first_pixel + (p / 4 * DOWN + id / ACROSS) * 4 + p % 4;
    Coord at = pixel_numbered(pixel, DST);
    UNROLL for (int f = 0; f < ITEM_FILTERS / 4; ++f) {
      const int filter = first_filter + (f * ACROSS + id % ACROSS) * 4;
      at.on[1] = group * g.filters + filter;
      if (share == 0 && pixel < end && filter < g.filters) FINISH(at, sums[p][f]);
    }
  }
}
