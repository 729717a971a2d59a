// Flash attention with mma.sync. Each warp takes M = 16 queries, and the work-group brings KEYS keys and
// values at a time into one of two stages.
//
//   scores[M x KEYS] = Q[M x KEY_DEPTH] K'  -->  online softmax  -->  acc[M x VALUE_DEPTH] += P V
//
// Defines: KEY_DEPTH and VALUE_DEPTH, multiples of 8; SPLIT_K, the warps that divide the same queries' keys.
#include "attention.clh"
#include "mma.clh"

#define SLICE_ITEMS (GROUP / SPLIT_K)
#define SLICE_KEYS (KEYS / SPLIT_K)
#define QUERIES (SLICE_ITEMS / 2)
#define KEY_STEPS ((KEY_DEPTH + 15) / 16)
#define VALUE_STEPS ((VALUE_DEPTH + 15) / 16)
// Of 8 columns of the result. Each slice finishes some.
#define OWN_BLOCKS ((VALUE_DEPTH / 8 + SPLIT_K - 1) / SPLIT_K)
// The extra 16 bytes put the eight rows of a matrix in different banks.
#define KEY_PITCH (32 * KEY_STEPS + 16)
#define VALUE_PITCH (32 * VALUE_STEPS + 16)
// Scores are in powers of 2 already, unless a bias as low as the least float would overflow on the way there.
#define POWER(score) quick_exp2(HAS_BIAS ? (score) * M_LOG2E_F : (score))
#define STAGE_BYTES (KEYS * (KEY_PITCH + VALUE_PITCH))

// Rows and columns past the tensor's end become zeros.
INLINE void copy_rows(uint to, int pitch, global const ushort* rows, int row_pitch, int count, int depth) {
  const int pieces = pitch / 16 - 1;
  UNROLL for (int first = 0; first < KEYS * pieces; first += GROUP) {
    const int row = (first + get_local_id(0)) / pieces, piece = (first + get_local_id(0)) % pieces;
    const bool exists = row < count && 8 * piece < depth;
    if (row < KEYS)
      cp_async(to + row * pitch + 16 * piece, rows + (exists ? row * row_pitch + 8 * piece : 0), exists);
  }
}

INLINE void copy_stage(uint stage, int first, const Coord at, INPUT(K), INPUT(V)) {
  const int count = K.size[3] - first;
  if (count > 0) {
    copy_rows(stage, KEY_PITCH, ADDRESS(K, entry(at, first, 0)), K.pitch[3], count, KEY_DEPTH);
    copy_rows(stage + KEYS * KEY_PITCH, VALUE_PITCH, ADDRESS(V, entry(at, first, 0)), V.pitch[3], count,
              VALUE_DEPTH);
  }
  CP_ASYNC_COMMIT();
}

// What a lane holds of its two queries.
typedef struct {
  int rows[2];
  uint query[KEY_STEPS][4];
  float acc[2 * VALUE_STEPS][4], largest[2], totals[2];
} State;

// While every key so far is masked, there is nothing to subtract.
#define SHIFT_FOR(largest) ((largest) == -INFINITY ? 0 : (largest))

