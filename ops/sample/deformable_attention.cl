// Multi-scale deformable attention. A work-item takes LANES channels of one query, and sums the bilinear
// samples of all levels' points. DST is [n, channel, query, 1]. Defines: LEVELS(EACH), each a map, a grid and
// its points.
#include "walk.clh"

#define LEVEL_PARAMS(MAP, GRID, points) INPUT(MAP), INPUT(GRID),

// Other GPUs lack the registers for the loads of four points.
#if INLINE_PTX
#define OVER_POINTS _Pragma("unroll 4")
#else
#define OVER_POINTS ROLLED
#endif

// Every load is under a condition and none behind a branch, so that a GPU has many in flight.
#define ADD_LEVEL(MAP, GRID, points)                                                             \
  OVER_POINTS for (int point = 0; point < points; ++point, ++number) {                           \
    const float2 size = (float2)(MAP.size[3], MAP.size[2]);                                      \
    const float2 given =                                                                         \
        (float2)(GET(GRID, coord(n, query, point, 0)), GET(GRID, coord(n, query, point, 1)));    \
    const float2 source = ((given + 1) * size - 1) / 2, first = floor(source);                   \
    const float weight = GET(WEIGHTS, coord(n, 0, query, number));                               \
    UNROLL for (int tap = 0; tap < 4; ++tap) {                                                   \
      const float2 from = first + (float2)(tap % 2, tap / 2), share = 1 - fabs(from - source);   \
      const bool inside = from.x >= 0 & from.x < size.x & from.y >= 0 & from.y < size.y;         \
      sum += weight * (inside ? share.x * share.y : 0) *                                         \
             LOAD_IF(inside, MAP, coord(n, at.on[1], inside ? from.y : 0, inside ? from.x : 0)); \
    }                                                                                            \
  }

#define PARAMS INPUT(WEIGHTS), LEVELS(LEVEL_PARAMS) DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(deformable_attention) {
  TAKE_PLACE(at);
  const int n = at.on[0], query = at.on[2];
  Vector sum = 0;
  int number = 0;
  LEVELS(ADD_LEVEL)
  FINISH(at, sum);
}
#include "task_entry.clh"
