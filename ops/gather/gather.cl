// SRC and INDICES are both seen in the output's shape, each broadcast along the axes that it lacks.
#include "indexed.clh"
#include "walk.clh"

#define PARAMS INPUT(SRC), INPUT(INDICES), VALUE(const IndexedAxes, axes), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(gather) {
  TAKE_PLACE(at);
  const long distance = distance_of(ADDRESS(INDICES, at), axes);
  if (distance < 0) REPORT(FAULT_BAD_INDEX);
  FINISH(at, distance < 0 ? ZERO : LOAD_FROM(SRC, ADDRESS(SRC, at) + distance, LANES_AT(SRC, at)));
}
#include "task_entry.clh"
