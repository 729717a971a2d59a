// SRC and DST have one rank, and DST has size 1 on the reduced axes.
// Defines: COMBINE and START, the operation and its neutral value; MEAN; REDUCED, a mask of axes.
#include "group_reduce.clh"
#include "reduce_args.clh"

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
    for (uint i = block; i < end; i += partition.size) {
      Coord from = at;
      uint rest = i;
      UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
        if (!(REDUCED >> axis & 1)) continue;
        const bool is_slowest = (REDUCED & ((1 << axis) - 1)) == 0;
        from.on[axis] = is_slowest ? rest : rest % SRC.size[axis];
        rest /= SRC.size[axis];
      }
      part = COMBINE(part, LOAD(SRC, from));
    }
    result = COMBINE(result, part);
  }
  ALL_REDUCE(partition, result, COMBINE);
  if (live && rank_in(partition) == 0) FINISH(at, MEAN ? apply_div(result, (Vector)reduction.count) : result);
}
#include "task_entry.clh"
