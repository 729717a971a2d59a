// Attention for any GPU, as FlashAttention does it: a running softmax over tiles of scores that stay in local
// memory. A work-group takes TILE queries, and the keys TILE at a time. Defines: TILE, 16 or 32; KEY_DEPTH;
// VALUE_DEPTH.
//
//   item = ACROSS * slot + part      queries: slot, slot + DOWN, ...
//                                    scores: the keys part, part + ACROSS, ...
//                                    results: the quads of columns part, part + ACROSS, ...
#include "attention.clh"

#define ACROSS (TILE / 4)
#define DOWN (GROUP / ACROSS)
#define MY_QUERIES (TILE / DOWN)
#define FOR_MY_QUERIES UNROLL for (int q = 0; q < MY_QUERIES; ++q)
// As variables, these make Intel's compiler for CPUs lose addresses across barriers.
#define QUERY ((int)get_local_id(0) / ACROSS + q * DOWN)
#define PART ((int)get_local_id(0) % ACROSS)
// Local memory is read in vectors of 4, since each load serves so few products. An item has one of scores for
// each query.
#define QUADS(depth) (((depth) + 3) / 4)
#define MY_QUADS ((QUADS(VALUE_DEPTH) + ACROSS - 1) / ACROSS)
// Rows of an odd length lie in different banks.
#define ROW(depth) (QUADS(depth) | 1)
#define FOR_LANES(DO) DO(0) DO(1) DO(2) DO(3)

// The larger tile has registers to wait for many loads at once.
#if TILE > 16
#define IN_BATCHES _Pragma("unroll 16")
#else
#define IN_BATCHES _Pragma("unroll 4")
#endif
// The last row stands in for those past it, and zeros fill the last quad.
#define FETCH_TILE(tile, T, depth, first, factor)                                                       \
  IN_BATCHES for (uint round = 0; round < HIDDEN_FROM_MESA(TILE * 4 * QUADS(depth) / GROUP); ++round) { \
    const uint i = round * GROUP + get_local_id(0);                                                     \
    const int row = i / (4 * QUADS(depth)), column = i % (4 * QUADS(depth));                            \
    ((local float*)tile[row])[column] =                                                                 \
        depth % 4 == 0 || column < depth                                                                \
            ? factor * LOAD(T, entry(at, min(first + row, T.size[3] - 1), column))                      \
            : 0;                                                                                        \
  }

#define ACROSS_LANES(function, four) function(function((four).x, (four).y), function((four).z, (four).w))
#define PLUS(a, b) ((a) + (b))

KERNEL attention_tiled(ATTENTION_PARAMS, EPILOGUE_PARAMS) {
  local float4 queries[TILE][ROW(KEY_DEPTH)], keys[TILE][ROW(KEY_DEPTH)], values[TILE][ROW(VALUE_DEPTH)];
  // `shares` has each part's largest score, and at the end its total.
  local float4 weights[TILE][ROW(TILE)], shares[TILE][ACROSS / 4];
  const int count = K.size[3];
  const int tiles = (DST.size[3] + TILE - 1) / TILE, first_query = GROUP_NUMBER % tiles * TILE;
  const int batch = GROUP_NUMBER / tiles;
  Coord at;
  at.on[0] = batch / DST.size[2] / DST.size[1], at.on[1] = batch / DST.size[2] % DST.size[1];
  at.on[2] = batch % DST.size[2], at.on[3] = at.on[4] = 0;

  float4 acc[MY_QUERIES][MY_QUADS];
  float largest[MY_QUERIES], total[MY_QUERIES];
  FOR_MY_QUERIES {
    largest[q] = -INFINITY, total[q] = 0;
    UNROLL for (int i = 0; i < MY_QUADS; ++i) acc[q][i] = 0;
  }
  FETCH_TILE(queries, Q, KEY_DEPTH, first_query, scale);
  for (int first = 0; first < count; first += TILE) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_TILE(keys, K, KEY_DEPTH, first, 1);
    FETCH_TILE(values, V, VALUE_DEPTH, first, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 scores[MY_QUERIES];
#define START_SCORE(i)                                                                             \
  FOR_MY_QUERIES scores[q].s##i = bias_of(entry(at, min(first_query + QUERY, DST.size[3] - 1), 0), \
                                          min(first + PART + i * ACROSS, count - 1), ATTENTION_ARGUMENTS);
    FOR_LANES(START_SCORE)
    _Pragma("unroll 2") for (int k = 0; k < HIDDEN_FROM_MESA(QUADS(KEY_DEPTH)); ++k) {
      float4 x[MY_QUERIES];
      FOR_MY_QUERIES x[q] = queries[QUERY][k];
#define ADD_TERMS(i)                                                                                    \
  {                                                                                                     \
    const float4 key = keys[PART + i * ACROSS][k];                                                      \
    FOR_MY_QUERIES scores[q].s##i =                                                                     \
        fma(x[q].x, key.x, fma(x[q].y, key.y, fma(x[q].z, key.z, fma(x[q].w, key.w, scores[q].s##i)))); \
  }
      FOR_LANES(ADD_TERMS)
    }
    FOR_MY_QUERIES {
      scores[q] = first + PART + (int4)(0, 1, 2, 3) * ACROSS < count ? scores[q] : -INFINITY;
      ((local float*)shares[QUERY])[PART] = ACROSS_LANES(fmax, scores[q]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    FOR_MY_QUERIES {
      float4 all = largest[q];
      UNROLL for (int i = 0; i < ACROSS / 4; ++i) all = fmax(all, shares[QUERY][i]);
      const float new_largest = ACROSS_LANES(fmax, all);
      // While every key so far is masked, there is nothing to subtract.
      const float shift = new_largest == -INFINITY ? 0 : new_largest, fading = exp(largest[q] - shift);
      const float4 own = weights[QUERY][PART] = exp(scores[q] - shift);
      largest[q] = new_largest;
      total[q] = total[q] * fading + ACROSS_LANES(PLUS, own);
      UNROLL for (int i = 0; i < MY_QUADS; ++i) acc[q][i] *= fading;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    ROLLED for (int other = 0; other < HIDDEN_FROM_MESA(ACROSS); ++other) {
      FOR_MY_QUERIES scores[q] = weights[QUERY][other];
#define ADD_VALUES(key)                                                                                \
  UNROLL for (int i = 0; i < MY_QUADS; ++i) {                                                          \
    const float4 value = values[other + key * ACROSS][min(PART + i * ACROSS, QUADS(VALUE_DEPTH) - 1)]; \
    FOR_MY_QUERIES acc[q][i] = fma((float4)scores[q].s##key, value, acc[q][i]);                        \
  }
      FOR_LANES(ADD_VALUES)
    }
  }
  FOR_MY_QUERIES((local float*)shares[QUERY])[PART] = total[q];
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_MY_QUERIES {
    float4 all = 0;
    UNROLL for (int i = 0; i < ACROSS / 4; ++i) all += shares[QUERY][i];
    UNROLL for (int i = 0; i < MY_QUADS; ++i) {
      const int column = 4 * (PART + i * ACROSS);
#define FINISH_COLUMN(lane)                                             \
  if (first_query + QUERY < DST.size[3] && column + lane < VALUE_DEPTH) \
    FINISH(entry(at, first_query + QUERY, column + lane),               \
           normalised(acc[q][i].s##lane, ACROSS_LANES(PLUS, all), count));
      FOR_LANES(FINISH_COLUMN)
    }
  }
}
