// The convolution for Hopper's tensor cores: an implicit matrix product of halves with f32 sums.
// Work-groups are persistent and walk over tiles. The last warp copies boxes of pixels and blocks of filters
// into two rings, and the warpgroups multiply. The copy engine supplies the padding and the stride.
// A box is either what one tap reads or, with its halo, what all do: each tap then starts some rows further
// in. Defines: WARPGROUPS, each with 64 rows; TILE_FILTERS; CHUNK, the channels of a box; RING_BYTES;
// MOST_STAGES; HAS_HALO; STEP_TAPS, which share a barrier.
// One lane's instructions for a step can take longer than the step's products, so both loops are kept short.
#include "fragments.clh"
#include "hopper.clh"

#define ROW_BYTES (2 * CHUNK)
#define BLOCK_BYTES (TILE_FILTERS * ROW_BYTES)
#define COPIER (128 * WARPGROUPS)

typedef struct {
  uint patch_x, patch_y, patch_n;             // a tile's pixels
  Divisor box_x, box_y;                       // the pitches of its rows, which are wider with a halo
  Divisor parts, filter_tiles, across, down;  // where tiles are few, each is cut into parts along the sum
  uint tiles, chunks, part_chunks, packed_rows, set_pitch;
  uint chunk_steps, stages, boxes, box_pitch, box_bytes;
} Tiling;

// A place in both rings, and among the chunks and taps.
typedef struct {
  uint stage, parity, box, chunk, tap_y, tap_x;
} Turn;

INLINE void advance(Turn* turn, const Geometry g, const Tiling t) {
  if (++turn->stage == t.stages) turn->stage = 0, turn->parity ^= 1;
  if ((turn->tap_x += STEP_TAPS) == g.taps_x) turn->tap_x = 0, ++turn->tap_y;
  const bool ends_chunk = turn->tap_y == g.taps_y;
  if (ends_chunk) turn->tap_y = 0, ++turn->chunk;
  if (ends_chunk && ++turn->box == t.boxes) turn->box = 0;
}

INLINE uint box_at(uint ring, const Turn turn, const Tiling t) {
  return ring + (HAS_HALO ? turn.box : turn.stage) * t.box_pitch;
}

INLINE uint filters_at(uint ring, const Turn turn, const Tiling t) {
  return ring + t.boxes * t.box_pitch + turn.stage * STEP_TAPS * BLOCK_BYTES;
}

INLINE uint first_chunk_of(uint tile, const Tiling t) { return take_digit(&tile, t.parts) * t.part_chunks; }

INLINE uint steps_from(uint first_chunk, const Tiling t) {
  return min(t.part_chunks, t.chunks - first_chunk) * t.chunk_steps;
}

INLINE Coord corner_of(uint tile, const Tiling t) {
  take_digit(&tile, t.parts);
  const uint filter = take_digit(&tile, t.filter_tiles) * TILE_FILTERS, x = take_digit(&tile, t.across);
  const uint y = take_digit(&tile, t.down);
  return coord(tile * t.patch_n, filter, y * t.patch_y, x * t.patch_x);
}

// The ring of boxes needs no barriers of its own: it is so long that a free stage implies a free box.
INLINE void copy_tiles(uint ring, uint full, uint empty, global const uint* descriptor,
                       global const ushort* packed, int sets_down, const Geometry g, const Tiling t,
                       uint* expired) {
  acquire_descriptor(descriptor);
  Turn turn = {0, 1};
  for (uint tile = GROUP_NUMBER; tile < t.tiles; tile += GROUP_COUNT) {
    const Coord corner = corner_of(tile, t);
    const int first_channel = g.groups > 1 ? corner.on[1] / g.filters * g.channels : 0;
    const uint filter_bytes = min((uint)TILE_FILTERS, t.packed_rows - corner.on[1]) * ROW_BYTES;
    turn.chunk = first_chunk_of(tile, t);
    global const ushort* filters = packed + (corner.on[0] * sets_down + corner.on[2]) * t.set_pitch +
                                   (turn.chunk * g.taps_y * g.taps_x * t.packed_rows + corner.on[1]) * CHUNK;
    ROLLED for (uint steps = steps_from(turn.chunk, t); steps > 0; --steps, advance(&turn, g, t)) {
      const uint landed = full + 8 * turn.stage;
      const bool needs_box = !HAS_HALO || turn.tap_y + turn.tap_x == 0;
      const Coord from = under_tap(corner, first_channel + turn.chunk * CHUNK, HAS_HALO ? 0 : turn.tap_y,
                                   HAS_HALO ? 0 : turn.tap_x, g);
      await(empty + 8 * turn.stage, turn.parity, expired);
      arrive_expecting(landed, STEP_TAPS * filter_bytes + (needs_box ? t.box_bytes : 0));
      UNROLL for (uint tap = 0; tap < STEP_TAPS; ++tap, filters += t.packed_rows * CHUNK)
          copy_weights(filters_at(ring, turn, t) + tap * BLOCK_BYTES, filters, filter_bytes, landed);
      if (needs_box)
        copy_box(box_at(ring, turn, t), descriptor, from.on[1], from.on[3], from.on[2], from.on[0], landed);
    }
  }
}

INLINE Pixels pixels_of(uint tile, const Tiling t, const View live) {
  const Coord corner = corner_of(tile, t);
  Pixels pixels;
  UNROLL for (int row = 0; row < 2; ++row) {
    uint n = get_local_id(0) / 32 * 16 + row * 8 + get_local_id(0) % 32 / 4;
    const uint x = take_digit(&n, t.box_x), y = take_digit(&n, t.box_y);
    const Coord at = coord(corner.on[0] + n, 0, corner.on[2] + y, corner.on[3] + x);
    const bool in_patch = x < t.patch_x && y < t.patch_y && n < t.patch_n;
    set_pixel(&pixels, row, at, in_patch && at.on[0] < live.size[0] && on_map(at, live), corner.on[1]);
  }
  return pixels;
}

