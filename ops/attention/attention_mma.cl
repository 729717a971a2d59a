// Flash attention on tensor cores. Each warp takes M = 16 queries, and the work-group brings KEYS keys and
// values at a time into one of two stages.
//
//   scores[M x KEYS] = Q[M x KEY_DEPTH] K'  -->  online softmax  -->  acc[M x VALUE_DEPTH] += P V
//
// Defines: KEY_DEPTH and VALUE_DEPTH, which are even; SPLIT_K, the warps that divide the same queries' keys.
#include "attention.clh"
#include "attention_products.clh"

#define SLICE_ITEMS (GROUP / SPLIT_K)
#define SLICE_KEYS (KEYS / SPLIT_K)
#define QUERIES (SLICE_ITEMS / 2)
// The warps that run in step, and the blocks of 16 keys that they take at a time from a partial stage.
#define TEAM_QUERIES (USES_WGMMA ? 64 : 16)
#define FEWEST_BLOCKS (USES_WGMMA ? 2 : 1)
// A slice of whole rows of the grid has the same biases by column as every other.
#define HOLDS_COLUMN_BIAS \
  (KEY_COLUMNS > 0 && KEY_COLUMNS % 8 == 0 && SLICE_KEYS % (KEY_COLUMNS + !KEY_COLUMNS) == 0)
// Of 8 columns of the result. Each slice finishes some.
#define VALUE_BLOCKS (2 * VALUE_STEPS)
#define OWN_BLOCKS ((VALUE_BLOCKS + SPLIT_K - 1) / SPLIT_K)
// Scores are in powers of 2 already, unless a bias as low as the least float would overflow on the way there.
#define POWER(score) quick_exp2(HAS_BIAS ? (score) * M_LOG2E_F : (score))

INLINE void copy_stage(uint stage, int first, const Coord at, INPUT(K), INPUT(V)) {
  const int count = K.size[3] - first;
  if (count > 0) {
    copy_rows(stage, KEY_STEPS, ADDRESS(K, entry(at, first, 0)), K.pitch[3], count, KEY_DEPTH);
    copy_rows(VALUES_IN(stage), VALUE_STEPS, ADDRESS(V, entry(at, first, 0)), V.pitch[3], count, VALUE_DEPTH);
  }
  CP_ASYNC_COMMIT();
}

// What a lane holds of its two queries.
typedef struct {
  int rows[2];
  uint query[KEY_STEPS][4];
  float acc[2 * VALUE_STEPS][4], largest[2], totals[2];
  float2 column_bias[2][SLICE_KEYS / 8];
} State;

// While every key so far is masked, there is nothing to subtract.
#define SHIFT_FOR(largest) ((largest) == -INFINITY ? 0 : (largest))

