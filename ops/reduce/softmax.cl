// A partition takes one row along AXIS. Defines: AXIS; LOGARITHM.
#include "group_reduce.clh"

#define FOR_MY_PART_OF_ROW \
  for (at.on[AXIS] = rank_in(partition); at.on[AXIS] < length; at.on[AXIS] += partition.size)

#define PARAMS INPUT(SRC), DOMAIN_PARAM, VALUE(const Partition, partition), EPILOGUE_PARAMS
TASK(softmax) {
  REDUCTION_MEMORY(Vector);
  Coord at = place_in(domain, PLACE_OF(partition));
  const int length = PLACE_OF(partition) < domain.places && !IS_DEAD(at) ? SRC.size[AXIS] : 0;
  Vector largest = -INFINITY, sum = 0;
  FOR_MY_PART_OF_ROW largest = apply_max(largest, LOAD(SRC, at));
  ALL_REDUCE(partition, largest, apply_max);
  FOR_MY_PART_OF_ROW sum += exp(LOAD(SRC, at) - largest);
  ALL_REDUCE(partition, sum, apply_add);
  FOR_MY_PART_OF_ROW {
    const Vector shifted = LOAD(SRC, at) - largest;
    FINISH(at, LOGARITHM ? shifted - log(sum) : exp(shifted) / sum);
  }
}
#include "task_entry.clh"
