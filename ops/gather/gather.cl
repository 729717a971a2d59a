// SRC and INDICES are both seen in the output's shape, each broadcast along the axes that it lacks.
#include "indexed.clh"
#include "walk.clh"

KERNEL gather(INPUT(SRC), INPUT(INDICES), const IndexedAxes axes, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const long distance = distance_of(ADDRESS(INDICES, at), axes);
  if (distance < 0) REPORT(FAULT_BAD_INDEX);
  FINISH(at, distance < 0 ? ZERO : LOAD_FROM(SRC, ADDRESS(SRC, at) + distance, LANES_AT(SRC, at)));
}
