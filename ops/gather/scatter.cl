// DST holds a copy of the data already. It and INDICES are seen in the shape of UPDATES.
// Defines: COMBINE, a function, unless updates replace; SERIAL_AXES, a mask of the axes along which two
// updates may meet. One work-item takes all of those in order, so that the result needs no atomics and is
// always the same.
#include "indexed.clh"
#include "walk.clh"

// `whole` is DST's own tensor. As an input it orders this launch behind the copy.
KERNEL scatter(INPUT(UPDATES), INPUT(INDICES), global const void* whole, long whole_offset,
               const IndexedAxes axes, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  int iterations = 1;
  UNROLL for (int axis = 0; axis < RANK; ++axis) iterations *=
      SERIAL_AXES >> axis & 1 ? UPDATES.size[axis] : 1;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    int rest = iteration;
    UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
      if (SERIAL_AXES >> axis & 1) at.on[axis] = rest % UPDATES.size[axis], rest /= UPDATES.size[axis];
    }
    const long distance = distance_of(ADDRESS(INDICES, at), axes);
    if (distance < 0) {
      REPORT(FAULT_BAD_INDEX);
      continue;
    }
    global STORED(DST)* const place = ADDRESS(DST, at) + distance;
    Vector value = LOAD(UPDATES, at);
#ifdef COMBINE
    value = COMBINE(SCALAR_AT(DST, place), value);
#endif
    JOIN(store_, DST_TYPE)(value, place, 1, 1, ACCESS_STRIDED);
  }
}
