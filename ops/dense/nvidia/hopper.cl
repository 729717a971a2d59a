// Implicit GEMM on Hopper, persistent and warp-specialised. M is a patch of output pixels, 64 for each of
// WARPGROUPS; N is TILE_FILTERS; K is the chunks of CHUNK channels times the taps, and may be split.
//
//   NHWC input --TMA, which pads and strides--> | box | box | ..  \  wgmma by the consumer warpgroups,
//   packed filters ---------bulk copy---------> | stage | stage | /  then the epilogue
//        the producer warp: `empty` -> copy -> `full`    consumers: `full` -> wgmma -> `empty`
//
// A box is what one tap reads or, with HAS_HALO, what all do: each tap then starts some rows further in.
// Other defines: RING_BYTES; MOST_STAGES; STEP_TAPS, which share a stage.
#include "hopper_mainloop.clh"

// `input` is read through the descriptor. As an argument it tells the driver that the buffer is in use.
// The work-group's size is not declared, since that would override the option that limits registers.
kernel void hopper(global const uint* descriptor, long descriptor_offset, global const Operand* input,
                   long input_offset, global const Operand* packed, long packed_offset,
                   const ByteRange next_weights, global float4* partials, long partials_offset,
                   global uint* arrivals, long arrivals_offset, const Geometry g, HopperArgs t,
                   EPILOGUE_PARAMS) {
  local uchar ring_memory[RING_BYTES] __attribute__((aligned(1024)));
  local ulong barriers[2 * MOST_STAGES];
  USE_HOPPER();
  const uint id = get_local_id(0), ring = SHARED(ring_memory), full = SHARED(barriers),
             empty = full + 8 * MOST_STAGES;
  if (id < MOST_STAGES) {
    mbarrier_init(full + 8 * id, 1);
    mbarrier_init(empty + 8 * id, 4 * WARPGROUPS);
    publish_barriers();
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  View live = DST;
#if LIVE_AXIS >= 0
  live.size[LIVE_AXIS] = LIVE_SIZE(LIVE_AXIS);
  t.tiles = live_tiles(live, t);
#endif
  uint expired = 0;
  // Told that a whole warp takes each branch, the compiler keeps the loops' state in shared registers.
  const uint warpgroup = broadcast_lane0(id / 128);
  if (warpgroup == WARPGROUPS) {
    if (is_elected())
      produce(ring, full, empty, descriptor + descriptor_offset, packed + packed_offset, DST.size[2], g, t,
              &expired);
  } else {
    prefetch_range(packed, next_weights, CONSUMERS);
    PipelineState state = {0, 0};
    FOR_MY_TILES(tile) {
      const uint first = first_chunk_of(tile, t);
      float acc[TILE_FILTERS / 2];
      start_acc(acc, TILE_FILTERS / 32, pixels_of(tile, t, live), EPILOGUE);
      // A branch here would make the compiler wait for each product.
      UNROLL for (int i = 0; i < TILE_FILTERS / 2; ++i) acc[i] = first == 0 ? acc[i] : 0;
      consume(acc, &state, first, warpgroup, ring, full, empty, g, t, &expired);
      if (t.split_k.value > 1 &&
          !reduce_split_k(acc, tile, partials + partials_offset / 4, arrivals + arrivals_offset, t))
        continue;
      finish_acc(acc, TILE_FILTERS / 32, pixels_of(tile, t, live), EPILOGUE);
    }
  }
  if (expired) REPORT(FAULT_EXPIRED_WAIT);
}
