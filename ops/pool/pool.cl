// Defines: SUM; AVERAGE, to divide it; INDEX, to give the place of the maximum; COUNT_PADDING; TAPS, STRIDES
// and DILATIONS, one value per spatial axis; WINDOW, all the taps.
#include "pool_args.clh"
#include "walk.clh"

#define SPATIAL (RANK - 2)

#define PARAMS INPUT(SRC), VALUE(const Pads, pads), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(pool) {
  TAKE_PLACE(at);
  const int taps[] = {TAPS}, strides[] = {STRIDES}, dilations[] = {DILATIONS};
  Vector result = SUM ? 0.0f : -INFINITY;
  int counted = 0, place = -1;
#if WINDOW <= 9 || WINDOW * LANES <= 50
  UNROLL
#endif
  for (int tap = 0; tap < WINDOW; ++tap) {
    Coord from = at;
    bool inside = true, inside_padding = true;
    int rest = tap;
    UNROLL for (int axis = SPATIAL - 1; axis >= 0; --axis) {
      const int size = SRC.size[2 + axis];
      const int index =
          at.on[2 + axis] * strides[axis] - pads.start[axis] + rest % taps[axis] * dilations[axis];
      rest /= taps[axis];
      inside &= index >= 0 && index < size;
      inside_padding &= index < size + pads.end[axis];
      // Clamped and not skipped, so that all of a small window's loads can be in flight together.
      from.on[2 + axis] = clamp(index, 0, size - 1);
    }
    const Vector value = LOAD(SRC, from);
#if INDEX
    if (inside && (place < 0 || value > result)) {
      place = 0;
      UNROLL for (int axis = 0; axis < RANK; ++axis) place = place * SRC.size[axis] + from.on[axis];
    }
#endif
    if (inside) result = SUM ? result + value : apply_max(result, value);
    counted += COUNT_PADDING ? inside_padding : inside;
  }
#if INDEX
  *ADDRESS(DST, at) = place;
#else
  FINISH(at, AVERAGE ? result / (float)counted : result);
#endif
}
#include "task_entry.clh"
