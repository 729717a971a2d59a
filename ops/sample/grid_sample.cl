// One result per work-item. GRID is seen in the output's shape, with its coordinates `coordinate_pitch`
// apart. Defines: TAPS along each axis, 1, 2 or 4; ALL_TAPS; ZEROS, REFLECTS or neither; ALIGNS; IN_PIXELS.
#include "walk.clh"

#define SPATIAL (RANK - 2)

INLINE float onto_map(float at, int size) {
  if (ZEROS) return at;
  const float start = ALIGNS ? 0 : -0.5f, span = ALIGNS ? size - 1 : size;
  if (REFLECTS && span > 0) {
    const float phase = fmod(fabs(at - start), 2 * span);
    at = start + fmin(phase, 2 * span - phase);
  }
  return clamp(at, 0.0f, size - 1.0f);
}

INLINE float weight_at(float distance) {
  if (TAPS < 4) return TAPS == 1 ? 1 : 1 - distance;
  const float a = -0.75f;
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

#define PARAMS INPUT(SRC), INPUT(GRID), VALUE(const int, coordinate_pitch), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(grid_sample) {
  TAKE_PLACE(at);
  float source[SPATIAL];
  UNROLL for (int axis = 0; axis < SPATIAL; ++axis) {
    const int size = SRC.size[2 + axis];
    const float given = SCALAR_AT(GRID, ADDRESS(GRID, at) + (SPATIAL - 1 - axis) * coordinate_pitch);
    source[axis] = IN_PIXELS ? given : ALIGNS ? (given + 1) / 2 * (size - 1) : ((given + 1) * size - 1) / 2;
    if (TAPS < 4) source[axis] = onto_map(source[axis], size);
  }
  Vector sum = 0;
  for (int tap = 0; tap < ALL_TAPS; ++tap) {
    Coord from = at;
    float weight = 1;
    bool inside = true;
    UNROLL for (int axis = 0, rest = tap; axis < SPATIAL; ++axis, rest /= TAPS) {
      const float index = TAPS == 1 ? rint(source[axis]) : floor(source[axis]) + (rest % TAPS + 1 - TAPS / 2);
      const float place = TAPS == 4 ? onto_map(index, SRC.size[2 + axis]) : index;
      weight *= weight_at(fabs(index - source[axis]));
      inside &= place >= 0 && place < SRC.size[2 + axis];
      from.on[2 + axis] = inside ? place : 0;
    }
    if (inside) sum += weight * LOAD(SRC, from);
  }
  FINISH(at, sum);
}
#include "task_entry.clh"
