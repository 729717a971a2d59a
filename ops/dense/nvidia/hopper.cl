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

typedef struct __attribute__((aligned(1024))) {
  uchar ring[RING_BYTES];
  ulong full[MOST_STAGES], empty[MOST_STAGES];
} Pipeline;

#define AWAITS_INPUTS
#undef LOCAL_BYTES
#define LOCAL_BYTES CHAIN_LOCAL_BYTES
// `input` is read through the descriptor. As an argument it tells the driver that the buffer is in use.
#define PARAMS                                                                                  \
  FLAT(const uint, descriptor), FLAT(const Operand, input), FLAT(const Operand, packed),        \
      VALUE(const ByteRange, next_weights), FLAT(Accumulator4, partials), FLAT(uint, arrivals), \
      VALUE(const Geometry, g), VALUE(HopperArgs, t), BORDER_PARAMS EPILOGUE_PARAMS
TASK_WITH_REGISTERS(hopper) {
  LOCAL(Pipeline, pipeline, 1);
  USE_HOPPER();
  const uint id = get_local_id(0), ring = SHARED(pipeline->ring), full = SHARED(pipeline->full),
             empty = SHARED(pipeline->empty);
  if (id < MOST_STAGES) {
    mbarrier_init(full + 8 * id, 1);
    mbarrier_init(empty + 8 * id, 4 * WARPGROUPS);
    publish_to_async_proxy();
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (LIVE_AXIS >= 0) AWAIT_INPUTS();
  View counted = DST;
#if LIVE_AXIS >= 0
  counted.size[LIVE_AXIS] = LIVE_SIZE(LIVE_AXIS);
  t.tiles = live_tiles(counted, t);
#endif
  const Tiles mine = {GROUP_NUMBER, GROUP_COUNT};
  uint expired = 0;
  // Told that a whole warp takes each branch, the compiler keeps the loops' state in shared registers.
  const uint warpgroup = broadcast_lane0(id / 128);
  if (warpgroup == WARPGROUPS) {
    const bool is_producer = is_elected();
    const uint early = IS_TASK && CONSTANT_FILTERS ? t.stages : 0;
    descriptor += descriptor_offset, packed += packed_offset;
    if (is_producer) acquire_descriptor(descriptor);
    if (IS_TASK && is_producer) {
      prefetch_descriptor(descriptor);
      produce(true, early, mine, ring, full, empty, descriptor, packed, DST.size[2], g, t, &expired);
    }
    AWAIT_INPUTS();
    if (is_producer) {
      if (IS_TASK) acquire_for_copies();
      produce(false, early, mine, ring, full, empty, descriptor, packed, DST.size[2], g, t, &expired);
    }
  } else {
    PREFETCH_RANGE(packed, next_weights, CONSUMERS);
    AWAIT_INPUTS();
    PipelineState state = {0, 0};
    FOR_MY_TILES(tile) {
      const uint first = first_chunk_of(tile, t);
      Accumulator acc[TILE_FILTERS / 2];
      start_acc(acc, TILE_FILTERS / 32, pixels_of(tile, t, counted), g, BORDERS EPILOGUE);
      // A branch here would make the compiler wait for each product.
      UNROLL for (int i = 0; i < TILE_FILTERS / 2; ++i) acc[i] = first == 0 ? acc[i] : 0;
      consume(acc, &state, first, warpgroup, ring, full, empty, g, t, &expired);
      if (t.split_k.value > 1 &&
          !reduce_split_k(acc, tile, partials + partials_offset / 4, arrivals + arrivals_offset, t))
        continue;
      finish_acc(acc, TILE_FILTERS / 32, pixels_of(tile, t, counted), EPILOGUE);
    }
  }
  if (expired) REPORT(FAULT_EXPIRED_WAIT);
  if (!IS_TASK) return;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (id < 2 * MOST_STAGES) mbarrier_invalidate(full + 8 * id);
}
#include "task_entry.clh"
