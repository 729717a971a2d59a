// Implicit GEMM with mma.sync, for any NVIDIA GPU from sm_80. Operands go from the cache straight into
// registers, so nothing has to be set up, and a small layer ends sooner than with TMA. For a warp, M is 8
// runs of PIXELS neighbours in a row; N is BLOCKS blocks of 32 filters; K goes by steps of 64 bytes of
// channels.
//
//   lane = 4 * run + piece      input:   | piece 0 | piece 1 | piece 2 | piece 3 |  16 bytes each, of one
//   pixel
//                               filters: the same pieces of 8 packed rows, so K's order within a step is free
//
// Other defines: DOWN, ACROSS and SPLIT_K, the warps along M, N and K; DEPTH, the steps whose loads are in
// flight; ONE_ROUND, if those are all; CHUNK, the channels of a packed row; RAGGED, if the last piece is
// partial.
#include "mma_mainloop.clh"

// Each of the warps along K starts and finishes some pairs of pixels.
#define FOR_MY_PAIRS UNROLL for (int pair = 0; pair < PIXELS / 2; ++pair) if (slice == pair % SPLIT_K)

typedef struct {
  Coord first;  // a lane's first pixel, with its warp's first filter
  uint set;
  bool exists, is_idle;  // the latter for the whole work-group
} Run;

// The tile scheduler. The counted axis is the slowest that is not 1, so the live runs come first.
INLINE Run schedule(uint group, uint warp, const MmaArgs t, EPILOGUE_PARAMS) {
  uint set = group;
  const uint filter = (take_digit(&set, t.filter_tiles) * ACROSS + warp % ACROSS) * BLOCKS * 32;
  const uint tile = take_digit(&set, t.set_tiles), first_run = set * t.set_runs + tile * DOWN * 8;
  const uint live = LIVE_SIZE(0) * LIVE_SIZE(2) * ((LIVE_SIZE(3) + PIXELS - 1) / PIXELS);
  const uint end = min((set + 1) * t.set_runs, live),
             run = first_run + warp / ACROSS * 8 + get_local_id(0) % 32 / 4;
  uint n = min(run, end - 1);
  const uint x = take_digit(&n, t.line_runs) * PIXELS, y = take_digit(&n, t.lines);
  return (Run){coord(n, filter, y, x), set, run < end, first_run >= end};
}

// A task's arguments take registers, so it reads the epilogue's again when it needs them.
#if IS_TASK
INLINE void finish_pair(const Accumulator* acc, const Pixels pixels, const Task* task);
#define FINISH_PAIR(acc, pixels) finish_pair(acc, pixels, task)
#else
#define FINISH_PAIR(acc, pixels) finish_acc(acc, BLOCKS, pixels, EPILOGUE)
#endif

#define AWAITS_INPUTS
#define PARAMS                                                                        \
  PROLOGUE_PARAMS FLAT(const Operand, weights), VALUE(const ByteRange, next_weights), \
      VALUE(const Geometry, g), VALUE(const MmaArgs, t), BORDER_PARAMS EPILOGUE_PARAMS
TASK_WITH_REGISTERS(mma) {
  if (LIVE_AXIS >= 0 || !CONSTANT_FILTERS) AWAIT_INPUTS();
  const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32 % (DOWN * ACROSS);
  const uint slice = get_local_id(0) / (32 * DOWN * ACROSS);
  const Run run = schedule(GROUP_NUMBER, warp, t, EPILOGUE);
  if (run.is_idle) return;
  const Coord first = run.first;
  global const Operand* packed = weights + weights_offset + run.set * t.set_pitch;

  Operands operands[DEPTH];
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (DEPTH > 1 || slice < t.steps) fetch_filters(operands + i, slice + i * SPLIT_K, first, packed, t);
  }
  Pixels pixels[PIXELS / 2];
  UNROLL for (int i = 0; i < PIXELS; ++i)
      set_pixel(pixels + i / 2, i % 2, coord(first.on[0], 0, first.on[2], first.on[3] + i),
                run.exists && first.on[3] + i < LIVE_SIZE(3), first.on[1]);
  UNROLL for (int i = 0; IS_TASK && i < DEPTH; ++i)
      fetch_input(LOCATE, operands + i, slice + i * SPLIT_K, first, g, t, PROLOGUE EPILOGUE);
  if (IS_TASK) PREFETCH_RANGE(weights, next_weights, GROUP);
  AWAIT_INPUTS();
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (DEPTH > 1 || slice < t.steps)
      fetch_input(IS_TASK ? READ : LOCATE | READ, operands + i, slice + i * SPLIT_K, first, g, t,
                  PROLOGUE EPILOGUE);
  }
  if (!IS_TASK) PREFETCH_RANGE(weights, next_weights, GROUP);
  Accumulator acc[ACC_COUNT] = {};
  FOR_MY_PAIRS start_acc(acc + pair * PAIR_ACC, BLOCKS, pixels[pair], g, BORDERS EPILOGUE);
  main_loop(acc, operands, slice, first, packed, g, t, PROLOGUE EPILOGUE);

#if SPLIT_K > 1
  typedef Accumulator4 Partial[ACC_COUNT / 4][32 * DOWN * ACROSS];
  LOCAL(Partial, others, SPLIT_K - 1);
  UNROLL for (int i = 0; i < ACC_COUNT / 4; ++i) {
    const uint owner = i / (PAIR_ACC / 4) % SPLIT_K;
    if (slice != owner) others[slice - (slice > owner)][i][32 * warp + lane] = vload4(i, acc);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  FOR_MY_PAIRS {
#if SPLIT_K > 1
    // All at once would need more registers than there are.
    _Pragma("unroll 5") for (int other = 0; other < SPLIT_K - 1; ++other) {
      UNROLL for (int i = pair * PAIR_ACC / 4; i < (pair + 1) * PAIR_ACC / 4; ++i)
          vstore4(vload4(i, acc) + others[other][i][32 * warp + lane], i, acc);
    }
#endif
    FINISH_PAIR(acc + pair * PAIR_ACC, pixels[pair]);
  }
}
#include "task_entry.clh"

#if IS_TASK
INLINE void finish_pair(const Accumulator* acc, const Pixels pixels, const Task* task) {
  finish_acc(acc, BLOCKS, pixels, EPILOGUE_PARAMS);
}
#endif