// Each warp leaves its sums for the same warp of the tile's other parts. The last to arrive adds them all, in
// one order, and alone goes on. So none waits for another.
INLINE bool join_parts(float* sums, uint tile, global float4* shared_sums, global uint* arrivals,
                       const Tiling t) {
  const uint part = take_digit(&tile, t.parts), vectors = TILE_FILTERS / 8;
  shared_sums += tile * t.parts.value * vectors * COPIER + get_local_id(0);
  arrivals += tile * 4 * WARPGROUPS + get_local_id(0) / 32;
  UNROLL for (int i = 0; i < vectors; ++i) shared_sums[(part * vectors + i) * COPIER] = vload4(i, sums);
  if (!is_last_to_arrive(arrivals, t.parts.value)) return false;
  UNROLL for (int i = 0; i < TILE_FILTERS / 2; ++i) sums[i] = -0.0f;
  ROLLED for (uint other = 0; other < t.parts.value; ++other, shared_sums += vectors * COPIER) {
    UNROLL for (int i = 0; i < vectors; ++i)
        vstore4(vload4(i, sums) + load_fresh(shared_sums + i * COPIER), i, sums);
  }
  return true;
}

// `input` is read through the descriptor. As an argument it tells the driver that the buffer is in use.
// The work-group's size is not declared, since that would override the option that limits registers.
kernel void hopper(global const uint* descriptor, long descriptor_offset, global const ushort* input,
                   long input_offset, global const ushort* packed, long packed_offset,
                   const Stretch next_weights, global float4* shared_sums, long sums_offset,
                   global uint* arrivals, long arrivals_offset, const Geometry g, Tiling t, TARGET_PARAMS) {
  local uchar ring_memory[RING_BYTES] __attribute__((aligned(1024)));
  local ulong barriers[2 * MOST_STAGES];
  USE_HOPPER();
  const uint id = get_local_id(0), ring = SHARED(ring_memory), full = SHARED(barriers),
             empty = full + 8 * MOST_STAGES;
  if (id < MOST_STAGES) {
    init_barrier(full + 8 * id, 1);
    init_barrier(empty + 8 * id, 4 * WARPGROUPS);
    publish_barriers();
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  View live = DST;
#if LIVE_AXIS >= 0
  // The counted axis is the slowest that is not 1, so the live tiles come first.
  live.size[LIVE_AXIS] = LIVE_SIZE(LIVE_AXIS);
  t.tiles = t.parts.value * t.filter_tiles.value * ((live.size[0] + t.patch_n - 1) / t.patch_n) *
            ((live.size[2] + t.patch_y - 1) / t.patch_y) * ((live.size[3] + t.patch_x - 1) / t.patch_x);
#endif
  uint expired = 0;
  // Told that a whole warp takes each branch, the compiler keeps the loops' state in shared registers.
  const uint warpgroup = from_first_lane(id / 128);
  if (warpgroup == WARPGROUPS) {
    if (is_elected())
      copy_tiles(ring, full, empty, descriptor + descriptor_offset, packed + packed_offset, DST.size[2], g, t,
                 &expired);
  } else {
    prefetch_stretch(packed, next_weights, COPIER);
    Turn turn = {0, 0};
    for (uint tile = GROUP_NUMBER; tile < t.tiles; tile += GROUP_COUNT) {
      const uint first = first_chunk_of(tile, t);
      float sums[TILE_FILTERS / 2];
      start_sums(sums, TILE_FILTERS / 32, pixels_of(tile, t, live), TARGET);
      // A branch here would make the compiler wait for each product.
      UNROLL for (int i = 0; i < TILE_FILTERS / 2; ++i) sums[i] = first == 0 ? sums[i] : 0;
      SUMS_ARE_READY(TILE_FILTERS, sums);
      uint in_use = 0;
      ROLLED for (uint steps = steps_from(first, t); steps > 0; --steps, advance(&turn, g, t)) {
        const uint row = 64 * warpgroup +
                         HAS_HALO * (turn.tap_y * g.dilation_y * t.box_x.value + turn.tap_x * g.dilation_x);
        const uint a = box_at(ring, turn, t) + row * ROW_BYTES, b = filters_at(ring, turn, t);
        await(full + 8 * turn.stage, turn.parity, &expired);
        BEGIN_PRODUCTS();
        UNROLL for (int tap = 0; tap < STEP_TAPS; ++tap) {
          UNROLL for (int part = 0; part < CHUNK / 16; ++part) START_PRODUCT(
              TILE_FILTERS, sums, matrix_at(a + tap * g.dilation_x * ROW_BYTES, ROW_BYTES) + 2 * part,
              matrix_at(b + tap * BLOCK_BYTES, ROW_BYTES) + 2 * part);
          if (tap > 0) continue;
          COMMIT_PRODUCTS();
          AWAIT_PRODUCTS(1);
          if (in_use && id % 32 == 0) arrive(in_use);
        }
        if (STEP_TAPS > 1) COMMIT_PRODUCTS();
        in_use = empty + 8 * turn.stage;
      }
      AWAIT_PRODUCTS(0);
      SUMS_ARE_READY(TILE_FILTERS, sums);
      if (id % 32 == 0) arrive(in_use);
      if (t.parts.value > 1 &&
          !join_parts(sums, tile, shared_sums + sums_offset / 4, arrivals + arrivals_offset, t))
        continue;
      finish_sums(sums, TILE_FILTERS / 32, pixels_of(tile, t, live), TARGET);
    }
  }
  if (expired) REPORT(FAULT_EXPIRED_WAIT);
}
