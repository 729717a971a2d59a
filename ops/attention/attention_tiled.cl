// Attention for any GPU, as FlashAttention does it: a running softmax over tiles of scores that stay in local
// memory. A work-group takes TILE queries, and the keys TILE at a time. Defines: KEY_DEPTH; VALUE_DEPTH.
//
//   item = ACROSS * query + part     scores: the keys part, part + ACROSS, ...
//                                    results: the columns part, part + ACROSS, ...
#include "attention.clh"

#define TILE 16
#define ACROSS (GROUP / TILE)
#define MY_KEYS (TILE / ACROSS)
#define MY_COLUMNS ((VALUE_DEPTH + ACROSS - 1) / ACROSS)
// Rows of an odd length lie in different banks.
#define ROW(depth) ((depth) | 1)

// The last row stands in for those past it.
#define FETCH_TILE(tile, T, depth, first, factor)                                                 \
  ROLLED for (int i = get_local_id(0); i < TILE * depth; i += GROUP) tile[i / depth][i % depth] = \
      factor * LOAD(T, entry(at, min(first + i / depth, T.size[3] - 1), i % depth))

KERNEL attention_tiled(ATTENTION_PARAMS, EPILOGUE_PARAMS) {
  local float queries[TILE][ROW(KEY_DEPTH)], keys[TILE][ROW(KEY_DEPTH)], values[TILE][VALUE_DEPTH];
  local float scores[TILE][ROW(TILE)];
  const int query = get_local_id(0) / ACROSS, part = get_local_id(0) % ACROSS, count = K.size[3];
  const int tiles = (DST.size[3] + TILE - 1) / TILE, first_query = GROUP_NUMBER % tiles * TILE;
  const int batch = GROUP_NUMBER / tiles;
  Coord at;
  at.on[0] = batch / DST.size[2] / DST.size[1], at.on[1] = batch / DST.size[2] % DST.size[1];
  at.on[2] = batch % DST.size[2], at.on[3] = min(first_query + query, DST.size[3] - 1), at.on[4] = 0;

  float acc[MY_COLUMNS], largest = -INFINITY, total = 0;
  UNROLL for (int i = 0; i < MY_COLUMNS; ++i) acc[i] = 0;
  FETCH_TILE(queries, Q, KEY_DEPTH, first_query, scale);
  for (int first = 0; first < count; first += TILE) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_TILE(keys, K, KEY_DEPTH, first, 1);
    FETCH_TILE(values, V, VALUE_DEPTH, first, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    float own[MY_KEYS];
    UNROLL for (int i = 0; i < MY_KEYS; ++i) own[i] =
        bias_of(at, min(first + part + i * ACROSS, count - 1), ATTENTION_ARGUMENTS);
    _Pragma("unroll 4") for (int k = 0; k < KEY_DEPTH; ++k) {
      UNROLL for (int i = 0; i < MY_KEYS; ++i) own[i] =
          fma(queries[query][k], keys[part + i * ACROSS][k], own[i]);
    }
    UNROLL for (int i = 0; i < MY_KEYS; ++i) scores[query][part + i * ACROSS] =
        first + part + i * ACROSS < count ? own[i] : -INFINITY;
    barrier(CLK_LOCAL_MEM_FENCE);

    float new_largest = largest;
    UNROLL for (int key = 0; key < TILE; ++key) new_largest = fmax(new_largest, scores[query][key]);
    // While every key so far is masked, there is nothing to subtract.
    const float shift = new_largest == -INFINITY ? 0 : new_largest, fading = exp(largest - shift);
    largest = new_largest;
    total *= fading;
    UNROLL for (int i = 0; i < MY_COLUMNS; ++i) acc[i] *= fading;
    ROLLED for (int key = 0; key < TILE; ++key) {
      const float weight = exp(scores[query][key] - shift);
      total += weight;
      UNROLL for (int i = 0; i < MY_COLUMNS; ++i) acc[i] =
          fma(weight, values[key][min(part + i * ACROSS, VALUE_DEPTH - 1)], acc[i]);
    }
  }
  UNROLL for (int i = 0; i < MY_COLUMNS; ++i) {
    if (first_query + query < DST.size[3] && part + i * ACROSS < VALUE_DEPTH)
      FINISH(entry(at, at.on[3], part + i * ACROSS), normalised(acc[i], total, count));
  }
}
