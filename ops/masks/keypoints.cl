// A partition stretches one heat map over its box, and finds the peak. Each member walks down whole columns,
// so that it blends a row of the map only when the walk reaches a new one. DST is [row, 4, keypoint, 1].
#include "boxes.clh"
#include "group_reduce.clh"
#include "keys.clh"

// The weights of the four pixels around a place that lies `past` the second.
INLINE float4 cubic_weights(float past) {
  const float a = -0.75f;
  const float2 near = (float2)(past, 1 - past), far = near + 1;
  const float2 inner = ((a + 2) * near - (a + 3)) * near * near + 1;
  const float2 outer = ((a * far - 5 * a) * far + 8 * a) * far - 4 * a;
  return (float4)(outer.x, inner, outer.y);
}

INLINE float blended_row(INPUT(MAPS), const Coord at, int y, int left, float4 weights) {
#define PIXEL(x) \
  GET(MAPS, coord(at.on[0], at.on[2], clamp(y, 0, MAPS.size[2] - 1), clamp(left + x, 0, MAPS.size[3] - 1)))
  return weights.x * PIXEL(-1) + weights.y * PIXEL(0) + weights.z * PIXEL(1) + weights.w * PIXEL(2);
}

KERNEL keypoints(INPUT(MAPS), INPUT(BOXES), const Domain domain, const Partition partition, EPILOGUE_PARAMS) {
  REDUCTION_MEMORY(ulong);
  const Coord at = place_in(domain, PLACE_OF(partition));
  const bool exists = PLACE_OF(partition) < domain.places && !IS_DEAD(at);
  const float4 box = exists ? GET_BOX(BOXES, 0, 0, at.on[0]) : (float4)NAN;
  const float2 sides = sides_of(box, 0) < 1 ? (float2)1 : sides_of(box, 0);
  const int2 pixels = all(sides <= LONGEST_SIDE) ? convert_int2(ceil(sides)) : (int2)0;
  const float2 steps = (float2)(MAPS.size[3], MAPS.size[2]) / ceil(sides);
  ulong best = 0;
  for (int x = rank_in(partition); x < pixels.x; x += partition.size) {
    const float across = fma(steps.x, x + 0.5f, -0.5f);
    const float4 weights = cubic_weights(across - floor(across));
    float4 window = 0;
    for (int y = 0, last = -8; y < pixels.y; ++y) {
      const float down = fma(steps.y, y + 0.5f, -0.5f);
      const int top = floor(down);
      for (last = max(last, top - 2); last < top + 2;)
        window = (float4)(window.yzw, blended_row(PASS(MAPS), at, ++last, floor(across), weights));
      const float4 terms = window * cubic_weights(down - top);
      best = max(best, key_of(terms.x + terms.y + terms.z + terms.w, y * pixels.x + x));
    }
  }
  ALL_REDUCE_SCALAR(partition, best, max);
  if (exists && rank_in(partition) == 0) {
    const int place = place_in_key(best), width = max(pixels.x, 1);
    const float2 peak = TIMES((float2)(place % width, place / width) + 0.5f, sides / ceil(sides)) + box.xy;
    const float4 result = best == 0 ? (float4)NAN : (float4)(peak, 1, score_in_key(best));
    FOR_EACH_CORNER(result, FINISH(coord(at.on[0], corner, at.on[2], 0), value));
  }
}
