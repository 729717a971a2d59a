// The convolution for Hopper's tensor cores: an implicit matrix product of halves with f32 sums.
// Work-groups are persistent and walk over tiles. The last warp copies a patch of pixels and a block of
// filters for each tap and chunk of channels into a ring of stages, and the warpgroups multiply. The copy
// engine supplies the padding and the stride. Defines: WARPGROUPS, each with 64 pixels; TILE_FILTERS; CHUNK,
// the channels of a stage; STAGES.
#include "geometry.clh"
#include "hopper.clh"

#define ROW_BYTES (2 * CHUNK)
#define SLAB_BYTES (64 * ROW_BYTES)
#define PIXEL_BYTES (WARPGROUPS * SLAB_BYTES)
#define STAGE_BYTES (PIXEL_BYTES + TILE_FILTERS * ROW_BYTES)
#define COPIER (128 * WARPGROUPS)

typedef struct {
  uint patch_x, patch_y, patch_n;  // a tile's pixels, which may be fewer than its rows
  uint across, down, filter_tiles, tiles;
  uint chunks, packed_rows, set_pitch;
} Tiling;

typedef struct {
  uint slot, parity;
} Turn;

INLINE void advance(Turn* turn) {
  if (++turn->slot == STAGES) turn->slot = 0, turn->parity ^= 1;
}

INLINE Coord corner_of(uint tile, const Tiling t) {
  const uint patch = tile / t.filter_tiles, row = patch / t.across;
  return coord(row / t.down * t.patch_n, tile % t.filter_tiles * TILE_FILTERS, row % t.down * t.patch_y,
               patch % t.across * t.patch_x);
}

INLINE void copy_tiles(uint stages, uint full, uint empty, global const uint* descriptor,
                       global const ushort* packed, int sets_down, const Geometry g, const Tiling t,
                       uint* expired) {
  Turn turn = {0, 1};
  for (uint tile = get_group_id(0); tile < t.tiles; tile += get_num_groups(0)) {
    const Coord corner = corner_of(tile, t);
    const int first_channel = g.groups > 1 ? corner.on[1] / g.filters * g.channels : 0;
    const uint filter_bytes = min((uint)TILE_FILTERS, t.packed_rows - corner.on[1]) * ROW_BYTES;
    const uint bytes = filter_bytes + t.patch_x * t.patch_y * t.patch_n * ROW_BYTES;
    global const ushort* filters =
        packed + (corner.on[0] * sets_down + corner.on[2]) * t.set_pitch + corner.on[1] * CHUNK;
    ROLLED for (int tap_y = 0; tap_y < g.taps_y; ++tap_y) {
      ROLLED for (int tap_x = 0; tap_x < g.taps_x; ++tap_x) {
        const Coord from = under_tap(corner, first_channel, tap_y, tap_x, g);
        ROLLED for (uint chunk = 0; chunk < t.chunks; ++chunk, filters += t.packed_rows * CHUNK) {
          const uint stage = stages + turn.slot * STAGE_BYTES, landed = full + 8 * turn.slot;
          await(empty + 8 * turn.slot, turn.parity, expired);
          arrive_expecting(landed, bytes);
          copy_bytes(stage + PIXEL_BYTES, filters, filter_bytes, landed);
          copy_box(stage, descriptor, from.on[1] + chunk * CHUNK, from.on[3], from.on[2], from.on[0], landed);
          advance(&turn);
        }
      }
    }
  }
}

// A thread holds sums for two pixels, 8 rows apart, and for 8 adjacent filters in each block of 32.
#define ROWS 2
#define BLOCKS (TILE_FILTERS / 32)

// Where a thread's vector of one row and block belongs. Places outside DST become its first element, so that
// operands can be read with no branch.
INLINE bool locate(Coord* at, const Coord corner, const Coord in_patch, int block, const Tiling t,
                   const View output) {
  const Coord pixel =
      coord(corner.on[0] + in_patch.on[0], 0, corner.on[2] + in_patch.on[2], corner.on[3] + in_patch.on[3]);
  const int filter = corner.on[1] + block * 32 + get_local_id(0) % 4 * 8;
  const bool has_pixel = in_patch.on[0] < t.patch_n && pixel.on[0] < output.size[0] && on_map(pixel, output);
  *at = has_pixel ? pixel : coord(0, 0, 0, 0);
  at->on[1] = filter < output.size[1] ? filter : 0;
  return has_pixel && filter < output.size[1];
}