// Takes in `blocks` times 16 keys, from a row of a stage on.
INLINE void attend(State* state, int blocks, bool may_end, uint stage, int first_row, int first_key,
                   const Coord at, ATTENTION_PARAMS) {
  const int lane = get_local_id(0) % 32, keys = may_end ? K.size[3] : INT_MAX;
  float scores[SLICE_KEYS / 8][4] = {};
  UNROLL for (int i = 0; i < blocks * KEY_STEPS; ++i) {
    const int block = i % blocks, step = i / blocks;
    uint b[4];
    LDMATRIX("", b,
             stage + (first_row + block * 16 + lane / 16 * 8 + lane % 8) * KEY_PITCH + step * 32 +
                 lane / 8 % 2 * 16);
    mma_sync(scores[2 * block], state->query[step], b);
    mma_sync(scores[2 * block + 1], state->query[step], b + 2);
  }
  UNROLL for (int row = 0; row < 2; ++row) {
    float largest = state->largest[row];
    UNROLL for (int block = 0; block < 2 * blocks; ++block) {
      float* own = scores[block] + 2 * row;
      const int key = first_key + block * 8 + lane % 4 * 2;
#if KEY_COLUMNS
      // A stage of whole rows of the grid lets the compiler find each load's place, and share those by row.
      const uint first = may_end ? min(key, keys - 1)
                         : KEYS % KEY_COLUMNS == 0 && SPLIT_K == 1
                             ? first_key / KEYS * KEYS + block * 8 + lane % 4 * 2
                             : key;
      const uint second = may_end ? min(key + 1, keys - 1) : first + 1;
#define BIAS_AT(T, column) SCALAR_AT(T, ADDRESS(T, entry(at, state->rows[row], column)))
      const float2 bias =
          KEY_COLUMNS % 2 == 0 && !may_end
              ? BIAS_AT(BIAS, first / KEY_COLUMNS) +
                    LOAD(COLUMN_BIAS, entry(at, state->rows[row], first % KEY_COLUMNS))
              : (float2)(BIAS_AT(BIAS, first / KEY_COLUMNS) + BIAS_AT(COLUMN_BIAS, first % KEY_COLUMNS),
                         BIAS_AT(BIAS, second / KEY_COLUMNS) + BIAS_AT(COLUMN_BIAS, second % KEY_COLUMNS));
      const float2 both = (float2)(own[0], own[1]) * scale + bias;
#elif HAS_BIAS
      const float2 both = (float2)(own[0], own[1]) * scale +
                          LOAD_IF(!may_end || key < keys, BIAS, entry(at, state->rows[row], key));
#else
      const float2 both = (float2)(own[0], own[1]) * (scale * M_LOG2E_F);
#endif
      own[0] = !may_end || key < keys ? both.x : -INFINITY,
      own[1] = !may_end || key + 1 < keys ? both.y : -INFINITY;
      largest = fmax(largest, fmax(own[0], own[1]));
    }
    UNROLL for (int apart = 1; apart < 4; apart *= 2) largest = fmax(largest, shuffle_xor(largest, apart));
    const float shift = SHIFT_FOR(largest), fading = POWER(state->largest[row] - shift);
    state->largest[row] = largest;
    state->totals[row] *= fading;
    UNROLL for (int i = 0; i < 4 * VALUE_STEPS; ++i) state->acc[i / 2][2 * row + i % 2] *= fading;
    UNROLL for (int i = 0; i < 4 * blocks; ++i) {
      float* score = scores[i / 2] + 2 * row + i % 2;
      state->totals[row] += * score = POWER(*score - shift);
    }
  }
  UNROLL for (int block = 0; block < blocks; ++block) {
    uint weights[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      const float* own = scores[2 * block + i / 2] + i % 2 * 2;
      weights[i] = narrow_pair(own[0], own[1]);
    }
    UNROLL for (int step = 0; step < VALUE_STEPS; ++step) {
      uint b[4];
      LDMATRIX(".trans", b,
               stage + KEYS * KEY_PITCH + (first_row + block * 16 + lane % 16) * VALUE_PITCH + step * 32 +
                   lane / 16 * 16);
      mma_sync(state->acc[2 * step], weights, b);
      mma_sync(state->acc[2 * step + 1], weights, b + 2);
    }
  }
}

