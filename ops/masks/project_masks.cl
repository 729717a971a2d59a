// A partition takes one pixel, and sums its channels with the weights of the row's own class.
// FILTERS is [class, channel, 1, 1], and BIAS [class, 1, 1, 1].
#include "group_reduce.clh"

KERNEL project_masks(INPUT(MAPS), INPUT(LABELS), INPUT(FILTERS), INPUT(BIAS), const Domain domain,
                     const Partition partition, EPILOGUE_PARAMS) {
  REDUCTION_MEMORY(float);
  const Coord at = place_in(domain, PLACE_OF(partition));
  const bool is_live = PLACE_OF(partition) < domain.places && !IS_DEAD(at);
  const long label = is_live ? *ADDRESS(LABELS, coord(0, 0, 0, at.on[0])) : 0;
  const bool exists = label >= 0 && label < FILTERS.size[0];
  const int channels = is_live && exists ? MAPS.size[1] : 0;
  Vector sums = 0;
  _Pragma("unroll 4") for (int channel = rank_in(partition) * LANES; channel < channels;
                           channel += partition.size * LANES) {
    sums = fma(LOAD(MAPS, coord(at.on[0], channel, at.on[2], at.on[3])),
               LOAD(FILTERS, coord(label, channel, 0, 0)), sums);
  }
  float sum = sum_of_lanes(sums);
  ALL_REDUCE_SUM(partition, sum);
  if (!exists) REPORT(FAULT_BAD_INDEX);
  if (is_live && rank_in(partition) == 0)
    FINISH(at, (Vector)(exists ? sum + GET(BIAS, coord(label, 0, 0, 0)) : 0));
}
