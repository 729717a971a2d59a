// The host lists the taps of each resized axis (taps.cpp), so every mode is this one weighted sum.
// Defines: RESIZED, a mask of axes; TAPS, of each of them, or 0 if the count is an argument; ALL_TAPS, of a
// result; EXTRAPOLATES.
#include "resize_args.clh"
#include "walk.clh"

#define PARAMS \
  INPUT(SRC), FLAT(const int2, table), VALUE(const TapLists, lists), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(resize) {
  TAKE_PLACE(at);
  table += table_offset / 2;
  Vector result = 0;
  bool outside = false;
#if TAPS
  UNROLL for (int i = 0; i < ALL_TAPS; ++i) {
#else
  int all_taps = 1;
  UNROLL for (int axis = 0; axis < RANK; ++axis) all_taps *= lists.count[axis];
  for (int i = 0; i < all_taps; ++i) {
#endif
    Coord from = at;
    float weight = 1;
    int rest = i;
    UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
      if (!(RESIZED >> axis & 1)) continue;
      const int count = TAPS ? TAPS : lists.count[axis];
      const int2 tap = table[lists.start[axis] + at.on[axis] * count + rest % count];
      rest /= count;
      outside |= EXTRAPOLATES && tap.x < 0;
      from.on[axis] = max(tap.x, 0);
      weight *= as_float(tap.y);
    }
    result = TAPS == 1 ? LOAD(SRC, from) : result + LOAD(SRC, from) * (Scalar)weight;
  }
  FINISH(at, outside ? (Vector)((Scalar)lists.extrapolation) : result);
}
#include "task_entry.clh"