// Leaves the totals of all slices, and their accumulators for this one's own blocks.
INLINE void join_shares(State* state, local float4 (*memory)[SPLIT_K][SLICE_ITEMS]) {
  const int slice = get_local_id(0) / SLICE_ITEMS, item = get_local_id(0) % SLICE_ITEMS;
  barrier(CLK_LOCAL_MEM_FENCE);
  memory[0][slice][item] = (float4)(vload2(0, state->largest), vload2(0, state->totals));
  UNROLL for (int i = 0; i < VALUE_DEPTH / 8; ++i) memory[1 + i][slice][item] = vload4(0, state->acc[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  float2 largest = -INFINITY, totals = 0;
  UNROLL for (int other = 0; other < SPLIT_K; ++other) largest = fmax(largest, memory[0][other][item].lo);
  float4 acc[OWN_BLOCKS] = {};
  UNROLL for (int other = 0; other < SPLIT_K; ++other) {
    const float4 scales = memory[0][other][item];
    const float2 fading =
        (float2)(POWER(scales.x - SHIFT_FOR(largest.x)), POWER(scales.y - SHIFT_FOR(largest.y)));
    totals += fading * scales.hi;
    UNROLL for (int i = 0; i < OWN_BLOCKS; ++i) acc[i] +=
        fading.xxyy * memory[1 + i * SPLIT_K + slice][other][item];
  }
  vstore2(totals, 0, state->totals);
  UNROLL for (int i = 0; i < OWN_BLOCKS; ++i) vstore4(acc[i], 0, state->acc[i]);
}

#undef LOCAL_BYTES
#define LOCAL_BYTES ((2 * STAGE_BYTES + 1023) / 1024 * 1024)
#define PARAMS ATTENTION_PARAMS, EPILOGUE_PARAMS
TASK(attention_mma) {
  LOCAL(uchar, stage_memory, 2 * STAGE_BYTES);
  const int lane = get_local_id(0) % 32, pair = lane % 4 * 2, queries = Q.size[3], keys = K.size[3];
  const int slice = SPLIT_K > 1 ? get_local_id(0) / SLICE_ITEMS : 0;
  const uint blocks = (queries + QUERIES - 1) / QUERIES, batch = GROUP_NUMBER / blocks;
  const Coord at = {
      {batch / DST.size[2] / DST.size[1], batch / DST.size[2] % DST.size[1], batch % DST.size[2]}};
  const int first_query = GROUP_NUMBER % blocks * QUERIES + get_local_id(0) % SLICE_ITEMS / 32 * 16;
  State state = {
      .rows = {min(first_query + lane / 4, queries - 1), min(first_query + lane / 4 + 8, queries - 1)},
      .largest = {-INFINITY, -INFINITY}};
  copy_stage(SHARED(stage_memory), 0, at, PASS(K), PASS(V));

  UNROLL for (int i = 0; i < 4 * KEY_STEPS; ++i) {
    state.query[i / 4][i % 4] = i / 2 * 8 < KEY_DEPTH ? *(global const uint*)ADDRESS(
                                                            Q, entry(at, state.rows[i % 2], i / 2 * 8 + pair))
                                                      : 0;
  }
  ROLLED for (int first = 0; first < keys; first += KEYS) {
    const uint stage = SHARED(stage_memory) + first / KEYS % 2 * STAGE_BYTES;
    CP_ASYNC_WAIT(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    copy_stage(SHARED(stage_memory) + (first / KEYS + 1) % 2 * STAGE_BYTES, first + KEYS, at, PASS(K),
               PASS(V));
    if (first_query >= queries) continue;

    if (SPLIT_K > 1) {
      const int row = slice * SLICE_KEYS;
      if (first + row < keys)
        attend(&state, SLICE_KEYS / 16, true, stage, row, first + row, at, ATTENTION_ARGUMENTS);
    } else if (first + KEYS <= keys) {
      attend(&state, KEYS / 16, false, stage, 0, first, at, ATTENTION_ARGUMENTS);
    } else {
      ROLLED for (int row = 0; first + row < keys; row += 16)
          attend(&state, 1, true, stage, row, first + row, at, ATTENTION_ARGUMENTS);
    }
  }

  if (SPLIT_K > 1) join_shares(&state, (local float4(*)[SPLIT_K][SLICE_ITEMS])stage_memory);
  bool overflows = false;
  UNROLL for (int row = 0; row < 2; ++row) {
    UNROLL for (int apart = 1; apart < 4; apart *= 2) state.totals[row] +=
        shuffle_xor(state.totals[row], apart);
    UNROLL for (int i = 0; i < OWN_BLOCKS; ++i) {
      const int block = i * SPLIT_K + slice;
      const Coord to = entry(at, state.rows[row], min(block, VALUE_DEPTH / 8 - 1) * 8 + pair);
      const float2 result = normalised(vload2(row, state.acc[i]), state.totals[row], keys);
      const bool exists = first_query + lane / 4 + 8 * row < queries && block < VALUE_DEPTH / 8;
      overflows |= store_result(exists, apply_steps(result, to, EPILOGUE), to, EPILOGUE);
    }
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
