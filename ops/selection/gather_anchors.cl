// Turns each level's best keys into scores, deltas and anchor numbers. The domain is [n, k, level, 1].
// Defines: MAPS(EACH), pairs of each level's scores and deltas; LEVELS; CLASSES.
#include "keys.clh"
#include "walk.clh"

#define MAP_PARAMS(S, D, number) INPUT(S), INPUT(D),
#define READ_LEVEL(S, D, number)                                                                             \
  if (at.on[2] == number && key != 0) {                                                                      \
    const int channel = anchor % S.size[1], y = anchor / S.size[1] / S.size[3],                              \
              x = anchor / S.size[1] % S.size[3];                                                            \
    score = GET(S, coord(at.on[0], channel, y, x));                                                          \
    UNROLL for (int i = 0; i < 4; ++i) deltas[i] = GET(D, coord(at.on[0], channel / CLASSES * 4 + i, y, x)); \
  }

KERNEL gather_anchors(MAPS(MAP_PARAMS) global const ulong* restrict best, long best_offset, OUTPUT(DELTAS),
                      OUTPUT(NUMBERS), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const ulong key = best[best_offset + (at.on[0] * LEVELS + at.on[2]) * DST.size[1] + at.on[1]];
  const int anchor = place_in_key(key);
  float score = NAN, deltas[4];
  vstore4((float4)0, 0, deltas);
  MAPS(READ_LEVEL)
  FINISH(at, score);
  UNROLL for (int i = 0; i < 4; ++i) PUT(DELTAS, coord(at.on[0], at.on[1], at.on[2], i), deltas[i]);
  *ADDRESS(NUMBERS, at) = anchor;
}
