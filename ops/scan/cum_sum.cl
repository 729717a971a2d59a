// Running sums along the last axis, in two launches over pieces of each row. The first, with TOTALS 1, writes
// each piece's sum. The second starts each piece from the sums before it. Defines: TOTALS; EXCLUSIVE.
#include "walk.clh"

#define LAST (RANK - 1)

KERNEL cum_sum(INPUT(SRC),
#if !TOTALS
               INPUT(SUMS),
#endif
               const int length, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int piece = at.on[LAST], end = min(piece * length + length, SRC.size[LAST]);
  Coord from = at;
  Vector sum = 0;
#if !TOTALS
  for (from.on[LAST] = 0; from.on[LAST] < piece; ++from.on[LAST]) sum += LOAD(SUMS, from);
#endif
  for (from.on[LAST] = piece * length; from.on[LAST] < end; ++from.on[LAST]) {
    const Vector before = sum;
    sum += LOAD(SRC, from);
    if (!TOTALS) FINISH(from, EXCLUSIVE ? before : sum);
  }
  if (TOTALS) FINISH(at, sum);
}