// Takes in `blocks` times 16 keys, from a row of a stage on.
INLINE void attend(State* state, int blocks, bool may_end, uint stage, int first_row, int first_key,
                   const Coord at, ATTENTION_PARAMS) {
  const int lane = get_local_id(0) % 32, keys = may_end ? K.size[3] : INT_MAX;
  // With undefined registers among its operands, the assembler may wait for each wgmma of the whole kernel.
  float scores[SLICE_KEYS / 8][4] = {};
  multiply_keys(scores[0], state->query, blocks, stage, first_row);
  UNROLL for (int row = 0; row < 2; ++row) {
    float largest = state->largest[row];
    UNROLL for (int block = 0; block < 2 * blocks; ++block) {
      float* own = scores[block] + 2 * row;
      const int key = first_key + block * 8 + lane % 4 * 2;
#if KEY_COLUMNS
      const uint first = may_end ? min(key, keys - 1) : key,
                 second = may_end ? min(key + 1, keys - 1) : first + 1;
#define BIAS_AT(T, column) SCALAR_AT(T, ADDRESS(T, entry(at, state->rows[row], column)))
      const float2 bias =
          HOLDS_COLUMN_BIAS && !may_end
              ? BIAS_AT(BIAS, (uint)first_key / KEY_COLUMNS + block * 8 / KEY_COLUMNS) +
                    state->column_bias[row][block]
          : KEY_COLUMNS % 2 == 0 && !may_end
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
  uint weights[SLICE_KEYS / 16][4];
  UNROLL for (int i = 0; i < 4 * blocks; ++i) weights[i / 4][i % 4] =
      narrow_pair(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
  multiply_values(state->acc[0], weights, blocks, stage, first_row);
}

// Leaves the totals of all slices, and their accumulators for this one's own blocks.
INLINE void join_shares(State* state, local float4 (*memory)[SPLIT_K][SLICE_ITEMS]) {
  const int slice = get_local_id(0) / SLICE_ITEMS, item = get_local_id(0) % SLICE_ITEMS;
  barrier(CLK_LOCAL_MEM_FENCE);
  memory[0][slice][item] = (float4)(vload2(0, state->largest), vload2(0, state->totals));
  UNROLL for (int i = 0; i < VALUE_BLOCKS; ++i) memory[1 + i][slice][item] = vload4(0, state->acc[i]);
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
#define LOCAL_BYTES ((2 * sizeof(Stage) + 1023) / 1024 * 1024)
#define PARAMS ATTENTION_PARAMS, EPILOGUE_PARAMS
TASK_WITH_REGISTERS(attention_mma) {
  LOCAL(Stage, stages, 2);
  if (USES_WGMMA) USE_HOPPER();
  const int lane = get_local_id(0) % 32, pair = lane % 4 * 2, queries = Q.size[3], keys = K.size[3];
  const int slice = SPLIT_K > 1 ? broadcast_lane0(get_local_id(0) / SLICE_ITEMS) : 0;
  const uint blocks = (queries + QUERIES - 1) / QUERIES, batch = GROUP_NUMBER / blocks;
  const Coord at = {
      {batch / DST.size[2] / DST.size[1], batch / DST.size[2] % DST.size[1], batch % DST.size[2]}};
  const int first_query = GROUP_NUMBER % blocks * QUERIES + get_local_id(0) % SLICE_ITEMS / 32 * 16;
  State state = {
      .rows = {min(first_query + lane / 4, queries - 1), min(first_query + lane / 4 + 8, queries - 1)},
      .largest = {-INFINITY, -INFINITY}};
  copy_stage(SHARED(stages), 0, at, PASS(K), PASS(V));

  UNROLL for (int i = 0; i < 4 * KEY_STEPS; ++i) {
    const bool exists = i / 4 < KEY_DEPTH / 16 || i / 2 * 8 + pair < Q.size[4];
    state.query[i / 4][i % 4] =
        exists ? *(global const uint*)ADDRESS(Q, entry(at, state.rows[i % 2], i / 2 * 8 + pair)) : 0;
  }
#if HOLDS_COLUMN_BIAS
  UNROLL for (int i = 0; i < SLICE_KEYS / 4; ++i) state.column_bias[i % 2][i / 2] =
      LOAD(COLUMN_BIAS, entry(at, state.rows[i % 2], i / 2 * 8 % KEY_COLUMNS + pair));
#endif
  const bool is_idle = broadcast_lane0(first_query / TEAM_QUERIES * TEAM_QUERIES >= queries);
  ROLLED for (int first = 0; first < keys; first += KEYS) {
    const uint stage = SHARED(stages + first / KEYS % 2);
    CP_ASYNC_WAIT(0);
    if (USES_WGMMA) publish_to_async_proxy();
    barrier(CLK_LOCAL_MEM_FENCE);
    copy_stage(SHARED(stages + (first / KEYS + 1) % 2), first + KEYS, at, PASS(K), PASS(V));
    if (is_idle) continue;

    const int row = slice * SLICE_KEYS;
    if (first + row + SLICE_KEYS <= keys) {
      attend(&state, SLICE_KEYS / 16, false, stage, row, first + row, at, ATTENTION_ARGUMENTS);
    } else {
      ROLLED for (int part = row; first + part < keys; part += 16 * FEWEST_BLOCKS)
          attend(&state, FEWEST_BLOCKS, true, stage, part, first + part, at, ATTENTION_ARGUMENTS);
    }
  }

  if (SPLIT_K > 1) join_shares(&state, (local float4(*)[SPLIT_K][SLICE_ITEMS])stages);
  bool overflows = false;
  UNROLL for (int row = 0; row < 2; ++row) {
    UNROLL for (int apart = 1; apart < 4; apart *= 2) state.totals[row] +=
        shuffle_xor(state.totals[row], apart);
    UNROLL for (int i = 0; i < OWN_BLOCKS; ++i) {
      const int block = i * SPLIT_K + slice;
      const bool has_column = (i + 1) * SPLIT_K * 8 <= VALUE_DEPTH || block * 8 + pair < DST.size[4];
      const Coord to = entry(at, state.rows[row], has_column ? block * 8 + pair : 0);
      const float2 result = normalised(vload2(row, state.acc[i]), state.totals[row], keys);
      const bool exists = first_query + lane / 4 + 8 * row < queries && has_column;
      overflows |= store_result(exists, apply_steps(result, to, EPILOGUE), to, EPILOGUE);
    }
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
