// A partition takes one row along AXIS. Defines: AXIS; LOGARITHM.
#include "group_reduce.clh"

#define FOR_MY_PART_OF_ROW \
  for (at.on[AXIS] = rank_in(partition); at.on[AXIS] < length; at.on[AXIS] += partition.size)

KERNEL softmax(INPUT(SRC), const Domain domain, const Partition partition, EPILOGUE_PARAMS) {
  REDUCTION_MEMORY(Vector);
  Coord at = place_in(domain, place_of(partition));
  const int length = place_of(partition) < domain.places && !IS_DEAD(at) ? SRC.size[AXIS] : 0;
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
