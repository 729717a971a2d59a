// Defines: SOURCE_INDEX, one of the source_ functions; HAS_FILL, if FILL gives the constant.
#include "walk.clh"

INLINE int source_constant(int index, int size) { return index; }
INLINE int source_edge(int index, int size) { return clamp(index, 0, size - 1); }
INLINE int source_wrap(int index, int size) { return (index % size + size) % size; }

INLINE int source_reflect(int index, int size) {
  const int period = max(2 * size - 2, 1), phase = source_wrap(index, period);
  return phase < size ? phase : period - phase;
}

#if HAS_FILL
#define FILL_PARAMS INPUT(FILL),
#else
#define FILL_PARAMS
#endif

#define PARAMS INPUT(SRC), FILL_PARAMS VALUE(const Coord, before), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(pad) {
  TAKE_PLACE(at);
  Coord from;
  bool inside = true;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    from.on[axis] = SOURCE_INDEX(at.on[axis] - before.on[axis], SRC.size[axis]);
    inside &= from.on[axis] >= 0 && from.on[axis] < SRC.size[axis];
  }
  Vector value = 0;
#if HAS_FILL
  value = SCALAR_AT(FILL, FIRST(FILL));
#endif
  if (inside) value = LOAD(SRC, from);
  FINISH(at, value);
}
#include "task_entry.clh"
