// Attention for any GPU, as FlashAttention does it: a running softmax over tiles of scores that stay in local
// memory. A work-group takes TILE queries, and the keys TILE at a time. Defines: KEY_DEPTH; VALUE_DEPTH.
//
//   item = ACROSS * query + part     scores: the keys part, part + ACROSS, ...
//                                    results: the quads of columns part, part + ACROSS, ...
#include "attention.clh"

#define TILE 16
#define ACROSS (GROUP / TILE)
// Local memory is read in vectors of 4, since each load serves so few products. An item has one of scores.
#define QUADS(depth) (((depth) + 3) / 4)
#define MY_QUADS ((QUADS(VALUE_DEPTH) + ACROSS - 1) / ACROSS)
// Rows of an odd length lie in different banks.
#define ROW(depth) (QUADS(depth) | 1)
#define FOR_LANES(DO) DO(0) DO(1) DO(2) DO(3)

// The last row stands in for those past it, and zeros fill the last quad.
#define FETCH_TILE(tile, T, depth, first, factor)                                               \
  _Pragma("unroll 4") for (uint i = get_local_id(0); i < TILE * 4 * QUADS(depth); i += GROUP) { \
    const int row = i / (4 * QUADS(depth)), column = i % (4 * QUADS(depth));                    \
    ((local float*)tile[row])[column] =                                                         \
        depth % 4 == 0 || column < depth                                                        \
            ? factor * LOAD(T, entry(at, min(first + row, T.size[3] - 1), column))              \
            : 0;                                                                                \
  }

KERNEL attention_tiled(ATTENTION_PARAMS, EPILOGUE_PARAMS) {
  local float4 queries[TILE][ROW(KEY_DEPTH)], keys[TILE][ROW(KEY_DEPTH)], values[TILE][ROW(VALUE_DEPTH)];
  local float4 scores[TILE][ROW(TILE)];
  const int query = get_local_id(0) / ACROSS, part = get_local_id(0) % ACROSS, count = K.size[3];
  const int tiles = (DST.size[3] + TILE - 1) / TILE, first_query = GROUP_NUMBER % tiles * TILE;
  const int batch = GROUP_NUMBER / tiles;
  Coord at;
  at.on[0] = batch / DST.size[2] / DST.size[1], at.on[1] = batch / DST.size[2] % DST.size[1];
  at.on[2] = batch % DST.size[2], at.on[3] = min(first_query + query, DST.size[3] - 1), at.on[4] = 0;

  float4 acc[MY_QUADS];
  float largest = -INFINITY, total = 0;
  UNROLL for (int i = 0; i < MY_QUADS; ++i) acc[i] = 0;
  FETCH_TILE(queries, Q, KEY_DEPTH, first_query, scale);
  for (int first = 0; first < count; first += TILE) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_TILE(keys, K, KEY_DEPTH, first, 1);
    FETCH_TILE(values, V, VALUE_DEPTH, first, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 own;
#define START_SCORE(i) own.s##i = bias_of(at, min(first + part + i * ACROSS, count - 1), ATTENTION_ARGUMENTS);
    FOR_LANES(START_SCORE)
    _Pragma("unroll 2") for (int k = 0; k < HIDDEN_FROM_MESA(QUADS(KEY_DEPTH)); ++k) {
      const float4 q = queries[query][k];
#define ADD_TERMS(i)                                                                         \
  {                                                                                          \
    const float4 key = keys[part + i * ACROSS][k];                                           \
    own.s##i = fma(q.x, key.x, fma(q.y, key.y, fma(q.z, key.z, fma(q.w, key.w, own.s##i)))); \
  }
      FOR_LANES(ADD_TERMS)
    }
    scores[query][part] = first + part + (int4)(0, 1, 2, 3) * ACROSS < count ? own : -INFINITY;
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (int other = 0; other < ACROSS; ++other) own =
        fmax(other > 0 ? own : (float4)largest, scores[query][other]);
    const float new_largest = fmax(fmax(own.x, own.y), fmax(own.z, own.w));
    // While every key so far is masked, there is nothing to subtract.
    const float shift = new_largest == -INFINITY ? 0 : new_largest, fading = exp(largest - shift);
    largest = new_largest;
    total *= fading;
    UNROLL for (int i = 0; i < MY_QUADS; ++i) acc[i] *= fading;
    ROLLED for (int other = 0; other < HIDDEN_FROM_MESA(ACROSS); ++other) {
      const float4 weights = exp(scores[query][other] - shift);
      total += weights.x + weights.y + (weights.z + weights.w);
#define ADD_VALUES(key)                              \
  UNROLL for (int i = 0; i < MY_QUADS; ++i) acc[i] = \
      fma((float4)weights.s##key,                    \
          values[other + key * ACROSS][min(part + i * ACROSS, QUADS(VALUE_DEPTH) - 1)], acc[i]);
      FOR_LANES(ADD_VALUES)
    }
  }
  UNROLL for (int i = 0; i < MY_QUADS; ++i) {
    const int column = 4 * (part + i * ACROSS);
#define FINISH_COLUMN(lane)                                             \
  if (first_query + query < DST.size[3] && column + lane < VALUE_DEPTH) \
    FINISH(entry(at, at.on[3], column + lane), normalised(acc[i].s##lane, total, count));
    FOR_LANES(FINISH_COLUMN)
  }
}
