// SRC and DST have one rank, and DST has size 1 on the reduced axes.
// Defines: COMBINE and START, the operation and its neutral value; MEAN; REDUCED, a mask of axes.
#include "group_reduce.clh"
#include "reduce_args.clh"

INLINE Coord term_of(Coord at, uint number, const View source, const Reduction reduction) {
  UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
    if (!(REDUCED >> axis & 1)) continue;
    const bool is_slowest = (REDUCED & ((1 << axis) - 1)) == 0;
    at.on[axis] = is_slowest ? number : number % source.size[axis];
    number /= source.size[axis];
  }
  return at;
}
#define TERM(number) LOAD(SRC, term_of(at, number, SRC, reduction))

#define PARAMS                                                                                    \
  INPUT(SRC), VALUE(const Reduction, reduction), DOMAIN_PARAM, VALUE(const Partition, partition), \
      EPILOGUE_PARAMS
TASK(reduce) {
  REDUCTION_MEMORY(Vector);
  const bool live = PLACE_OF(partition) < domain.places;
  const Coord at = place_in(domain, live ? PLACE_OF(partition) : 0);
  Vector result = START;
  // Two levels of sums keep a long reduction accurate even when one item does all of it.
  for (uint block = rank_in(partition); block < reduction.count; block += 1024 * partition.size) {
    const uint end = min(block + 1024 * partition.size, (uint)reduction.count);
    Vector part = START;
    uint i = block;
    // On a GPU, several loads are then in flight together.
    ROLLED for (; COOPERATE && i + 3 * partition.size < end; i += 4 * partition.size) part =
        COMBINE(COMBINE(part, COMBINE(TERM(i), TERM(i + partition.size))),
                COMBINE(TERM(i + 2 * partition.size), TERM(i + 3 * partition.size)));
    for (; i < end; i += partition.size) part = COMBINE(part, TERM(i));
    result = COMBINE(result, part);
  }
  ALL_REDUCE(partition, result, COMBINE);
  if (live && rank_in(partition) == 0) FINISH(at, MEAN ? apply_div(result, (Vector)reduction.count) : result);
}
#include "task_entry.clh"
