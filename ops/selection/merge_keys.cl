// Merges sorted runs of keys, and keeps the best. A partition takes one key, and finds its rank by a search
// of every run. KEYS is [list, run, place], and DST [list, 1, rank].
#include "group_reduce.clh"

// How many keys of a run are above a bound.
INLINE int count_above(global const ulong* run, int length, ulong bound) {
  int count = 0;
  for (int step = 1 << (31 - clz(length)); step > 0; step /= 2)
    count += count + step <= length && run[count + step - 1] > bound ? step : 0;
  return count;
}

KERNEL merge_keys(INPUT(KEYS), const Domain domain, const Partition partition, EPILOGUE_PARAMS) {
  REDUCTION_MEMORY(float);
  Coord at = place_in(domain, min(PLACE_OF(partition), domain.places - 1)), run = at;
  run.on[2] = 0;
  const int length = KEYS.size[2], number = at.on[1] * length + at.on[2], wanted = DST.size[2];
  const ulong key = *ADDRESS(KEYS, at);
  // The first partitions count all the keys too, to write the zeros after them.
  float rank = 0, total = 0;
  for (run.on[1] = rank_in(partition); run.on[1] < KEYS.size[1]; run.on[1] += partition.size) {
    global const ulong* keys = (global const ulong*)ADDRESS(KEYS, run);
    if (key != 0) rank += count_above(keys, length, key);
    if (number < wanted) total += count_above(keys, length, 0);
  }
  ALL_REDUCE_SUM(partition, rank);
  ALL_REDUCE_SUM(partition, total);
  if (PLACE_OF(partition) >= domain.places || rank_in(partition) > 0) return;
  global long* best = FIRST(DST) + at.on[0] * wanted;
  if (key != 0 && rank < wanted) best[(int)rank] = key;
  if (number >= total && number < wanted) best[number] = 0;
}