// `pixels` is read through the descriptor. As an argument it tells the driver that the buffer is in use.
// The work-group's size is not declared, since that would override the option that limits registers.
kernel void hopper(global const uint* descriptor, long descriptor_offset, global const ushort* pixels,
                   long pixels_offset, global const ushort* packed, long packed_offset, const Geometry g,
                   Tiling t, TARGET_PARAMS) {
  local uchar stage_memory[STAGES * STAGE_BYTES] __attribute__((aligned(1024)));
  local ulong barriers[2 * STAGES];
  USE_HOPPER();
  const uint id = get_local_id(0), stages = SHARED(stage_memory), full = SHARED(barriers),
             empty = full + 8 * STAGES;
  if (id < STAGES) {
    init_barrier(full + 8 * id, 1);
    init_barrier(empty + 8 * id, 4 * WARPGROUPS);
    publish_barriers();
  }
  if (id == COPIER) acquire_descriptor(descriptor + descriptor_offset);
  barrier(CLK_LOCAL_MEM_FENCE);

  View live = DST;
#if LIVE_AXIS >= 0
  // The counted axis is the slowest that is not 1, so the live tiles come first.
  live.size[LIVE_AXIS] = LIVE_SIZE(LIVE_AXIS);
  t.tiles = t.filter_tiles * ((live.size[0] + t.patch_n - 1) / t.patch_n) *
            ((live.size[2] + t.patch_y - 1) / t.patch_y) * ((live.size[3] + t.patch_x - 1) / t.patch_x);
#endif
  uint expired = 0;
  if (id == COPIER) {
    copy_tiles(stages, full, empty, descriptor + descriptor_offset, packed + packed_offset, DST.size[2], g, t,
               &expired);
  } else if (id < COPIER) {
    Coord in_patch[ROWS];
    UNROLL for (int row = 0; row < ROWS; ++row) {
      const uint place = id / 32 * 16 + row * 8 + id % 32 / 4;
      const uint line = place / t.patch_x;
      in_patch[row] = coord(line / t.patch_y, 0, line % t.patch_y, place % t.patch_x);
    }
    const int steps = g.taps_y * g.taps_x * t.chunks;
    Turn turn = {0, 0};
    for (uint tile = get_group_id(0); tile < t.tiles; tile += get_num_groups(0)) {
      const Coord corner = corner_of(tile, t);
      float sums[TILE_FILTERS / 2];
      uint finished_slot = 0;
      ROLLED for (int step = 0; step < steps; ++step) {
        const uint stage = stages + turn.slot * STAGE_BYTES;
        await(full + 8 * turn.slot, turn.parity, &expired);
        BEGIN_PRODUCTS();
        const ulong a = matrix_at(stage + id / 128 * SLAB_BYTES, ROW_BYTES),
                    b = matrix_at(stage + PIXEL_BYTES, ROW_BYTES);
        UNROLL for (int part = 0; part < CHUNK / 16; ++part)
            START_PRODUCT(TILE_FILTERS, sums, a + 2 * part, b + 2 * part, step + part);
        COMMIT_PRODUCTS();
        AWAIT_PRODUCTS(1);
        if (step > 0 && id % 32 == 0) arrive(empty + 8 * finished_slot);
        finished_slot = turn.slot;
        advance(&turn);
      }
      AWAIT_PRODUCTS(0);
      SUMS_ARE_READY(TILE_FILTERS, sums);
      if (id % 32 == 0) arrive(empty + 8 * finished_slot);

      // Both rows read their operands before either stores, so that those reads overlap.
      UNROLL for (int block = 0; block < BLOCKS; ++block) {
        Coord at[ROWS];
        bool exists[ROWS];
        float8 results[ROWS];
        UNROLL for (int row = 0; row < ROWS; ++row) {
          const float* s = sums + block * 16 + row * 2;
          exists[row] = locate(at + row, corner, in_patch[row], block, t, live);
          results[row] =
              apply_steps((float8)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]), at[row], TARGET);
        }
        UNROLL for (int row = 0; row < ROWS; ++row) if (exists[row])
            store_result(results[row], at[row], TARGET);
      }
    }
  }
  if (expired) REPORT(FAULT_EXPIRED_WAIT);
}
